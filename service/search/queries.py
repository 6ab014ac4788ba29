"""What a search is asked for."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .mask import Mask

Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]
"""Queries' rows, and an item for each."""


class Queries:
    """score = coded query · item's codes + item's bias."""

    def __init__(
        self,
        coded: NDArray[np.float32],
        bias: NDArray[np.float32],
        masks: Sequence[Mask | None],
        excluded: Sequence[NDArray[np.integer]],
        depths: Sequence[int],
        inverse_norms: NDArray[np.float32] | None = None,
    ) -> None:
        self.coded = coded
        self.bias = bias
        """Of every item. Minus infinity rules one out."""
        self.masks = masks
        """Each query's filter, if it has one."""
        rows = np.arange(len(coded)).repeat([len(items) for items in excluded])
        self.excluded: Pairs = rows, np.concatenate(excluded, dtype=np.intp)
        self.depths = np.array(depths)
        """How many items each query wants."""
        self.depth = max(depths)
        self.inverse_norms = inverse_norms
        """The items', to rank by cosines. Queries then have unit length, and no finite bias."""

    def excluded_among(self, span: slice) -> Pairs:
        """Those of a run of items, which are numbered from its start."""
        if span.stop - span.start == len(self.bias):
            return self.excluded
        rows, items = self._excluded_by_item
        inside = slice(*items.searchsorted([span.start, span.stop]))
        return rows[inside], items[inside] - span.start

    @functools.cached_property
    def _excluded_by_item(self) -> Pairs:
        rows, items = self.excluded
        order = items.argsort()
        return rows[order], items[order]
