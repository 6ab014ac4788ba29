"""Measures accuracy on public data, and rewrites the tables in docs/accuracy.md.

    python -m benchmarks.accuracy DATA [--only PATTERN]...

A cell is one recommender on one data set, such as `lastfm/ALS`. Finished cells are kept, so a
second run measures only those that are missing, or those that `--only` matches.
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from typing import Any, get_args

from filelock import FileLock

from kni.common.process import prepare_process
from kni.model.paper.encoders import EncoderName
from kni.model.paper.heads import HeadName
from kni.offline.training.train import TrainConfig
from kni.service.bundle_engine import BundleEngine

from .baselines import BASELINES, measure_baseline
from .public_data import CLICKS_ONLY, LABELLED, inputs_of, measure, rows_to_test, train_quietly

Metrics = dict[str, float]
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
    cells |= {f"{name}/kni": partial(measure_model, model="kni") for name in _SETS}
    return cells | {f"{_ABLATED_SET}/{label}": run for label, run in _ablations().items()}


def _markdown(header: Sequence[str], rows: Mapping[str, Iterable[float | None]]) -> str:
    """A table without its empty rows."""
    lines = [f"| {' | '.join(header)} |", "|---" + "|--:" * (len(header) - 1) + "|"]
    for label, values in rows.items():
        texts = ["" if value is None else f"{value:.4f}" for value in values]
        if any(texts):
            lines.append(f"| {' | '.join([label, *texts])} |")
    return "\n".join(lines)


def _tables(results: Mapping[str, Metrics]) -> dict[str, str]:
    def result(name: str, label: str, metric: str) -> float | None:
        return results.get(f"{name}/{label}", {}).get(metric)

    tables: dict[str, str] = {}
    for metric, title in _METRICS.items():
        names = _SETS if "@" in metric else LABELLED
        labels = (*BASELINES, "kni-paper", "kni")
        rows = {label: [result(name, label, metric) for name in names] for label in labels}
        tables[metric] = _markdown([title, *names], rows)
    rows = {label: [result(_ABLATED_SET, label, m) for m in _METRICS] for label in _ablations()}
    return tables | {"ablation": _markdown([_ABLATED_SET, *_METRICS.values()], rows)}


def _rewrite(page: Path, tables: Mapping[str, str]) -> None:
    """Put each table between its markers, or at the end if the page has none for it."""
    text = page.read_text(encoding="utf-8") if page.exists() else "# Accuracy\n"
    for name, table in tables.items():
        start, end = f"<!-- table: {name} -->", f"<!-- end: {name} -->"
        block = f"{start}\n{table}\n{end}"
        text, found = re.subn(f"{start}.*?{end}", block, text, flags=re.DOTALL)
        text += "" if found else f"\n{block}\n"
    page.write_text(text, encoding="utf-8")


def _load(path: Path) -> dict[str, Metrics]:
    return json.loads(path.read_text()) if path.exists() else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the folders {', '.join(_SETS)}")
    parser.add_argument("--only", action="append", help="measure these cells, such as '*/kni'")
    parser.add_argument("--results", type=Path, default=Path(".bench/accuracy.json"))
    parser.add_argument("--page", type=Path, default=Path("docs/accuracy.md"))
    arguments = parser.parse_args()
    prepare_process()
    saved, cells = arguments.results, _cells()
    chosen = [cell for cell in cells if cell not in _load(saved)]
    if arguments.only:
        chosen = [cell for cell in cells if any(fnmatch(cell, glob) for glob in arguments.only)]
        if not chosen:
            parser.error(f"--only matches none of: {'; '.join(cells)}")

    saved.parent.mkdir(parents=True, exist_ok=True)
    for cell in chosen:
        started = time.process_time()
        metrics = cells[cell](arguments.data / cell.split("/")[0])
        metrics["core seconds"] = time.process_time() - started
        # Several runs, each with its own --only, may share the file.
        with FileLock(saved.with_suffix(".lock")):
            saved.write_text(json.dumps(_load(saved) | {cell: metrics}, indent=1))
        shown = (f"{name} {metrics[name]:.4f}" for name in _METRICS if name in metrics)
        print(f"{cell}: {', '.join(shown)} ({metrics['core seconds']:.0f} s)", flush=True)
    tables = _tables(_load(saved))
    _rewrite(arguments.page, tables)
    print(*tables.values(), sep="\n\n")


if __name__ == "__main__":
    main()
