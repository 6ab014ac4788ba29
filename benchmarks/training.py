"""How long the whole `kni train` process takes, and how much memory, with default settings.

python -m benchmarks.training --data DATA      beside one ALS fit, on two public sets
python -m benchmarks.training --clicks 1000000 10000000      on generated logs
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from kni.model.kni.settings import KniSettings
from kni.offline.job import Inputs

from .baselines import ALS_ITERATIONS, fit_als, likes_matrix
from .generate import Shape, write_log
from .public_data import QUIET, inputs_of

_SETS = ("movie-1m", "amazon-book")
_CLICKS_PER_ITEM, _CLICKS_PER_USER = 10, 25


class TrainCost(NamedTuple):
    seconds: float
    core_seconds: float
    peak_gb: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s ({self.core_seconds:.1f} s of CPU), {self.peak_gb:.2f} GB"


def train_once(inputs: Inputs, threads: int, *settings: str) -> TrainCost:
    """From the start of the process to its exit."""
    sides = {"kg": inputs.kg, "items": inputs.items, "valid": inputs.valid}
    flags = [f"--{name}={path}" for name, path in sides.items() if path]
    # The mask also binds the file reader, which has threads of its own.
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:threads]))
    with tempfile.TemporaryDirectory() as scratch:
        usage = Path(scratch, "usage")
        # A child of this process would start with its peak memory; a child of `time` does not.
        watch = ["time", "--format=%e %U %S %M", f"--output={usage}", "taskset", "-c", cores]
        train = [sys.executable, "-m", "kni", "train", *inputs.files, *flags, "--device=cpu"]
        done = subprocess.run(
            [*watch, *train, *settings, f"--out={scratch}/bundle"],
            env=os.environ | {"OMP_NUM_THREADS": str(threads)},
            capture_output=True,
            text=True,
            check=False,
        )
        if done.returncode:
            raise SystemExit(done.stderr)
        seconds, user, system, peak_kib = map(float, usage.read_text().split())
    return TrainCost(seconds, user + system, peak_kib * 1024 / 1e9)


def _median(costs: Sequence[TrainCost]) -> TrainCost:
    return TrainCost(*map(statistics.median, zip(*costs, strict=True)))


def beside_als(folder: Path, threads: int, rounds: int) -> None:
    """ALS is timed on a matrix that is already in memory: no imports, reading or writing."""
    inputs = inputs_of(folder)
    graph = inputs.read(1, QUIET).graph
    likes, dim = likes_matrix(graph), KniSettings().for_graph(graph).dim
    ours: list[TrainCost] = []
    theirs: list[TrainCost] = []
    for _ in range(rounds):
        ours.append(train_once(inputs, threads))
        wall, cpu = time.perf_counter(), time.process_time()
        fit_als(likes, dim, threads, alpha=20, regularization=60)
        theirs.append(TrainCost(time.perf_counter() - wall, time.process_time() - cpu, 0))
    kni, als = _median(ours), _median(theirs)
    print(
        f"{folder.name}: kni train {kni}; ALS, {ALS_ITERATIONS} iterations at width {dim}, "
        f"{als.seconds:.1f} s ({als.core_seconds:.1f} s of CPU); "
        f"{kni.seconds / als.seconds:.1f} times as long",
        flush=True,
    )


def by_size(sizes: Sequence[int], folder: Path, threads: int) -> None:
    first: TrainCost | None = None
    for clicks in sizes:
        shape = Shape(clicks // _CLICKS_PER_USER, clicks // _CLICKS_PER_ITEM, clicks)
        # One width for all, as the default is wider on the smaller catalogues.
        cost = train_once(write_log(shape, folder), threads, "--dim=128")
        growth = f"; {cost.seconds / first.seconds:.1f} times the first's time" if first else ""
        print(f"{clicks:,} clicks, {shape.items:,} items: {cost}{growth}", flush=True)
        first = first or cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help=f"holds the folders {', '.join(_SETS)}")
    parser.add_argument("--clicks", type=int, nargs="+", default=[], help="the sizes of the logs")
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="keeps generated logs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3, help="beside ALS; medians are printed")
    arguments = parser.parse_args()
    if not (arguments.data or arguments.clicks):
        parser.error("give --data, --clicks or both")
    for name in _SETS if arguments.data else ():
        beside_als(arguments.data / name, arguments.threads, arguments.rounds)
    by_size(arguments.clicks, arguments.folder, arguments.threads)


if __name__ == "__main__":
    main()
