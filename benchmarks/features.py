"""Times everything else that users call, at several catalogue sizes, on one core."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Recommend
from kni.store.bundle.folder import Bundle
from tests.support.processes import KNI, environment

from .generate import CATEGORIES, Shape, bundle_for
from .harness import (
    ONE_CORE,
    WrkLoad,
    arguments,
    memory_mb,
    peer_environment,
    pinned_redis,
    served,
    serving,
)
from .serving import SHAPES, scores, top_ten

SIZES = {
    3_000: Shape(20_000, 3_000, 300_000),
    15_000: SHAPES["small"],
    100_000: Shape(40_000, 100_000, 1_000_000),
    1_000_000: SHAPES["large"],
    3_000_000: Shape(200_000, 3_000_000, 5_000_000),
}
_HEAVY_CLICKS = 10_000
# A generated user's best items are of few categories, so the cap sends the search deep.
_RULES = "&boost=category:c3*1.5&pin=i7&at_most=category:2"
_OUR_BATCH = """
import pathlib, sys, time
from kni.common import process
from kni.offline import batch, progress
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Recommend
from kni.store.bundle.folder import Bundle
process.prepare_process()
bundle, out = map(pathlib.Path, sys.argv[1:])
engine = BundleEngine(Bundle.open(bundle), "cpu")
started = time.perf_counter()
users = batch.recommend_all(engine, Recommend(), out, progress.Progress(quiet=True))
print(users / (time.perf_counter() - started))
"""
_PEER_BATCH = """
import time, numpy
from benchmarks.peer import from_environment
als = from_environment()
users = numpy.arange(min(len(als.users), 20_000_000_000 // len(als.items) // 4))
started = time.perf_counter()
als.model.recommend(users, als.likes[users], N=10)
print(len(users) / (time.perf_counter() - started))
"""


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def command(*words: object) -> float:
    line = [*ONE_CORE, *KNI, *map(str, words)]
    return timed(lambda: subprocess.run(line, check=True, capture_output=True, env=environment()))


def requests_for(shape: Shape) -> dict[str, Callable[[], str]]:
    def user() -> str:
        return f"u{random.randrange(shape.users)}"

    def item() -> str:
        return f"i{random.randrange(shape.items)}"

    def category() -> str:
        return f"&filter=category:c{random.randrange(CATEGORIES)}"

    return {
        "top-10": top_ten(shape.users),
        "top-1,000": lambda: f"GET /recommend/{user()}?k=1000",
        "filter": top_ten(shape.users, category),
        "ever new filters": top_ten(shape.users, lambda: "".join(category() for _ in range(4))),
        "boost, pin and at_most": top_ten(shape.users, lambda: _RULES),
        "diversity": top_ten(shape.users, lambda: "&diversity=0.5"),
        "unknown user": lambda: f"GET /recommend/x{user()}",
        "unknown user, with rules": lambda: f"GET /recommend/x{user()}?k=10{_RULES}",
        "user with 10,000 clicks": lambda: "GET /recommend/heavy",
        "score 100": scores(shape),
        "similar": lambda: f"GET /similar/{item()}",
        "explain": lambda: f"GET /explain?user={user()}&item={item()}",
        "one event": lambda: (
            "POST /events " + json.dumps({"events": [{"user": user(), "item": item()}]})
        ),
    }


def report(name: str, url: str, request: Callable[[], str], seconds: int) -> None:
    alone, busy = (WrkLoad(url, request, connections).run(seconds) for connections in (1, 64))
    print(
        f"  {name:<26}{alone.median_ms:9.2f} ms alone {busy.per_second:9,.0f}/s with 64", flush=True
    )


def routes(shape: Shape, bundle: Bundle, given: Namespace) -> None:
    with pinned_redis() as redis, served(bundle, redis.url) as server:
        clicks = [
            {"user": "heavy", "item": f"i{n % shape.items}"} for n in range(0, 2 * _HEAVY_CLICKS, 2)
        ]
        server.json("POST", "/events", json={"events": clicks[: shape.items // 2]})
        for name, request in requests_for(shape).items():
            report(name, server.url, request, given.seconds)
        print(f"  worker memory {memory_mb(server.process.pid):,.0f} MB")
    with (
        tempfile.TemporaryDirectory() as scratch,
        served(bundle, f"sqlite:///{scratch}/s") as server,
    ):
        report("top-10 on SQLite", server.url, top_ten(shape.users), given.seconds)


def rules(shape: Shape, bundle: Bundle, given: Namespace) -> None:
    """Compares the server's CPU time, which other work on the machine disturbs least."""
    queries = {
        "top-10": "",
        **{rule: f"&{rule}" for rule in _RULES[1:].split("&")},
        "all three": _RULES,
    }
    costs: dict[str, list[float]] = {name: [] for name in queries}
    with pinned_redis() as redis, served(bundle, redis.url) as server:
        for _ in range(given.rounds):
            for name, query in queries.items():
                load = WrkLoad(server.url, top_ten(shape.users, lambda query=query: query))
                before = _cpu_seconds(server.process.pid)
                count = load.run(given.seconds).per_second * given.seconds
                costs[name].append((_cpu_seconds(server.process.pid) - before) / count)
    plain = np.median(costs["top-10"])
    for name, cost in zip(costs, map(np.median, costs.values()), strict=True):
        print(f"  {name:<26}{1 / cost:9,.0f} for each CPU second, {plain / cost:.0%} of plain")


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def start_up(shape: Shape, bundle: Bundle, given: Namespace) -> None:
    with pinned_redis() as redis:
        print(f"  publish {command('publish', bundle.path, '--store', redis.url):.2f} s")
        print(f"  Redis holds {redis.client.info('memory')['used_memory'] / 1e6:,.0f} MB")
        for workers in (*[1] * given.rounds, 2):
            started = time.perf_counter()
            with serving(redis.url, KNI_WORKERS=str(workers)) as server:
                ready = time.perf_counter() - started
                WrkLoad(server.url, top_ten(shape.users)).run(given.seconds)
                pid = server.process.pid
                children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
                memory = sum(memory_mb(int(process), "Pss") for process in (pid, *children))
            print(f"  {workers} worker(s): ready in {ready:.2f} s, {memory:,.0f} MB in all")
        for name in ("vectors.npy", "*"):
            print(f"  reading items/{name} takes {_read_seconds(redis.client, name):.3f} s")


def _read_seconds(client: Any, name: str) -> float:
    """A lower bound on loading: the chunks are fetched from Redis and then dropped."""
    keys = list(client.scan_iter(match=f"*:file:items/{name}:*", count=100_000))
    pages = [keys[start : start + 8] for start in range(0, len(keys), 8)]
    return min(timed(lambda: sum(len(client.mget(page)) for page in pages)) for _ in range(3))


def batch(shape: Shape, bundle: Bundle, given: Namespace) -> None:
    def rate(script: str, *words: object) -> float:
        line = [*ONE_CORE, sys.executable, "-c", script, *map(str, words)]
        return float(subprocess.check_output(line, env=os.environ | peer))

    peer = peer_environment(shape, given.folder)
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "top.parquet")
        rounds = [
            {
                "kni recommend": shape.users / command("recommend", bundle.path, "--out", out),
                "the same, once loaded": rate(_OUR_BATCH, bundle.path, out),
                "implicit, once loaded": rate(_PEER_BATCH),
            }
            for _ in range(given.rounds)
        ]
    for name in rounds[0]:
        print(f"  {name:<26}{np.median([own[name] for own in rounds]):9,.0f} users a second")


def recall(shape: Shape, bundle: Bundle, _: Namespace) -> None:
    """What share of the exact top ten the index finds, for other users than export sampled."""
    users = [f"u{user}" for user in random.sample(range(shape.users), 1000)]
    batches = {
        "plain": [Recommend(user) for user in users],
        "95% pass a filter": [
            Recommend(u, filter=[f"-category:c{random.randrange(CATEGORIES)}"]) for u in users
        ],
        "5% pass a filter": [
            Recommend(u, filter=[f"category:c{random.randrange(CATEGORIES)}"]) for u in users
        ],
    }
    engine = BundleEngine(bundle, "cpu")
    indexed = {name: engine.ask(requests) for name, requests in batches.items()}
    engine.loaded.index = None
    for name, requests in batches.items():
        found = [
            entry in reply["items"]
            for reply, exact in zip(indexed[name], engine.ask(requests), strict=True)
            for entry in exact["items"]
        ]
        print(f"  recall@10, {name}: {np.mean(found):.4f} (export: {bundle.manifest.index})")


def pairwise(shape: Shape, _: Bundle, given: Namespace) -> None:
    bundle = bundle_for(shape, given.folder, "kni-paper", epochs=1)
    with pinned_redis() as redis, served(bundle, redis.url) as server:
        report("top-10, dot head", server.url, top_ten(shape.users), given.seconds)
        report("score 100, dot head", server.url, scores(shape), given.seconds)


PARTS = {part.__name__: part for part in (routes, rules, start_up, batch, recall, pairwise)}


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--items", nargs="+", type=int, choices=SIZES, default=[3_000, 100_000])
    parser.add_argument(
        "--parts", nargs="+", choices=PARTS, default=["routes", "start_up", "batch"]
    )
    parser.set_defaults(seconds=2)
    given = parser.parse_args()
    random.seed(0)
    print(f"kni --help {min(command('--help') for _ in range(5)):.2f} s")
    for items in given.items:
        bundle = bundle_for(SIZES[items], given.folder)
        print(f"{items:,} items")
        for part in given.parts:
            PARTS[part](SIZES[items], bundle, given)


if __name__ == "__main__":
    main()
