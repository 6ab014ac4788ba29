"""How good click probabilities and top-N lists are."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_CALIBRATION_BINS = 10
_MIN_PROBABILITY = 1e-12


def auc(scores: NDArray[np.floating], clicked: NDArray[np.bool_]) -> float:
    """The chance that a click outscores a row without one. A tie counts half."""
    others = np.sort(scores[~clicked])
    own = np.sort(scores[clicked])
    beaten = np.searchsorted(others, own, "left") + np.searchsorted(others, own, "right")
    return float(beaten.mean() / 2 / len(others))


def click_metrics(
    probabilities: NDArray[np.floating], clicked: NDArray[np.bool_]
) -> dict[str, float]:
    """Empty unless there are rows of both kinds."""
    if clicked.all() or not clicked.any():
        return {}
    likelihoods = np.where(clicked, probabilities, 1 - probabilities)
    bins = np.minimum(probabilities * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return {
        "auc": auc(probabilities, clicked),
        "accuracy": float(((probabilities >= 0.5) == clicked).mean()),
        "log_loss": float(-np.log(likelihoods.clip(min=_MIN_PROBABILITY)).mean()),
        "ece": float(np.abs(np.bincount(bins, probabilities - clicked)).sum() / len(clicked)),
    }


def ndcg(hits: NDArray[np.bool_], wanted: NDArray[np.integer], k: int) -> NDArray[np.float64]:
    """Each user's, from whether each place of their list was a hit and how many were to be had."""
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
    """Means over users, for lists that are padded with -1. Empty if there are no users."""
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
