"""Finds items' positions from the marks of their ids, for a whole batch at once.

A dict of a million ids would take far more memory in each worker, and miss the cache on each id.
"""

import copy
from typing import Self

import numpy as np
from numpy.typing import NDArray


class IdIndex:
    def __init__(self, trained: NDArray[np.uint64]) -> None:
        self._trained = trained
        self._by_mark = trained.argsort().astype(np.int32)
        self._sorted = trained[self._by_mark]
        # A mark's first bits name a slot, and most trained items have a slot to themselves.
        bits = (3 * len(trained)).bit_length()
        self._shift = np.uint64(64 - bits)
        self._guesses = np.zeros(1 << bits, np.int32)
        self._guesses[self._sorted >> self._shift] = self._by_mark

    def grown(self, marks: NDArray[np.uint64]) -> Self:
        """A copy in which these have the next positions."""
        grown, order = copy.copy(self), marks.argsort()
        places = self._sorted.searchsorted(marks[order])
        grown._sorted = np.insert(self._sorted, places, marks[order])
        grown._by_mark = np.insert(self._by_mark, places, len(self._sorted) + order)
        return grown

    def positions(self, marks: NDArray[np.uint64]) -> NDArray[np.int32]:
        """-1 for an unknown mark."""
        positions = self._guesses.take((marks >> self._shift).view(np.int64))
        if len(missed := (self._trained.take(positions) != marks).nonzero()[0]):
            places = self._sorted[:-1].searchsorted(marks[missed])
            found = self._sorted[places] == marks[missed]
            positions[missed] = np.where(found, self._by_mark[places], -1)
        return positions
