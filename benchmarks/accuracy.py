"""Measures accuracy on public data, and rewrites the tables in docs/accuracy.md.

    python -m benchmarks.accuracy DATA [--only PATTERN]...

A cell is one recommender on one data set, such as `lastfm/ALS`. Finished cells are kept, so a
second run measures only those that are missing, or those that `--only` matches.
"""

import statistics
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, get_args

from kni.common.process import prepare_process
from kni.model.paper.encoders import EncoderName
from kni.model.paper.heads import HeadName
from kni.offline.training.train import TrainConfig
from kni.service.bundle_engine import BundleEngine

from .baselines import BASELINES, measure_baseline
from .cells import Metrics, cell_arguments, choose, markdown, measure_cells, rewrite
from .public_data import CLICKS_ONLY, LABELLED, inputs_of, measure, rows_to_test, train_quietly

Measurement = Callable[[Path], Metrics]

_SEEDS = (0, 1, 2)
_SETS = (*LABELLED, *CLICKS_ONLY)
_ABLATED_SET = "lastfm"
# EASE inverts an items x items matrix, and only one of the sets has times.
_ONLY_ON = {"EASE": ("movie-1m", "lastfm"), "recent popularity": ("movietweetings",)}
_METRICS = {"auc": "AUC", "ece": "ECE", "ndcg@10": "NDCG@10", "recall@20": "Recall@20"}

# These are narrower and faster than the authors' settings, and the same for every variant.
_SMALL_PAPER: dict[str, Any] = {
    "dim": 32,
    "learning_rate": 0.01,
    "sampled_neighbours": 4,
    "max_neighbours": 32,
    "l2": 1e-5,
    "patience": 3,
    "epochs": 20,
}


def measure_model(
    folder: Path,
    model: str,
    seeds: Sequence[int] = _SEEDS,
    *,
    graph: bool = True,
    **settings: Any,
) -> Metrics:
    inputs, rows = inputs_of(folder), rows_to_test(folder)
    inputs = inputs if graph else replace(inputs, kg=None)
    runs: list[Metrics] = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            config = TrainConfig.of(model, settings | {"seed": seed})
            bundle = train_quietly(inputs, config, Path(scratch, "bundle"))
            runs.append(measure(BundleEngine(bundle), rows))
    means = {name: statistics.mean(run[name] for run in runs) for name in runs[0]}
    return means | {
        f"{name} of seed {seed}": run[name]
        for seed, run in zip(seeds, runs, strict=True)
        for name in _METRICS.keys() & run.keys()
    }


def _ablations() -> dict[str, Measurement]:
    small = partial(measure_model, model="kni-paper", seeds=_SEEDS[:1], **_SMALL_PAPER)
    variants = [("none", head) for head in get_args(HeadName)]
    variants += [(encoder, "dot") for encoder in get_args(EncoderName)]
    runs: dict[str, Measurement] = {
        "kni": partial(measure_model, model="kni"),
        "kni, no graph": partial(measure_model, model="kni", graph=False),
        "encoder none, head dot, no graph": partial(small, graph=False),
    }
    for encoder, head in variants:
        runs[f"encoder {encoder}, head {head}"] = partial(small, encoder=encoder, head=head)
    return runs


def _cells() -> dict[str, Measurement]:
    cells: dict[str, Measurement] = {
        f"{name}/{label}": partial(measure_baseline, baseline)
        for label, baseline in BASELINES.items()
        for name in _ONLY_ON.get(label, _SETS)
    }
    cells["c-book/kni-paper"] = partial(measure_model, model="kni-paper")
    tanh = partial(measure_model, model="kni-paper", seeds=_SEEDS[:1], head="tanh", patience=3)
    cells["movie-1m/kni-paper"] = tanh
    cells |= {f"{name}/kni": partial(measure_model, model="kni") for name in _SETS}
    return cells | {f"{_ABLATED_SET}/{label}": run for label, run in _ablations().items()}


def _tables(results: Mapping[str, Metrics]) -> dict[str, str]:
    def result(name: str, label: str, metric: str) -> float | None:
        return results.get(f"{name}/{label}", {}).get(metric)

    tables: dict[str, str] = {}
    for metric, title in _METRICS.items():
        names = _SETS if "@" in metric else LABELLED
        labels = (*BASELINES, "kni-paper", "kni")
        rows = {label: [result(name, label, metric) for name in names] for label in labels}
        tables[metric] = markdown([title, *names], rows)
    rows = {label: [result(_ABLATED_SET, label, m) for m in _METRICS] for label in _ablations()}
    return tables | {"ablation": markdown([_ABLATED_SET, *_METRICS.values()], rows)}


def main() -> None:
    parser = cell_arguments(__doc__, _SETS)
    parser.add_argument("--results", type=Path, default=Path(".bench/accuracy.json"))
    arguments = parser.parse_args()
    prepare_process()
    saved, cells = arguments.results, _cells()

    def measure_cell(cell: str) -> Metrics:
        return cells[cell](arguments.data / cell.split("/")[0])

    chosen = choose(cells, arguments.only, saved)
    tables = _tables(measure_cells(chosen, measure_cell, saved, _METRICS))
    rewrite(arguments.page, tables)
    print(*tables.values(), sep="\n\n")


if __name__ == "__main__":
    main()
