"""Scores each user's own items, in a release whose log says that items come back."""

import numpy as np
from numpy.typing import NDArray

from ...common.own_items import RepeatTerms, own_items
from ..release.loaded import LoadedRelease
from .histories import StoredHistories


class Repeats:
    """The own items of every row of some histories. `raw` and `terms` follow `own`."""

    def __init__(
        self, loaded: LoadedRelease, histories: StoredHistories, projected: NDArray[np.float32]
    ) -> None:
        rows = np.arange(len(projected))
        self.own = own = own_items(histories, rows, len(loaded.manifest.serving.event_types))
        self.terms: RepeatTerms = loaded.run_repeat_head(own)
        tastes = loaded.catalogue.vectors.products(own.items, projected, own.owners)
        self.raw: NDArray[np.float32] = self.terms.score(tastes) + loaded.bias[1, own.items]
        self.starts = own.owners.searchsorted(np.arange(len(rows) + 1))
        """[rows + 1], where each row's pairs begin."""
