"""What the report's charts show. A chart that the held-out rows cannot fill is left out."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..evaluation.metrics import ndcg
from ..evaluation.validation import DEPTH, EvalResult, Validation
from ..training.fit import Curve
from .chart import Chart, Series

_ROC_POINTS = 120
_CALIBRATION_GROUPS = 12
_ACTIVITY_GROUPS = 5
_DIAGONAL = np.array([0.0, 1.0])


def learning_charts(curve: Curve, stops_on: str) -> Iterator[Chart]:
    epochs, kept = np.arange(len(curve.losses)) + 1, slice(curve.best, curve.best + 1)

    def chart(title: str, caption: str, label: str, values: NDArray[Any]) -> Chart:
        series = [
            Series(label, epochs, values),
            Series(f"epoch {curve.best + 1}, which was kept", epochs[kept], values[kept], "dots"),
        ]
        return Chart(title, caption, "epoch", label, series, from_zero=False)

    if None not in curve.figures:
        caption = "The figure that early stopping follows, before the final fit to held-out rows."
        yield chart("Learning curve", caption, f"validation {stops_on}", np.array(curve.figures))
    caption = "The mean over each epoch's steps."
    yield chart("Training loss", caption, "loss", np.array(curve.losses))


def click_charts(results: Mapping[str, EvalResult], clicked: NDArray[np.bool_]) -> Iterator[Chart]:
    if clicked.all() or not clicked.any():
        return
    rocs: list[Series] = []
    reliabilities: list[Series] = []
    for name, result in results.items():
        order = np.argsort(-result.probabilities)
        ranked = result.probabilities[order], clicked[order]
        rocs.append(Series(f"{name} ({result.metrics['auc']:.3f})", *_roc(*ranked)))
        label = f"{name} ({result.metrics['ece']:.3f})"
        reliabilities.append(Series(label, *_reliability(*ranked), "dots"))
    yield Chart(
        "ROC",
        "How well scores tell clicks from other rows. The legend gives the area under each curve.",
        "false positive rate",
        "true positive rate",
        [*rocs, Series("chance", _DIAGONAL, _DIAGONAL, guide=True)],
    )
    reach = _DIAGONAL * max(max(series.x.max(), series.y.max()) for series in reliabilities)
    yield Chart(
        "Calibration",
        "Rows in groups of equal size, by score. The legend gives the expected calibration error.",
        "mean score",
        "share clicked",
        [*reliabilities, Series("perfect", reach, reach, guide=True)],
    )


def list_charts(results: Mapping[str, EvalResult], validation: Validation) -> Iterator[Chart]:
    if not len(validation.users):
        return
    ks, wanted = np.arange(DEPTH) + 1, validation.wanted[:, None]

    def by_k(title: str, caption: str, of: Callable[[EvalResult], NDArray[Any]]) -> Chart:
        values = {name: of(result) for name, result in results.items()}
        series = [Series(name, ks[: len(own)], own, "dots") for name, own in values.items()]
        return Chart(f"{title} by K", caption, "K, the length of the list", title.lower(), series)

    yield by_k(
        "Precision",
        "The share of the top K that the user went on to like.",
        lambda result: result.hits.cumsum(axis=1).mean(axis=0) / ks[: result.hits.shape[1]],
    )
    yield by_k(
        "Recall",
        "The share of a user's held-out likes that are in the top K.",
        lambda result: (result.hits.cumsum(axis=1) / wanted).mean(axis=0),
    )
    yield by_k(
        "ItemTable coverage",
        f"The share of the {validation.graph.items:,} items that are in the top K of any of the "
        f"{len(validation.users):,} judged users.",
        lambda result: _items_listed(result.lists) / validation.graph.items,
    )
    yield _activity_chart(results, validation)


def _roc(
    probabilities: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Of rows that are sorted by falling probability. A cut never parts rows that tie."""
    cuts = np.flatnonzero(np.diff(probabilities, append=-1))
    cuts = np.unique(cuts[np.searchsorted(cuts, np.linspace(0, cuts[-1], _ROC_POINTS))])
    false, true = (~clicked).cumsum()[cuts], clicked.cumsum()[cuts]
    return np.r_[0, false / false[-1]], np.r_[0, true / true[-1]]


def _reliability(
    probabilities: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    groups = np.arange(len(clicked)) * min(_CALIBRATION_GROUPS, len(clicked)) // len(clicked)
    sizes = np.bincount(groups)
    return np.bincount(groups, probabilities) / sizes, np.bincount(groups, clicked) / sizes


def _items_listed(lists: NDArray[np.int64]) -> NDArray[np.intp]:
    """How many distinct items the lists hold, down to each depth."""
    items, firsts = np.unique(lists.T, return_index=True)
    return np.bincount(firsts[items >= 0] // len(lists), minlength=lists.shape[1]).cumsum()


def _activity_chart(results: Mapping[str, EvalResult], validation: Validation) -> Chart:
    likes = validation.graph.likes.lengths[validation.users]
    shares = np.arange(_ACTIVITY_GROUPS) / _ACTIVITY_GROUPS
    starts = np.unique(np.quantile(likes, shares, method="lower"))
    groups = np.searchsorted(starts, likes, "right") - 1
    ends = [*(starts[1:] - 1), likes.max()]

    def bars(name: str, result: EvalResult) -> Series:
        totals = np.bincount(groups, ndcg(result.hits, validation.wanted, 10))
        return Series(name, np.arange(len(starts)), totals / np.bincount(groups), "bars")

    return Chart(
        "Quality by user activity",
        "Users in groups of about equal size, by how many items they liked in training.",
        "likes",
        "ndcg@10",
        [bars(name, result) for name, result in results.items()],
        [
            f"{start:,}" if start == end else f"{start:,}\N{EN DASH}{end:,}"
            for start, end in zip(starts, ends, strict=True)
        ],
    )
