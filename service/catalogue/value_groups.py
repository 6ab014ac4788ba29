"""The items that share each value of an attribute, for counting them.

A value is known here by its key, the hash of its canonical form, so that all spellings are one.
Items with the same keys share a label. A list with a cap looks at many items but few labels.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_MAX_REMEMBERED = 1 << 15


class KeyTable:
    """Pairs of an item and a key, as two arrays of [pairs] that are sorted by item."""

    def __init__(self, items: NDArray[np.int32], keys: NDArray[np.uint64]) -> None:
        self._items, self._keys = items, keys
        sums = np.zeros(items.max(initial=0) + 2, np.uint64)
        np.add.at(sums, items, keys)
        _, firsts, groups = np.unique(sums, return_index=True, return_inverse=True)
        self.labels = firsts.astype(np.int32)[groups]
        """The first item with the same keys as each. The last stands for all the later items."""

    def keys_of(self, item: int) -> list[int]:
        start, end = self._items.searchsorted(np.array([item, item + 1], np.int32)).tolist()
        return self._keys[start:end].tolist()

    def items_with(self, key: int) -> NDArray[np.int32]:
        keys, items = self._by_key
        wanted = np.uint64(key)
        return items[keys.searchsorted(wanted) : keys.searchsorted(wanted, "right")]

    @cached_property
    def _by_key(self) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
        order = self._keys.argsort()
        return self._keys[order], self._items[order]


class ValueGroups(dict[int, tuple[int, ...]]):
    """Maps each label to its distinct keys, and fills as it is read.

    `recent` has the keys of the items that changed after `settled` was made. Each of those has a
    negative label of its own.
    """

    def __init__(self, settled: KeyTable, recent: Mapping[int, list[int]]) -> None:
        self._settled, self._recent, self._labels = settled, recent, settled.labels
        if recent:
            extra = max(max(recent) + 2 - len(self._labels), 0)
            self._labels = np.pad(self._labels, (0, extra), "edge")
            self._labels[list(recent)] = [~item for item in recent]

    def __missing__(self, label: int) -> tuple[int, ...]:
        if len(self) >= _MAX_REMEMBERED:
            self.clear()
        keys = self._recent[~label] if label < 0 else self._settled.keys_of(label)
        self[label] = distinct = tuple(set(keys))
        return distinct

    def labels(self, items: NDArray[np.integer]) -> list[int]:
        return self._labels.take(items, mode="clip").tolist()

    def having(self, keys: set[int], size: int) -> NDArray[np.bool_]:
        """[size]: whether each item has any of the keys."""
        found = np.zeros(size, bool)
        for key in keys:
            found[self._settled.items_with(key)] = True
        found[list(self._recent)] = [not keys.isdisjoint(own) for own in self._recent.values()]
        return found
