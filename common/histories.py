"""Users' histories, and the padded neighbourhoods that a head's inputs are built from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .entries import Entries

Array = Any
"""A NumPy array in serving. In training it may be a PyTorch tensor."""

# Padding to whole blocks fixes the order of each sum, so a score is the same in any batch.
_BLOCK = 16


class Sequences:
    """What some users clicked or rated, latest first. A row is one user at one moment.

    Args:
        starts: [rows]. Row `n` is the entries from `starts[n]` up to `stops[n]`.
        stops: [rows]. Rows may overlap.
        entries: Those that are `standing`.
        carts: [rows], how many of a row's first entries are a basket that is still being filled.
    """

    def __init__(
        self,
        starts: NDArray[np.int64],
        stops: NDArray[np.int64],
        entries: Entries,
        carts: NDArray[np.int64] | None = None,
    ) -> None:
        self.starts, self.stops, self.entries = starts, stops, entries
        self.carts = np.zeros(len(starts), np.int64) if carts is None else carts
        self._likes = entries.liked.nonzero()[0]
        self._like_starts = self._likes.searchsorted(starts)
        self.degrees = self._likes.searchsorted(stops) - self._like_starts
        """[rows], how many likes each has."""

    def likes(
        self, rows: NDArray[np.integer], cap: int, *, with_cart: bool = True
    ) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Each row's latest `cap` likes, end to end: an index into `rows`, and the entry."""
        skipped = 0 if with_cart else self.carts[rows]
        lengths = np.minimum(self.degrees[rows] - skipped, cap)
        owners, likes = spans(self._like_starts[rows] + skipped, lengths)
        return owners, self._likes[likes]

    def ages(self, rows: NDArray[np.integer], entries: NDArray[np.intp]) -> NDArray[np.float32]:
        """The seconds from each entry to the latest in its row. The arguments broadcast.

        When a cart is served its time is unknown, so it has no age and sets none.
        """
        times, latest = self.entries.times, self._latest_before_cart[rows]
        ages = np.subtract(times[latest], times[entries], dtype=np.float64)
        return np.maximum(ages, 0).astype(np.float32)

    def places(self, rows: NDArray[np.integer], entries: NDArray[np.intp]) -> NDArray[np.int64]:
        """0 for the cart, 1 for the latest event or basket, 2 for the one before, and so on."""
        latest = self._likes[self._like_starts[rows]]
        return self._steps[entries] - (self._steps[latest] - (self.carts[rows] == 0))

    @cached_property
    def _latest_before_cart(self) -> NDArray[np.int64]:
        return np.minimum(self.starts + self.carts, self.stops - 1)

    @cached_property
    def _steps(self) -> NDArray[np.int64]:
        return self.entries.steps()


class Histories(Sequences, ABC):
    """Sequences with a model's tables, and with its rules for which entries are neighbours.

    Args:
        starts: [rows + 1]. Each row stops where the next one starts.
        max_neighbours: How many of a row's latest entries the model takes.
        uses_dislikes: Whether items with a low rating count as neighbours.
    """

    def __init__(
        self,
        starts: NDArray[np.int64],
        entries: Entries,
        carts: NDArray[np.int64] | None = None,
        *,
        max_neighbours: int,
        uses_dislikes: bool,
    ) -> None:
        super().__init__(starts[:-1], starts[1:], entries, carts)
        self.uses_dislikes = uses_dislikes
        # An edge is an entry that the model takes as a neighbour.
        self._edges, self._edge_starts, counts = self._likes, self._like_starts, self.degrees
        if uses_dislikes:
            self._edges, self._edge_starts = np.arange(len(entries.items)), starts
            counts = np.diff(starts)
        self._widths = np.minimum(counts, max_neighbours)

    @abstractmethod
    def history_vectors(self, items: NDArray[np.int32]) -> Array:
        """[users, slots, width] for `items` of [users, slots]."""

    @abstractmethod
    def user_embeddings(self, rows: NDArray[np.integer]) -> Array:
        """[rows, width], with zeros for a user who came after training."""

    def groups(self, rows: NDArray[np.integer], slots: int) -> Iterator[NDArray[np.intp]]:
        """Split the indices of `rows` by history length, into groups of about `slots` slots."""
        order = np.argsort(-self._widths[rows]) if len(rows) > _BLOCK else np.arange(len(rows))
        while len(order):
            size = max(slots // max(int(self._widths[rows[order[0]]]), _BLOCK), _BLOCK)
            yield order[:size]
            order = order[size:]

    def neighbourhoods(self, rows: NDArray[np.integer]) -> "UserNeighbourhoods":
        """Pad the latest neighbours of some rows to one width. Each row must have a like."""
        widths = self._widths[rows]
        slots = np.arange(-(-max(widths.tolist()) // _BLOCK) * _BLOCK)
        mask = slots < widths[:, None]
        entries = self._edges[self._edge_starts[rows][:, None] + slots * mask]
        return UserNeighbourhoods(self, rows, entries, self.entries.items[entries], mask)


class UserNeighbourhoods(NamedTuple):
    """`entries`, `items` and `mask` are [users, slots]. Padding repeats a row's first entry."""

    histories: Histories
    rows: NDArray[np.integer]
    entries: NDArray[np.intp]
    items: NDArray[np.int32]
    mask: NDArray[np.bool_]


def spans(
    starts: NDArray[np.int64], lengths: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Every place in some ranges, end to end: the number of its range, and the place."""
    owners = np.arange(len(starts)).repeat(lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - lengths.cumsum()).repeat(lengths)
