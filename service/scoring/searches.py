"""One user's search for items, as it passes from one way of finding them to the next."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.context import Context
from ..release.loaded import LoadedRelease
from ..search.boosts import Boost
from ..search.mask import Mask
from ..search.top_k import Ranking

NOTHING: Ranking = (np.empty(0, np.intp), np.empty(0))


@dataclass(slots=True)
class Search:
    row: int
    depth: int
    """How many places are still open."""
    filters: tuple[str, ...]
    excluded: NDArray[Any]
    context: Context | None = None
    candidates: NDArray[np.int32] | None = None
    """If given, these are ranked in place of the catalogue."""
    boost: Boost | None = None
    optional: int = 0
    """How many of the places are not worth any extra work."""
    mask: Mask | None = None
    """Narrower than the filters, and in their place. Neither a GPU nor an index is used then."""
    ranking: Ranking = NOTHING
    """The items found so far, and their logits with any boost."""

    def allowed(self, loaded: LoadedRelease) -> Mask:
        return self.mask or loaded.eligible(self.filters)

    def extend(self, more: Ranking) -> None:
        (items, logits), self.depth = self.ranking, self.depth - len(more[0])
        if len(items):
            more = np.concatenate([items, more[0]]), np.concatenate([logits, more[1]])
        self.ranking = more
        if self.depth > self.optional:
            self.excluded = np.union1d(self.excluded, more[0])
