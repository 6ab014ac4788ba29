"""kni beside a trending list on several periods of a timed log, since any one period is luck.

python -m benchmarks.periods DATA/movietweetings/train.csv
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pyarrow.csv

from kni.common.process import prepare_process

from .accuracy import measure_model
from .baselines import BASELINES, measure_baseline

_CUTS = (0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_LENGTH = 0.1
_METRICS = ("ndcg@10", "recall@20")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a CSV file with user, item and timestamp")
    as_text = pyarrow.csv.ConvertOptions(column_types={"user": "string", "item": "string"})
    log = pyarrow.csv.read_csv(parser.parse_args().log, convert_options=as_text)
    log = log.sort_by("timestamp")
    prepare_process()
    rows: dict[str, list[float]] = {}
    for cut in _CUTS:
        with tempfile.TemporaryDirectory() as scratch:
            folder, start = Path(scratch), int(cut * len(log))
            pyarrow.csv.write_csv(log[:start], folder / "train.csv")
            pyarrow.csv.write_csv(log[start : start + int(_LENGTH * len(log))], folder / "test.csv")
            ours = measure_model(folder, "kni")
            trending = measure_baseline(BASELINES["recent popularity"], folder)
        rows[f"{cut:.0%}"] = [metrics[name] for name in _METRICS for metrics in (ours, trending)]
    rows["mean"] = np.mean(list(rows.values()), axis=0).tolist()
    print("| Trained on the first | NDCG@10, kni | Baseline | Recall@20, kni | Baseline |")
    for label, metrics in rows.items():
        print(f"| {label} | {' | '.join(f'{value:.4f}' for value in metrics)} |")


if __name__ == "__main__":
    main()
