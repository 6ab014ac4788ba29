"""What catalogue changes cost a server: memory after price feeds, and reads under a stream of PUTs.

Each part prints the server without the changes first, and then with them.
"""

import itertools
import random
import threading
import time
from collections.abc import Callable, Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

from kni.common.iterables import paged
from kni.store.bundle.folder import Bundle
from kni.store.live.item_change import ItemChange
from kni.store.live.log import Log
from kni.store.store import Store

from .generate import CATEGORIES, Shape, bundle_for
from .harness import WrkLoad, arguments, pinned_redis, serving

SHAPE = Shape(users=5000, items=200_000, clicks=100_000)
FEEDS, ITEMS_PER_FEED = 4 * 24, 10_000
ADDED, PUTS_PER_SECOND = 50_000, 15
# With more connections, each PUT would wait too long to keep up the rate.
CONNECTIONS = 8

_random = random.Random(0)
_new_items = (f"newer-{n}" for n in itertools.count())


def _price() -> list[str]:
    return [f"{_random.uniform(1, 500):.2f}"]


def _category() -> str:
    return f"c{_random.randrange(CATEGORIES)}"


def _facts() -> dict[str, list[str]]:
    return {"category": [_category()], "price": _price()}


def _trained() -> str:
    return f"i{_random.randrange(SHAPE.items)}"


def _user() -> str:
    return f"u{_random.randrange(SHAPE.users)}"


PUTS: dict[str, Callable[[], tuple[str, dict[str, Any]]]] = {
    "price": lambda: (_trained(), {"attributes": {"price": _price()}}),
    "hide": lambda: (_trained(), {"hidden": True}),
    "new item": lambda: (next(_new_items), {"title": "New", "attributes": _facts()}),
    "added item": lambda: (f"new-{_random.randrange(ADDED)}", {"attributes": _facts()}),
}
READS: dict[str, Callable[[], str]] = {
    "plain": lambda: f"GET /recommend/{_user()}",
    # One in five is from an unknown visitor, who gets the most popular items that pass.
    "filtered": lambda: (
        f"GET /recommend/{_user() if _random.random() < 0.8 else 'visitor'}"
        f"?filter=category:{_category()}&filter=price:10..400"
    ),
}


def _peak_mb(server: Any) -> float:
    lines = Path(f"/proc/{server.process.pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) * 1024 / 1e6


def _feed(store: Store, items: Any, fields: Callable[[], dict[str, list[str]]]) -> None:
    for page in paged(items, ITEMS_PER_FEED):
        now = store.now()
        store.change_items([ItemChange(item, None, fields(), None, now) for item in page])


def _feed_prices(store: Store, count: int) -> None:
    items = (f"i{n % SHAPE.items}" for n in range(count))
    _feed(store, items, lambda: {"price": _price()})


@contextmanager
def _published(bundle: Bundle) -> Generator[tuple[Store, str]]:
    with pinned_redis() as redis, Store(redis.url) as store:
        store.releases.publish(bundle, force=True)
        yield store, redis.url


def memory(bundle: Bundle, seconds: int) -> None:
    """No server runs during the feeds, so the first finds them all, as after version 0.1.0."""

    @contextmanager
    def started(label: str) -> Generator[Any]:
        began = time.monotonic()
        with serving(url) as server:
            print(
                f"{label:<34}{_peak_mb(server):6.0f} MB  ready in {time.monotonic() - began:.1f} s"
            )
            yield server

    with _published(bundle) as (store, url):
        log = Log(store._backend, "catalogue")  # pyright: ignore[reportPrivateUsage]
        with started("Start, no feed") as server:
            reads = WrkLoad(server.url, READS["plain"], CONNECTIONS).run(seconds)
            print(f"{'  serving':<34}{_peak_mb(server):6.0f} MB{reads}")
        _feed_prices(store, FEEDS * ITEMS_PER_FEED)
        with started(f"Start, {FEEDS} feeds not yet compacted") as server:
            reads, began = (
                WrkLoad(server.url, READS["plain"], CONNECTIONS).run(seconds),
                time.monotonic(),
            )
            while not log.snapshot_position():
                time.sleep(0.2)
            print(f"{'  serving while it compacts':<34}{_peak_mb(server):6.0f} MB{reads}")
            print(f"  compacted {time.monotonic() - began + seconds:.0f} s after it was ready")
        with started("Start, compacted"):
            pass


@contextmanager
def _putting(url: str, draw: Callable[[], tuple[str, dict[str, Any]]]) -> Generator[None]:
    def send() -> None:
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            began = time.monotonic()
            while not stop.wait(began + len(statuses) / PUTS_PER_SECOND - time.monotonic()):
                item, fields = draw()
                statuses.append(http.put(f"/items/{item}", json=fields).status_code)
            rates.append(len(statuses) / (time.monotonic() - began))

    stop, statuses, rates = threading.Event(), list[int](), list[float]()
    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    if set(statuses) != {200}:
        raise RuntimeError(f"PUTs were answered with {set(statuses)}")
    if rates[0] < 0.9 * PUTS_PER_SECOND:
        print(f"  (only {rates[0]:.1f} PUTs a second got through)")


def reads_under_puts(bundle: Bundle, seconds: int, rounds: int) -> None:
    with _published(bundle) as (store, url):
        _feed_prices(store, SHAPE.items)
        _feed(store, (f"new-{n}" for n in range(ADDED)), _facts)
        store.catalogue.compact()
        with serving(url) as server:
            for name, request in READS.items():
                load, rates = (
                    WrkLoad(server.url, request, CONNECTIONS),
                    dict.fromkeys(["no", *PUTS], 0.0),
                )
                load.run(1)
                for _ in range(rounds):
                    rates["no"] += load.run(seconds).per_second / rounds
                    for kind, draw in PUTS.items():
                        with _putting(server.url, draw):
                            rates[kind] += load.run(seconds).per_second / rounds
                for kind, rate in rates.items():
                    print(f"{name:<9}{kind + ' PUTs':<17}{rate:8,.0f}/s  {rate / rates['no']:4.0%}")


def main() -> None:
    parser = arguments(__doc__)
    parser.set_defaults(seconds=3, rounds=2)
    parser.add_argument("--only", choices=["memory", "puts"])
    options = parser.parse_args()
    bundle = bundle_for(SHAPE, options.folder, epochs=1)
    if options.only != "puts":
        memory(bundle, options.seconds)
    if options.only != "memory":
        reads_under_puts(bundle, options.seconds, options.rounds)


if __name__ == "__main__":
    main()
