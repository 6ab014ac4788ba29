"""The report's charts of metrics. A chart that the held-out rows cannot fill is left out."""

from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.calibration import calibration_curve
from sklearn.metrics import roc_curve

from ..evaluation.metrics import has_both_labels, ndcg, ranking_metrics
from ..evaluation.validation import DEPTH, EvalResult, Validation
from ..training.fit import Curve
from .chart import GREY, Chart

_CALIBRATION_GROUPS = 12
_ACTIVITY_GROUPS = 5


def learning_charts(curve: Curve, stops_on: str, final: float | None) -> Iterator[Chart]:
    """`final` is the finished model's value of the metric that early stopping follows."""
    steering = (
        "The metric that early stopping follows. The latest epoch within the tolerance of the best "
        "is kept."
    )
    if final is not None and (kept := curve.metrics[curve.best]) is not None:
        steering += _why_two_figures(stops_on, kept, final)
    for title, caption, label, values in [
        ("Learning curve", steering, f"{stops_on} while training", curve.metrics),
        ("Training loss", "The mean over each epoch's steps.", "loss", curve.losses),
    ]:
        if None not in values:
            chart, y, kept = Chart(title, caption, "epoch", label), np.array(values), curve.best + 1
            chart.axes.plot(np.arange(len(y)) + 1, y, label=label)
            chart.axes.plot(kept, y[kept - 1], "o", ms=7, label=f"epoch {kept}, which was kept")
            chart.axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            yield chart


def _why_two_figures(metric: str, kept: float, final: float) -> str:
    if f"{kept:.4f}" == f"{final:.4f}":
        return ""
    return (
        f" It had {metric} {kept:.4f}, and the finished model has {final:.4f}, which is the figure "
        "to go by. The weight of popularity, the calibration and any ranker are fitted only after "
        "the last epoch, and in a large catalogue this curve ranks only a sample of the items."
    )


def click_charts(results: Mapping[str, EvalResult], clicked: NDArray[np.bool_]) -> Iterator[Chart]:
    if not has_both_labels(clicked):
        return
    caption = "How well scores tell clicks from other rows. The legend gives each curve's AUC."
    roc = Chart("ROC", caption, "false positive rate", "true positive rate")
    caption = "Rows in equal groups, by score. The legend gives the expected calibration error."
    calibration = Chart("Calibration", caption, "mean score", "share clicked")
    for name, result in results.items():
        if result.probabilities is None:
            continue
        false_positives, true_positives, _ = roc_curve(clicked, result.probabilities)
        roc.axes.plot(
            false_positives, true_positives, label=f"{name} ({result.metrics['auc']:.3f})"
        )
        shares, scores = calibration_curve(
            clicked, result.probabilities, n_bins=_CALIBRATION_GROUPS, strategy="quantile"
        )
        calibration.axes.plot(scores, shares, "o-", label=f"{name} ({result.metrics['ece']:.3f})")
    for chart, label in (roc, "chance"), (calibration, "perfect"):
        chart.axes.axline((0, 0), slope=1, color=GREY, label=label, zorder=1)
        yield chart


def list_charts(results: Mapping[str, EvalResult], validation: Validation) -> Iterator[Chart]:
    users, items, wanted = len(validation.users), validation.graph.items, validation.wanted
    if not users:
        return
    captions = {
        "precision": "The share of the top K that the user went on to like.",
        "recall": "The share of a user's held-out likes that are in the top K.",
        "coverage": f"The share of the {items:,} items that are in the top K of any of "
        f"the {users:,} evaluated lists.",
    }
    for metric, caption in captions.items():
        chart = Chart(f"{metric.title()} by K", caption, "K, the length of the list", metric)
        for name, result in results.items():
            ks = range(1, result.lists.shape[1] + 1)
            metrics = ranking_metrics(result.lists, result.hits, wanted, items, ks)
            chart.axes.plot(ks, [metrics[f"{metric}@{k}"] for k in ks], "o-", label=name)
        chart.axes.set(ylim=(0, None), xticks=range(0, DEPTH + 1, 5))
        yield chart
    yield _activity_chart(results, validation)


def _activity_chart(results: Mapping[str, EvalResult], validation: Validation) -> Chart:
    likes = validation.moments.graph.likes.lengths[validation.users]
    shares = np.arange(_ACTIVITY_GROUPS) / _ACTIVITY_GROUPS
    starts = np.unique(np.quantile(likes, shares, method="lower"))
    groups = np.searchsorted(starts, likes, "right") - 1
    ranges = zip(starts, [*(starts[1:] - 1), likes.max()], strict=True)
    labels = [f"{low:,}" if low == high else f"{low:,}\N{EN DASH}{high:,}" for low, high in ranges]
    caption = "Users in groups of about equal size, by how many items they had liked before."
    chart = Chart("Quality by user activity", caption, "likes", "ndcg@10")
    for name, result in results.items():
        totals = np.bincount(groups, ndcg(result.hits, validation.wanted, 10))
        chart.axes.plot(labels, totals / np.bincount(groups), "o-", label=name)
    chart.axes.set_ylim(bottom=0)
    return chart
