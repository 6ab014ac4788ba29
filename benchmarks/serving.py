"""Loads kni and the peer in turn within one run, with users drawn uniformly.

With `--baseline PATH`, the version of kni in PATH/kni serves the same bundle in the same run.
"""

import json
import random
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from tests.support.processes import kni_server

from .generate import CATEGORIES, Shape, bundle_for
from .harness import (
    ONE_CORE,
    LoadResult,
    WrkLoad,
    alternate,
    arguments,
    peer_environment,
    pinned_redis,
    served,
    served_by_baseline,
    served_peer,
)

SHAPES = {
    "small": Shape(users=20_000, items=15_000, clicks=500_000),
    "timed": Shape(users=20_000, items=15_000, clicks=1_000_000, timed=True),
    "repeats": Shape(users=20_000, items=15_000, clicks=1_000_000, timed=True, repeats=True),
    "large": Shape(users=400_000, items=1_000_000, clicks=10_000_000),
}
_LIVE_EVENTS = 50


def top_ten(users: int, query: Callable[[], str] = str) -> Callable[[], str]:
    return lambda: f"GET /recommend/u{random.randrange(users)}?k=10{query()}"


def scores(shape: Shape, route: str = "/score", count: int = 100) -> Callable[[], str]:
    def request() -> str:
        items = [f"i{item}" for item in random.sample(range(shape.items), count)]
        return f"POST {route} " + json.dumps(
            {"user": f"u{random.randrange(shape.users)}", "items": items}
        )

    return request


def compare(title: str, loads: dict[str, WrkLoad], given: Namespace) -> dict[str, LoadResult]:
    results = alternate(loads, given.seconds, given.rounds)
    ours = next(iter(results.values()))
    print(title)
    for name, result in results.items():
        print(
            f"  {name:<24}{result}  first / this {ours.per_second / result.per_second:6.2f}",
            flush=True,
        )
    return results


def _describe(shape: Shape) -> str:
    histories = f", {shape.clicks // shape.users} timed clicks a user" if shape.timed else ""
    return f"{shape.items:,} items{histories}{', with repeats' * shape.repeats}"


def measure(shape: Shape, given: Namespace) -> dict[str, dict[str, LoadResult]]:
    bundle, plain = bundle_for(shape, given.folder), top_ten(shape.users)
    with ExitStack() as stack:
        redis = stack.enter_context(pinned_redis())
        ours = stack.enter_context(served(bundle, redis.url))
        servers = {"kni": ours}
        if given.baseline:
            url = redis.url.replace("/0", "/2")
            baseline = served_by_baseline(bundle.path, url, given.baseline)
            servers["baseline"] = stack.enter_context(baseline)
        servers["peer"] = peer = stack.enter_context(served_peer(shape, given.folder))

        def on_each(request: Callable[[], str], connections: int = 64) -> dict[str, WrkLoad]:
            return {name: WrkLoad(s.url, request, connections) for name, s in servers.items()}

        parse_only = WrkLoad(peer.url, scores(shape, "/parse-only"))
        work = {
            "top-10, 64 connections": on_each(plain),
            "top-10, one connection": on_each(plain, 1),
            "score 100 items": on_each(scores(shape)) | {"parse only": parse_only},
        }
        results = {
            title: compare(f"{_describe(shape)}, {title}", loads, given)
            for title, loads in work.items()
        }
        if shape == SHAPES["small"] and given.others:
            _beside_others(WrkLoad(ours.url, plain), shape, given)
        if shape == SHAPES["small"]:
            with served(bundle, redis.url.replace("/0", "/1")) as busy:
                _add_events(busy, shape)
                filtered = top_ten(
                    shape.users, lambda: f"&filter=category:c{random.randrange(CATEGORIES)}"
                )
                loads = {
                    "plain": WrkLoad(ours.url, plain),
                    f"one of {CATEGORIES} filters": WrkLoad(ours.url, filtered),
                    f"{_LIVE_EVENTS} live events": WrkLoad(busy.url, plain),
                }
                results["live"] = compare("kni with filters and with live events", loads, given)
    return results


def _beside_others(ours: WrkLoad, shape: Shape, given: Namespace) -> None:
    command = (*ONE_CORE, given.others, "-m", "benchmarks.other_peers")
    env = peer_environment(shape, given.folder)
    asking = "/recommend?k=10&remove_seen=true&uid=u"
    with (
        kni_server("cornac", command=command, until=f"{asking}0", **env) as cornac,
        kni_server("bentoml", command=command, until="/livez", **env) as bentoml,
    ):
        loads = {
            "kni": ours,
            "Cornac": WrkLoad(cornac.url, lambda: f"GET {asking}{random.randrange(shape.users)}"),
            "BentoML": WrkLoad(
                bentoml.url,
                lambda: f'POST /recommend {{"user": "u{random.randrange(shape.users)}"}}',
            ),
        }
        compare(f"{shape.items:,} items, other servers", loads, given)


def _add_events(server: Any, shape: Shape) -> None:
    for first in range(0, shape.users, 200):
        events = [
            {"user": f"u{user}", "item": f"i{item}"}
            for user in range(first, first + 200)
            for item in random.sample(range(shape.items), _LIVE_EVENTS)
        ]
        server.json("POST", "/events", json={"events": events})


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--plot", type=Path, help="an SVG file to draw the throughputs in")
    parser.add_argument("--others", metavar="PYTHON", help="see benchmarks/other_peers.py")
    parser.add_argument(
        "--baseline", type=Path, metavar="PATH", help="a folder that holds another checkout as kni/"
    )
    given = parser.parse_args()
    # Python would otherwise fall back to this checkout, and compare it with itself.
    if given.baseline and not (given.baseline / "kni" / "__main__.py").is_file():
        parser.error(f"{given.baseline} holds no checkout named kni")
    random.seed(0)
    results = {name: measure(SHAPES[name], given) for name in given.shapes}
    if given.plot:
        _plot(results, given.plot)


def _plot(results: dict[str, dict[str, dict[str, LoadResult]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 1.3 * len(results)), layout="constrained")
    for axes, (name, measured) in zip(
        figure.subplots(len(results), squeeze=False).flat, results.items(), strict=True
    ):
        rates = [
            measured["top-10, 64 connections"][server].per_second for server in ("kni", "peer")
        ]
        bars = axes.barh(["kni", "implicit + FastAPI"], rates, color=["#3b6fd4", "#a0a7b4"])
        axes.bar_label(bars, fmt="{:,.0f}", padding=4)
        axes.set_title(
            f"Top-10 of {_describe(SHAPES[name])}: requests a second on one core",
            loc="left",
            size=10,
        )
        axes.invert_yaxis()
        axes.set(xticks=[], xlim=(0, 1.12 * max(rates)), frame_on=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main()
