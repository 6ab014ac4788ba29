"""How good click probabilities and top-N lists are.

`kni publish` uses some of these without scikit-learn, so the functions that need it import it.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CALIBRATION_BINS = 10


def has_both_labels(clicked: NDArray[np.bool_]) -> bool:
    return bool(clicked.any() and not clicked.all())


def auc(scores: NDArray[np.floating], clicked: NDArray[np.bool_]) -> float:
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(clicked, scores))


def click_metrics(
    probabilities: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> dict[str, float]:
    """Both arguments are [rows]. The result is empty unless there are rows of both labels."""
    from sklearn.metrics import log_loss

    if not has_both_labels(clicked):
        return {}
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return {
        "auc": auc(probabilities, clicked),
        "accuracy": float(((probabilities >= 0.5) == clicked).mean()),
        "log_loss": float(log_loss(clicked, probabilities)),
        "ece": float(np.abs(np.bincount(bins, probabilities - clicked)).sum() / len(clicked)),
    }


def ndcg(hits: NDArray[np.bool_], wanted: NDArray[np.integer], k: int) -> NDArray[np.float64]:
    """Each user's NDCG@k, from `hits` [users, depth] and their count of targets, `wanted`."""
    gains = 1 / np.log2(np.arange(k) + 2)
    top = hits[:, :k]
    return top @ gains[: top.shape[1]] / np.cumsum(gains)[np.minimum(wanted, k) - 1]


def ranking_metrics(
    lists: NDArray[np.integer],
    hits: NDArray[np.bool_],
    wanted: NDArray[np.integer],
    catalogue_size: int,
    ks: Sequence[int],
) -> dict[str, float]:
    """Average over `lists` [users, depth], padded with -1. No users give an empty result."""
    metrics: dict[str, float] = {}
    for k in ks if len(lists) else ():
        found = hits[:, :k].sum(axis=1)
        precision, recall = float((found / k).mean()), float((found / wanted).mean())
        top = lists[:, :k]
        metrics |= {
            f"precision@{k}": precision,
            f"recall@{k}": recall,
            f"f1@{k}": 2 * precision * recall / (precision + recall) if recall else 0.0,
            f"ndcg@{k}": float(ndcg(hits, wanted, k).mean()),
            f"coverage@{k}": len(np.unique(top[top >= 0])) / catalogue_size,
        }
    return metrics


def grouped_auc(
    groups: NDArray[np.integer], scores: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> float | None:
    """The mean AUC of the groups that have both labels, such as users, or None if none has."""
    aucs = group_aucs(groups, scores, clicked)
    return float(aucs.mean()) if len(aucs) else None


def group_aucs(
    groups: NDArray[np.integer], scores: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> NDArray[np.float64]:
    """The AUC of each group that has both labels, in the order of the groups."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    # Ranking by group and then by score gives every group's rank sum at once.
    keys = groups << 32 | np.unique(scores, return_inverse=True)[1]
    _, places, ties = np.unique(keys, return_inverse=True, return_counts=True)
    ranks = (ties.cumsum() - (ties - 1) / 2)[places] - (sizes.cumsum() - sizes)[groups]
    clicks, sums = np.bincount(groups, clicked), np.bincount(groups, ranks * clicked)
    pairs = clicks * (sizes - clicks)
    wins = sums - clicks * (clicks + 1) / 2
    return wins[pairs > 0] / pairs[pairs > 0]
