"""The most popular items that pass one filter, kept up to date as the catalogue changes."""

import numpy as np
from numpy.typing import NDArray

from ..search.mask import Mask

_MAX_ITEMS = 2048


class PopularItems:
    """It serves every version of a catalogue, for as long as popularity stays the same."""

    def __init__(self, size: int) -> None:
        self.nbytes = size // 8 + 8 * _MAX_ITEMS
        # These are replaced together, since two threads may ask at once: the latest mask, the
        # best of the items that it allows, and whether those are all of them.
        self._last: tuple[Mask, NDArray[np.intp], bool] | None = None

    def among(self, allowed: Mask, popularity: NDArray[np.float32]) -> NDArray[np.intp]:
        """The start of the ranking of the allowed items. `popularity` is [items]."""
        if (state := self._last) and state[0] is allowed:
            return state[1]
        best, whole = self._updated(allowed, popularity)
        if not whole and len(best) < _MAX_ITEMS // 2:
            best = highest(popularity + allowed.bias(0, len(popularity)), _MAX_ITEMS)
            whole = len(best) < _MAX_ITEMS
        self._last = allowed, best, whole
        return best

    def _updated(
        self, allowed: Mask, popularity: NDArray[np.float32]
    ) -> tuple[NDArray[np.intp], bool]:
        state = self._last
        if state is None or state[1].max(initial=0) >= len(popularity):
            return np.empty(0, np.intp), False
        earlier, best, whole = state
        gained = allowed.gains_over(earlier)
        if not whole:
            # An item that ranks after the last one may have unlisted items ahead of it.
            last, cut, values = best[-1], popularity[best[-1]], popularity[gained]
            gained = gained[(values > cut) | ((values == cut) & (gained < last))]
        best = best[allowed.allows(best)]
        if len(gained):
            best = np.concatenate([best, gained])
            best = best[np.lexsort((best, -popularity[best]))]
        return best[:_MAX_ITEMS], whole and len(best) <= _MAX_ITEMS


def highest(values: NDArray[np.floating], count: int) -> NDArray[np.intp]:
    """The indices of the highest finite values, best first. A tie goes to the earlier index."""
    cut = np.partition(values, -count)[-count] if count < len(values) else -np.inf
    above = np.flatnonzero(values > cut)
    tied = np.flatnonzero(values == cut)[: count - len(above) if cut > -np.inf else 0]
    return np.concatenate([above[np.argsort(-values[above], kind="stable")], tied])
