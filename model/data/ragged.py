"""Ragged lists of integers, such as each node's neighbours."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Ragged:
    """A CSR matrix whose rows keep their order. `values` has one entry for each member."""

    starts: NDArray[np.int64]
    members: NDArray[np.int32]
    values: NDArray[Any]

    @classmethod
    def group(
        cls,
        owners: NDArray[np.integer],
        members: NDArray[np.integer],
        values: NDArray[Any],
        size: int,
    ) -> Self:
        """`size` lists, each with its members in the order given."""
        order = np.argsort(owners, kind="stable")
        starts = _starts(np.bincount(owners, minlength=size))
        return cls(starts, members[order].astype(np.int32), values[order])

    @classmethod
    def of_pairs(cls, owners: NDArray[np.integer], members: NDArray[np.integer], size: int) -> Self:
        """`size` lists of distinct members, in order."""
        keys = np.sort(pair_keys(owners, members))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        members = (keys & 0xFFFFFFFF).astype(np.int32)
        return cls(_starts(np.bincount(keys >> 32, minlength=size)), members, members)

    @classmethod
    def self_loops(cls, size: int) -> Self:
        """`size` lists in which each node is its only neighbour, with a weight of 1."""
        return cls(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self.starts)

    def owners(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self), dtype=np.int32), self.lengths)

    def take(self, rows: NDArray[np.integer], cap: int | None = None) -> "Ragged":
        """Some of the lists, each cut to its first `cap` members."""
        lengths = self.lengths[rows] if cap is None else self.lengths[rows].clip(max=cap)
        starts = _starts(lengths)
        places = np.arange(starts[-1]) + np.repeat(self.starts[rows] - starts[:-1], lengths)
        return Ragged(starts, self.members[places], self.values[places])

    def where(self, kept: NDArray[np.bool_]) -> "Ragged":
        return Ragged(_starts(kept)[self.starts], self.members[kept], self.values[kept])

    def padded(
        self, rows: NDArray[np.integer], cap: int
    ) -> tuple[NDArray[np.int32], NDArray[Any], NDArray[np.bool_]]:
        """Pad some lists to [rows, slots]. Returns their members, values and a mask."""
        taken = self.take(rows, cap)
        mask = np.arange(taken.lengths.max(initial=1)) < taken.lengths[:, None]
        members = np.zeros(mask.shape, np.int32)
        values = np.zeros(mask.shape, self.values.dtype)
        members[mask], values[mask] = taken.members, taken.values
        return members, values, mask

    def sample(
        self, rows: NDArray[np.integer], count: int, rng: np.random.Generator
    ) -> NDArray[np.int32]:
        """`count` members of each list, drawn with replacement. No list may be empty."""
        draws = rng.integers(self.lengths[rows, None], size=(len(rows), count))
        return self.members[self.starts[rows, None] + draws]

    def contains(
        self, rows: NDArray[np.integer], members: NDArray[np.integer]
    ) -> NDArray[np.bool_]:
        keys = pair_keys(rows, members)
        return self._sorted_keys[np.searchsorted(self._sorted_keys[:-1], keys)] == keys

    @cached_property
    def _sorted_keys(self) -> NDArray[np.int64]:
        return np.append(np.sort(pair_keys(self.owners(), self.members)), -1)


def pair_keys(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.int64]:
    """One integer for each pair, that sorts as the pair does."""
    return (first.astype(np.int64) << 32) | second.astype(np.int64)


def _starts(lengths: NDArray[Any]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)
