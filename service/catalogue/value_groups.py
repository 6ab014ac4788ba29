"""The items that share each value of an attribute, for counting them.

A value is known here by its key, the hash of its canonical form, so that all spellings are one.
"""

from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


class KeyTable:
    """Pairs of an item and a key, as two arrays of [pairs] that are sorted by item."""

    def __init__(self, items: NDArray[np.int32], keys: NDArray[np.uint64]) -> None:
        self._items, self._keys = items, keys
        starts = np.concatenate([[0], np.bincount(items).cumsum()]).astype(np.int32)
        # Python reads single entries of a memory view several times as fast as those of an array.
        self.starts, self.keys = starts.data, keys.data

    def items_with(self, key: int) -> NDArray[np.int32]:
        keys, items = self._by_key
        wanted = np.uint64(key)
        return items[keys.searchsorted(wanted) : keys.searchsorted(wanted, "right")]

    @cached_property
    def _by_key(self) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
        order = self._keys.argsort()
        return self._keys[order], self._items[order]


class ValueGroups:
    """A table of keys, and the keys of the few items that have changed since it was made."""

    def __init__(self, settled: KeyTable, recent: Mapping[int, list[int]]) -> None:
        self._settled, self._recent = settled, recent
        self._starts, self._keys, self._size = settled.starts, settled.keys, len(settled.starts) - 1

    def keys_of(self, item: int) -> Collection[int]:
        """A key comes twice if the item has two spellings of it."""
        if item in self._recent:
            return self._recent[item]
        return self._keys[self._starts[item] : self._starts[item + 1]] if item < self._size else ()

    def having(self, keys: set[int], size: int) -> NDArray[np.bool_]:
        """[size]: whether each item has any of the keys."""
        found = np.zeros(size, bool)
        for key in keys:
            found[self._settled.items_with(key)] = True
        found[list(self._recent)] = [not keys.isdisjoint(own) for own in self._recent.values()]
        return found
