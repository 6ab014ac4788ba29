"""Measures the tables of docs/models.md.

    OMP_NUM_THREADS=1 python -m benchmarks.models DATA [--only TABLE]...

Every model has its default settings and stops on the validation rows. The metrics are of the test
rows. Times are CPU time, so that other work on the machine changes them little.
"""

import argparse
import copy
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from kni.common.head_inputs import RERANK_DEPTH
from kni.model.predictor import Predictor
from kni.offline.compare import megabytes, serving_speed
from kni.offline.evaluation.metrics import ndcg
from kni.offline.evaluation.validation import Validation
from kni.offline.export.bundle import write_bundle
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, refit, train_on_split

from .model_splits import Split, last_of_ml_100k, lastfm, random_ml_100k
from .public_data import QUIET

_SCORED_IN_FULL = 300
_COLUMNS = "NDCG@10", "Recall@20", "Epochs", "Epoch, s", "Request, ms", "Lists/s", "Bundle, MB"
_STAGE_COLUMNS = "First stage alone", f"{RERANK_DEPTH} reranked", "Everything scored", "Same top 10"


@dataclass(frozen=True)
class Run:
    model: str
    split: Callable[[Path, int], Split]
    settings: Mapping[str, Any] = field(default_factory=dict[str, Any])
    ablation: bool = False


_TABLES: dict[str, dict[str, Run]] = {
    "ml-100k-random": {name: Run(name, random_ml_100k) for name in ("kni", "kgat")},
    "lastfm": {name: Run(name, lastfm) for name in ("kni", "kni-paper", "kgat", "danser")}
    | {"danser, no friends": Run("danser", lastfm, {"friends": 0}, ablation=True)},
    "ml-100k-last": {name: Run(name, last_of_ml_100k) for name in ("kni", "gcmc", "score")}
    | {
        "score, time shuffled": Run("score", partial(last_of_ml_100k, shuffled=True), ablation=True)
    },
}


def _measure(data: Path, runs: Mapping[str, Run]) -> None:
    _heading(_COLUMNS)
    stages: dict[str, list[str]] = {}
    for number, (name, run) in enumerate(runs.items()):
        config = TrainConfig.of(run.model, run.settings)
        split = run.split(data, config.settings.reach)
        test = Validation(split.served, split.test, seed=0, two_stages=False)
        if not number:
            _row("popularity", *_quality(test.evaluate_popularity().metrics), *[""] * 5)
        started = time.process_time()
        with distributed_context("cpu") as context:
            trained = train_on_split(split.corpus, config, context, QUIET)
            epochs = len(trained.curve.losses)
            costs = [str(epochs), f"{(time.process_time() - started) / epochs:.2f}"]
            served = replace(split.corpus, graph=split.served)
            trained = refit(served, trained, context, QUIET)
        with tempfile.TemporaryDirectory() as scratch:
            bundle = write_bundle(served, trained, Path(scratch, "bundle"))
            alone, together = serving_speed(bundle, served.users, "cpu", time.process_time)
            costs += [f"{alone:.2f}", f"{together:,.0f}", f"{megabytes(bundle):.1f}"]
        with torch.no_grad():
            predictor = test.predictor(trained.model)
            _row(name, *_quality(test.evaluate(predictor).metrics), *costs)
            if trained.model.reranker and not run.ablation:
                stages[name] = _stages(predictor, test)
    if stages:
        _heading(_STAGE_COLUMNS)
    for name, cells in stages.items():
        _row(name, *cells)


def _stages(predictor: Predictor, test: Validation) -> list[str]:
    """NDCG@10 as ever more items are reranked, and how much of the exact top 10 is served."""
    some = copy.copy(test)
    some.users, some.wanted = test.users[:_SCORED_IN_FULL], test.wanted[:_SCORED_IN_FULL]
    depths = 0, RERANK_DEPTH, predictor.graph.items
    tops = [predictor.top(some.users, 10, depth) for depth in depths]
    metrics = [ndcg(some.hits(top), some.wanted, 10).mean() for top in tops]
    shared = np.mean([np.isin(served, exact) for served, exact in zip(*tops[1:], strict=True)])
    return [*(f"{value:.4f}" for value in metrics), f"{shared:.1%}"]


def _quality(metrics: Mapping[str, float]) -> list[str]:
    return [f"{metrics[name]:.4f}" for name in ("ndcg@10", "recall@20")]


def _heading(columns: tuple[str, ...]) -> None:
    print()
    _row("", *columns)
    print("|---" * (1 + len(columns)) + "|")


def _row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders ml-100k and lastfm")
    parser.add_argument("--only", action="append", choices=_TABLES)
    arguments = parser.parse_args()
    for name in arguments.only or _TABLES:
        print(f"\n{name}")
        _measure(arguments.data, _TABLES[name])


if __name__ == "__main__":
    main()
