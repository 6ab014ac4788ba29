"""Finds items' positions from the hashes of their ids, for a whole batch at once.

A dict of a million ids would take far more memory in each worker, and miss the CPU cache each time.
"""

import copy
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...common.ids import other_spelling
from ...store.formats import id_hashes


class IdIndex:
    def __init__(self, trained: NDArray[np.uint64]) -> None:
        self._trained = trained
        self.added = np.empty(0, np.uint64)
        """The hashes of the items that follow the trained ones, in order."""
        self._by_hash = trained.argsort().astype(np.int32)
        self._sorted = trained[self._by_hash]
        # A hash's first bits name a slot, and most trained items have a slot to themselves.
        bits = (3 * len(trained)).bit_length()
        self._shift = np.uint64(64 - bits)
        self._guesses = np.zeros(1 << bits, np.int32)
        self._guesses[self._sorted >> self._shift] = self._by_hash

    def grown(self, hashes: NDArray[np.uint64]) -> Self:
        """A copy in which these new hashes take the next positions."""
        grown = self._with(hashes, len(self._trained) + len(self.added) + np.arange(len(hashes)))
        grown.added = np.concatenate([self.added, hashes])
        return grown

    def with_floats(self, ids: Sequence[str]) -> Self:
        """A copy in which 17850.0 finds the item 17850. `ids` are those of the trained items."""
        others = {at: other for at, name in enumerate(ids) if (other := other_spelling(name))}
        return self._with(id_hashes(others.values()), np.array(list(others), np.intp))

    def _with(self, hashes: NDArray[np.uint64], positions: NDArray[np.integer]) -> Self:
        more, order = copy.copy(self), hashes.argsort()
        places = self._sorted.searchsorted(hashes[order])
        more._sorted = np.insert(self._sorted, places, hashes[order])
        more._by_hash = np.insert(self._by_hash, places, positions[order])
        return more

    def hashes(self, positions: NDArray[np.integer]) -> NDArray[np.uint64]:
        hashes = self._trained.take(positions, mode="clip")
        if len(added := (positions >= len(self._trained)).nonzero()[0]):
            hashes[added] = self.added[positions[added] - len(self._trained)]
        return hashes

    def positions(self, hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
        """The position of each hash, or -1 if it is unknown."""
        positions = self._guesses.take((hashes >> self._shift).view(np.int64))
        if len(missed := (self._trained.take(positions) != hashes).nonzero()[0]):
            places = self._sorted[:-1].searchsorted(hashes[missed])
            found = self._sorted[places] == hashes[missed]
            positions[missed] = np.where(found, self._by_hash[places], -1)
        return positions
