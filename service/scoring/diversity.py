"""Reorders a ranking for variety, within tiers that do not depend on the page requested."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ...common.head_inputs import RERANK_DEPTH
from ..catalogue.vectors import Vectors
from ..search.top_k import Ranking


def diverse_places(
    vectors: Vectors,
    ranking: Ranking,
    diversity: float,
    offset: int = 0,
    admit: Callable[[int], bool] = lambda _: True,
) -> Iterator[int]:
    """Places in the ranking, from `offset` on in their new order.

    An item that `admit` refuses is passed over, and does not count against those like it.
    """
    items, logits = ranking
    for start in range(offset // RERANK_DEPTH * RERANK_DEPTH, len(items), RERANK_DEPTH):
        tier = slice(start, start + RERANK_DEPTH)
        picks = _picks(vectors, items[tier], logits[tier], diversity, admit)
        yield from (start + pick for pick in itertools.islice(picks, max(offset - start, 0), None))


def _picks(
    vectors: Vectors,
    items: NDArray[np.integer],
    logits: NDArray[np.float64],
    diversity: float,
    admit: Callable[[int], bool],
) -> Iterator[int]:
    """Maximal marginal relevance: each pick trades score against similarity to earlier picks."""
    rotated = vectors.rotated(items)
    units = rotated / np.maximum(np.linalg.norm(rotated, axis=1, keepdims=True), 1e-12)
    relevance = (1 - diversity) * ((logits - logits.min()) / max(np.ptp(logits), 1e-12))
    similarity, gain = np.zeros(len(logits)), relevance
    for _ in items:
        pick = int(gain.argmax())
        relevance[pick] = gain[pick] = -np.inf
        if admit(int(items[pick])):
            yield pick
            similarity = np.maximum(similarity, units @ units[pick])
            gain = relevance - diversity * similarity
