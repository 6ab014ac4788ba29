"""The second stage, for models whose score is not one inner product."""

import numpy as np
from numpy.typing import NDArray

from ...common.histories import Histories
from ..release.loaded import LoadedRelease

_PAIRS_PER_READ = 2048
_PAIRS_PER_RUN = 128


def rerank(
    loaded: LoadedRelease, histories: Histories, rows: NDArray[np.intp], items: NDArray[np.integer]
) -> NDArray[np.float64]:
    """The second stage's logit for each pair of a row and an item. All three are [pairs]."""
    logits = np.empty(len(rows))
    for first in range(0, len(rows), _PAIRS_PER_READ):
        read = np.arange(first, min(first + _PAIRS_PER_READ, len(rows)))
        candidates = loaded.item_neighbourhoods(items[read])
        for start in range(0, len(read), _PAIRS_PER_RUN):
            run = slice(start, start + _PAIRS_PER_RUN)
            users = histories.neighbourhoods(rows[read[run]])
            logits[read[run]] = loaded.run_reranker(users, candidates[run])["logit"]
    return logits
