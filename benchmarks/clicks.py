"""Measures click prediction on a later week of impressions, and rewrites its table in the docs.

    python -m benchmarks.clicks DATA [--only PATTERN]... [--valid]

A cell is a row of the table, such as `kni without context`. Finished cells are kept, so a second
run measures only those that are missing, or those that `--only` matches.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
from sklearn.metrics import log_loss, roc_auc_score

from kni.offline.evaluation.metrics import grouped_auc

from .cells import Metrics, cell_arguments, choose, markdown, measure_cells, rewrite
from .click_kni import Kni
from .click_lightgbm import all_features, context_features, count_features, fit
from .click_log import Table, read_split

_METRICS = ("AUC", "AUC within an impression", "log loss", "mean score")


def _training_rate(train: Table, test: Table) -> np.ndarray:
    return np.full(len(test), train["label"].to_numpy().mean())


def _lightgbm(build: Callable[[Table], np.ndarray], train: Table, test: Table) -> np.ndarray:
    features = build(pyarrow.concat_tables([train, test]))
    return np.asarray(fit(features, train).predict(features[len(train) :], num_threads=1))


_MODELS: dict[str, Callable[[Table, Table], np.ndarray]] = {
    "the training week's click rate": _training_rate,
    "LightGBM on context alone": partial(_lightgbm, context_features),
    "LightGBM on live counts alone": partial(_lightgbm, count_features),
    "LightGBM on live counts and context": partial(_lightgbm, all_features),
    "kni without its taste score": Kni(config="taste = false"),
    "kni without context": Kni(context=()),
    "kni": Kni(),
}


def main() -> None:
    parser = cell_arguments(__doc__, ["news"])
    parser.add_argument("--work", type=Path, default=Path(".bench/clicks"))
    parser.add_argument("--valid", action="store_true", help="on validation rows; keeps the page")
    given = parser.parse_args()
    train, test = read_split(given.data, valid=given.valid)
    labels = test["label"].to_numpy()

    def measure(cell: str) -> Metrics:
        scores = _MODELS[cell](train, test)
        within = grouped_auc(test["impression"].to_numpy(), scores, labels == 1) or 0.5
        values = roc_auc_score(labels, scores), within, log_loss(labels, scores), scores.mean()
        return dict(zip(_METRICS, map(float, values), strict=True))

    saved = given.work / ("valid.json" if given.valid else "test.json")
    results = measure_cells(choose(_MODELS, given.only, saved), measure, saved, _METRICS)
    rows = {cell: [results.get(cell, {}).get(name) for name in _METRICS] for cell in _MODELS}
    table = markdown([f"True click rate: {labels.mean():.4f}", *_METRICS], rows)
    if not given.valid:
        rewrite(given.page, {"click rates": table})
    print(table)


if __name__ == "__main__":
    main()
