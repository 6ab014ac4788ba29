"""Boosts: terms that are added to some items' scores while they are ranked, and only then."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

# A calibration with no slope would make a boost infinite in raw scores.
_MIN_SCALE = 1e-6


class Boost:
    """`logits` [items] holds the log of the factor on each item's odds."""

    def __init__(self, logits: NDArray[np.float32]) -> None:
        self.logits, self.nbytes = logits, logits.nbytes
        self.lowest, self.highest = float(logits.min()), float(logits.max())


class QueryBoosts:
    """The boost of each query of a batch, in the units of its raw scores.

    Args:
        boosts: One for each query, or None where it has none.
        scales: [queries], the logits in a unit of raw score.
    """

    def __init__(self, boosts: Sequence[Boost | None], scales: NDArray[np.float64]) -> None:
        self._boosts = boosts
        self._weights = (1 / np.maximum(scales, _MIN_SCALE)).astype(np.float32)
        numbers = {boost: number for number, boost in enumerate(dict.fromkeys(boosts))}
        self._distinct, self._numbers = list(numbers), np.array([numbers[b] for b in boosts])
        ends = np.array([(b.lowest, b.highest) if b else (0, 0) for b in numbers], np.float32)
        ends = ends[self._numbers] * self._weights[:, None]
        self.ceilings: NDArray[np.float32] = ends[:, 1]
        """[queries]: the most that any item gains."""
        self.rounding: NDArray[np.float32] = np.abs(ends).max(axis=1) * 2.0**-21
        """[queries]: how much precision a sum can lose by having a boost in it."""

    def of(self, rows: NDArray[np.intp], items: NDArray[np.integer]) -> NDArray[np.float32]:
        """The term for each pair of a query's row and an item."""
        logits, numbers = np.zeros(len(rows), np.float32), self._numbers[rows]
        for number, boost in enumerate(self._distinct):
            if boost:
                pairs = (numbers == number).nonzero()[0]
                logits[pairs] = boost.logits[items[pairs]]
        return logits * self._weights[rows]

    def add_to(self, scores: NDArray[np.float32], span: slice) -> None:
        """Boost `scores` [queries, items], which are those of a range of items."""
        for row, boost, weight in zip(scores, self._boosts, self._weights, strict=True):
            if boost:
                row += boost.logits[span] * weight
