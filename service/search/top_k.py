"""Top-k over scored pairs of a query and an item, for a whole batch in flat arrays."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ranking = tuple[NDArray[Any], NDArray[Any]]
"""Items and their scores, best first. A tie goes to the earlier item."""

_FEW = 256


class ScoredPairs(NamedTuple):
    """Three arrays of [pairs]. Pairs with the same row and score are ordered by item."""

    rows: NDArray[np.intp]
    items: NDArray[np.intp]
    scores: NDArray[Any]

    @staticmethod
    def joined(parts: Sequence["ScoredPairs"]) -> "ScoredPairs":
        """Each part's items must come after those of the parts before it."""
        return (
            ScoredPairs(*map(np.concatenate, zip(*parts, strict=True))) if parts[1:] else parts[0]
        )

    def best(self, depths: NDArray[np.intp]) -> "ScoredPairs":
        """Keep each row's best `depths` [rows] pairs, ordered by row and then by score."""
        counts = np.bincount(self.rows, minlength=len(depths))
        ends = (counts.cumsum() - counts + depths).repeat(counts)
        return self.take(self._order(len(depths))[np.arange(len(ends)) < ends])

    def take(self, kept: NDArray[Any]) -> "ScoredPairs":
        return ScoredPairs(self.rows[kept], self.items[kept], self.scores[kept])

    def rankings(self, count: int) -> list[Ranking]:
        """Split what `best` gave into its rows."""
        starts = self.rows.searchsorted(np.arange(count + 1)).tolist()
        return [(self.items[a:b], self.scores[a:b]) for a, b in itertools.pairwise(starts)]

    def _order(self, count: int) -> NDArray[np.intp]:
        size = len(self.rows)
        if size < _FEW or size * count >= 1 << 30:
            return np.lexsort((-self.scores, self.rows))
        # One integer key of row, score and place sorts ten times as fast as three separate keys.
        ordinals = np.abs(self.scores).view(np.int32) * np.sign(self.scores).astype(np.int32)
        keys = ((self.rows << 32) - ordinals) * size + np.arange(size)
        keys.sort()
        return keys % size
