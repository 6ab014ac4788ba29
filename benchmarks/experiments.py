"""How often an experiment names a winner, and what counting it costs.

python -m benchmarks.experiments
"""

import argparse
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from kni.service.store_engine import StoreEngine, engine_on
from kni.store.store import Store
from tests.support.processes import redis_server
from tests.support.traffic import echo, show, simulate

from .generate import Shape, bundle_for

SHAPE = Shape(users=500, items=200, clicks=5000)
# Each case is the canary's percentage, the tail index of lists per user, and the true lift.
CASES = [(50, 1.5, 0.0), (10, 1.5, 0.0), (50, 1.1, 0.0), (50, 1.5, 0.5)]
_TIMED_USERS = 5000


def costs(engine: StoreEngine) -> None:
    users, release = [f"timed{n}" for n in range(_TIMED_USERS)], engine.loaded.release.id
    clicks = [echo(user, show(engine, user)[1], "view") for user in users]
    steps = {
        "count a list": lambda: [engine.count_list(release, user, "t") for user in users],
        "store a click": lambda: engine.record(clicks),
        "credit it, in the background": engine.flush_usage,
    }
    for name, step in steps.items():
        started = time.process_time()
        step()
        print(f"{name}: {(time.process_time() - started) / len(users) * 1e6:.1f} µs of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="keeps the model")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--users", type=int, default=1000)
    args = parser.parse_args()
    bundle = bundle_for(SHAPE, args.folder)
    for number, (percent, tail, lift) in enumerate(CASES):
        with (
            TemporaryDirectory() as scratch,
            redis_server(Path(scratch)) as redis,
            Store(redis.url) as store,
        ):
            store.releases.publish(bundle)
            store.releases.publish(bundle, canary_percent=percent, force=True)
            with engine_on(store, "cpu") as engine:
                seeds = range(number * args.trials, (number + 1) * args.trials)
                verdicts = Counter(
                    simulate(engine, seed, args.users, lift, tail).verdict for seed in seeds
                )
                print(f"canary {percent}%, tail {tail}, lift {lift:+.0%}: {dict(verdicts)}")
                if not number:
                    costs(engine)


if __name__ == "__main__":
    main()
