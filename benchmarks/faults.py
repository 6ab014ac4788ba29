"""What a store read costs, and how a server under load takes swaps, an outage and a failover.

python -m benchmarks.faults
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from redis import RedisError

from kni.store.backends.connect import connect
from kni.store.bundle.folder import Bundle
from kni.store.defaults import DEFAULT_KEEP
from kni.store.store import Store
from tests.support.load import Load
from tests.support.processes import eventually, kni_server, redis_server
from tests.support.redis_groups import frozen, kill, sentinels
from tests.support.stored import event_ids

from .generate import Shape, bundle_for
from .harness import memory_mb

SHAPE = Shape(users=20_000, items=15_000, clicks=500_000)
SWAPS = 50
DOWN_AFTER_MS = 2000


def cpu_microseconds(read: Callable[[list[str]], object], keys: list[str]) -> float:
    def timed() -> float:
        started = time.process_time()
        for _ in range(1000):
            read(keys)
        return (time.process_time() - started) * 1000

    return min(timed() for _ in range(5))


def read_cost(redis: Any) -> None:
    with closing(connect(redis.url, "reads")) as backend:
        for users in (1, 64):
            keys = [f"{number:064}" for number in range(2 + 2 * users)]
            backend.put((key, bytes(200)) for key in keys)
            print(f"CPU time to read {users} at once: {cpu_microseconds(backend.get, keys):.0f} µs")


def spread(seconds: Sequence[float]) -> str:
    return f"median {statistics.median(seconds):.2f} s, longest {max(seconds):.2f} s"


def swaps(redis: Any, store: Store, replica: Any, bundle: Bundle) -> None:
    def swap() -> tuple[float, float]:
        started = time.monotonic()
        release = store.releases.publish(bundle, force=True, keep=SWAPS).id
        published = time.monotonic()
        eventually(lambda: replica.json("GET", "/readyz")["release"] == release)
        served = time.monotonic()
        store.releases.prune(DEFAULT_KEEP)  # Only now, so as not to hide part of the wait.
        return published - started, served - published

    times: list[tuple[float, float]] = []
    with Load(replica) as load:
        for number in range(1, SWAPS + 1):
            times.append(swap())
            if number == 1 or number % 10 == 0:
                print(
                    f"After swap {number:2}: replica {memory_mb(replica.process.pid):.0f} MB, "
                    f"Redis {redis.client.info()['used_memory'] / 1e6:.0f} MB with "
                    f"{len(store.releases.pointer().releases)} releases"
                )
    publishing, picking_up = zip(*times, strict=True)
    print(f"Publishing: {spread(publishing)}. From there until it serves: {spread(picking_up)}")
    print(f"Failed requests: {len(load.failures)} of {len(load.outcomes):,}")


def outage(redis: Any, replica: Any) -> None:
    with Load(replica, clients=32) as load:
        load.until()
        with frozen(redis):
            time.sleep(4)
        load.until()
    waits = [outcome.ended - outcome.started for outcome in load.failures]
    print(f"Wait for a 503 while Redis is frozen: {spread(waits)}")


def failover(folder: Path, bundle: Bundle) -> None:
    with sentinels(folder, count=3, replica=True, down_after_ms=DOWN_AFTER_MS) as group:
        with Store(group.url) as store:
            store.releases.publish(bundle)
        primary, standby = group.servers
        with kni_server(KNI_STORE=group.impatient_url) as replica, Load(replica) as load:
            load.until(count=400)
            kill(primary)
            killed = time.monotonic()
            eventually(lambda: standby.client.info()["role"] == "master", 60, RedisError)
            promoted = time.monotonic()
            load.until()
        with Store(group.url) as store:
            lost = len(load.acknowledged - event_ids(store))
    recovered = max(outcome.ended for outcome in load.failures)
    print(
        f"Sentinel failover: the last 503 came {recovered - killed:.2f} s after the kill, and "
        f"{recovered - promoted:.2f} s after the promotion; "
        f"{lost} of {len(load.acknowledged):,} acknowledged events lost"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="keeps data and models")
    bundle = bundle_for(SHAPE, parser.parse_args().folder, epochs=1)
    with TemporaryDirectory() as scratch:
        with redis_server(Path(scratch)) as redis, Store(redis.url) as store:
            read_cost(redis)
            store.releases.publish(bundle)
            with kni_server(KNI_STORE=redis.url) as replica:
                swaps(redis, store, replica, bundle)
                outage(redis, replica)
        failover(Path(scratch), bundle)


if __name__ == "__main__":
    main()
