"""What a search is asked for."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .boosts import QueryBoosts
from .mask import Mask

Pairs = tuple[NDArray[np.intp], NDArray[np.intp]]
"""Two arrays of [pairs]: the row of a query, and an item."""


class Queries:
    """A batch of searches, in which score = projected query · item's codes + item's bias.

    Args:
        projected: [queries, dim], from `Vectors.project`.
        bias: [items]. Minus infinity rules an item out.
        masks: Each query's filter, if it has one.
        excluded: The items that each query must not return.
        depths: How many items each query wants.
        inverse_norms: [items], to rank by cosine. The queries must then have unit length.
        boosts: Further terms of the scores, which differ by query.
        min_depth: If given, a ranking may end anywhere after this many items.
    """

    def __init__(
        self,
        projected: NDArray[np.float32],
        bias: NDArray[np.float32],
        masks: Sequence[Mask | None],
        excluded: Sequence[NDArray[np.integer]],
        depths: Sequence[int],
        inverse_norms: NDArray[np.float32] | None = None,
        boosts: QueryBoosts | None = None,
        min_depth: int | None = None,
    ) -> None:
        self.projected, self.bias, self.masks = projected, bias, masks
        rows = np.arange(len(projected)).repeat([len(items) for items in excluded])
        self.excluded: Pairs = rows, np.concatenate(excluded, dtype=np.intp)
        self.depths, self.depth = np.array(depths), min_depth or max(depths)
        self.open_ended = min_depth is not None
        self.inverse_norms, self.boosts = inverse_norms, boosts

    def excluded_among(self, span: slice) -> Pairs:
        """The excluded pairs within a range of items, numbered from the start of the range."""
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
