"""Learns from many moments of a timed log how past clicks predict the next ones.

The held-out rows are one moment, which a few new items decide. A bias that is fitted to them
alone follows the luck of those items.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...common.popularity import decay, popularity
from ..data.graph import Graph
from ..nn.optimizers import minimise

_MOMENTS = np.linspace(0.5, 0.9, 12)
_HORIZON = 0.1
"""Both are shares of the likes, in order of time."""

_LOG2_HALF_LIVES = np.arange(-9.0, 2.0)
"""These are shares of the log's duration. BiasInputs for half-lives in between are interpolated."""
_USUAL_LOG2_HALF_LIFE = -4
_ALWAYS_SAMPLED = 3000
_MAX_EVIDENCE = 300
_BOUND = 6.0


class Forecast(NamedTuple):
    """log(share of decayed clicks + floor) + count_weights · log(1 + [clicks, skips])."""

    half_life: float
    floor: float
    count_weights: Tensor


class _Moment(NamedTuple):
    """The log at one moment. Each array has a row for each sampled item."""

    shares: NDArray[np.float64]
    """Its decayed likes over the mean item's, for each half-life."""
    counts: NDArray[np.float64]
    sample_weights: NDArray[np.float64]
    """How many of the catalogue's items this one represents."""
    next_likes: NDArray[np.float64]


def fit_forecast(graph: Graph, rng: np.random.Generator) -> Forecast | None:
    """Returns None if nobody ever comes back for an item that was liked before."""
    moments = list(_moments(graph, rng))
    if not moments:
        return None
    shares, counts, sample_weights, next_likes = (
        torch.as_tensor(np.stack(part)).float() for part in zip(*moments, strict=True)
    )
    grid, log_weights = torch.as_tensor(_LOG2_HALF_LIVES).float(), sample_weights.log()
    sharpness, stretch, log_floor = (torch.zeros(()) for _ in range(3))
    count_weights = torch.zeros(2)

    def mixture() -> Tensor:
        return (-2 * (grid - _USUAL_LOG2_HALF_LIFE - 2 * stretch).square()).softmax(dim=0)

    def loss() -> Tensor:
        """The spherical score, which is proper and is decided by the top of the list."""
        trend = popularity(shares @ mixture(), 1, log_floor.exp(), torch.log)
        scores = sharpness.exp() * (trend + counts @ count_weights)
        log_norms = (2 * scores + log_weights).logsumexp(dim=1) / 2
        return 2 * (log_norms - (scores + next_likes.log()).logsumexp(dim=1)).mean()

    evidence = min(int(next_likes.count_nonzero()), _MAX_EVIDENCE)
    minimise(loss, [sharpness, stretch, log_floor, count_weights], evidence, _BOUND)
    half_life = graph.duration * 2 ** float(mixture() @ grid)
    return Forecast(half_life, float(log_floor.exp()), count_weights)


def _moments(graph: Graph, rng: np.random.Generator) -> Iterator[_Moment]:
    # Rarely liked items are sampled, so that the fit costs little on a large catalogue.
    clicks = graph.clicks()
    chances = (clicks / max(2 * np.sort(clicks)[-_ALWAYS_SAMPLED:][0], 1)).clip(max=1)
    sampled = np.flatnonzero(rng.random(graph.items) < chances)

    def count(items: NDArray[np.int32], weights: NDArray[Any] | None = None) -> NDArray[Any]:
        return np.bincount(items, weights, graph.items)[sampled].astype(np.float64)

    order = graph.likes.values.argsort(kind="stable")
    users, items = graph.likes.owners()[order], graph.likes.members[order]
    times, ages = graph.likes.values[order], graph.like_ages[order] / graph.duration
    skipped, half_lives = graph.rows[~graph.rows.clicked], np.exp2(_LOG2_HALF_LIVES)
    known, liked = np.zeros(graph.users, bool), np.zeros(len(sampled))
    decayed, start = np.zeros((len(sampled), len(half_lives))), 0
    for now in np.unique(np.quantile(times, _MOMENTS, method="lower")):
        end = int(np.searchsorted(times, now, "right"))
        new, coming = slice(start, end), slice(end, end + int(_HORIZON * len(times)))
        decayed *= np.exp2((ages[end - 1] - ages[max(start - 1, 0)]) / half_lives)
        for column, half_life in enumerate(half_lives):
            decayed[:, column] += count(items[new], decay(ages[new] - ages[end - 1], half_life))
        known[users[new]], start = True, end
        liked += count(items[new])

        # Only users with likes get a personal list, and one busy user must not decide it.
        weights = known[users[coming]] / np.sqrt(np.bincount(users[coming])[users[coming]])
        sample_weights = (liked > 0) / chances[sampled]
        next_likes = sample_weights * count(items[coming], weights)
        if next_likes.any():
            means = (sample_weights @ decayed / graph.items).clip(min=1e-12)
            counts = np.stack([liked, count(skipped.items[skipped.times <= now])], axis=1)
            yield _Moment(decayed / means, np.log1p(counts), sample_weights, next_likes)
