"""Ten runs of `kni train --from` in a row, against one full training on the same rows.

    OMP_NUM_THREADS=1 python -m benchmarks.continued DATA toys lastfm

The first model has the log's first 90% of rows, and each run adds 1%.
A log without times is shuffled.
"""

import argparse
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np

from kni.offline.read import read_interactions
from kni.service.bundle_engine import BundleEngine
from kni.store.bundle.folder import Bundle

from .cold_start import read_rows, write_rows
from .public_data import measure
from .timed_splits import LOGS, split_folder

_RUNS = 10


def _train(*arguments: str | Path) -> float:
    """The CPU seconds of the whole command, with its start."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run(
        [sys.executable, "-m", "kni", "train", *arguments], check=True, capture_output=True
    )
    return used() - before


def _measure(name: str, source: Path, later: Path, work: Path) -> None:
    rows, log = read_rows(source / "train.csv"), work / "log.csv"
    if name not in LOGS:
        rows = [rows[n] for n in np.random.default_rng(0).permutation(len(rows))]
    files = {f"--{side}": source / f"{side}.csv" for side in ("items", "kg")}
    sides = [part for flag, path in files.items() if path.exists() for part in (flag, path)]

    def trained(percent: int, out: str, *flags: str | Path) -> float:
        write_rows(log, rows[: len(rows) * percent // 100])
        return _train(log, *sides, "--out", work / out, *flags)

    full = trained(100, "full")
    trained(100 - _RUNS, "continued")
    times = [
        trained(100 - left, "continued", "--from", work / "continued")
        for left in reversed(range(_RUNS))
    ]
    test = read_interactions([str(later)])
    whole, continued = (
        measure(BundleEngine(Bundle.open(work / out)), test)["ndcg@10"]
        for out in ("full", "continued")
    )
    print(
        f"{name}: NDCG@10 {continued:.4f} continued and {whole:.4f} in full "
        f"({continued / whole - 1:+.1%}); {np.mean(times):.1f} and {full:.1f} CPU seconds",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--work", type=Path, default=Path(".bench/timed"))
    parser.add_argument("--valid", action="store_true", help="use the validation rows")
    given = parser.parse_args()
    for name in given.sets:
        source = given.data / name
        later = source / ("valid.csv" if given.valid else "test.csv")
        if name in LOGS:
            source = split_folder(name, given.data, given.work, valid=given.valid)
            later = source / "later.csv"
        (work := given.work / name / "continued").mkdir(parents=True, exist_ok=True)
        _measure(name, source, later, work)


if __name__ == "__main__":
    main()
