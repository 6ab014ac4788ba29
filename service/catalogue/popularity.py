"""How popular each item is now: the training log's clicks, moved on by live ones."""

import copy

import numpy as np
from numpy.typing import NDArray

from ...common.popularity import decay, popularity
from ...store.bundle.manifest import Manifest

# However old a release is, its clicks weigh as much as this many live ones, so that the first
# few events after a long silence do not take over the popular list.
_MIN_TRAINED_WEIGHT = 1000.0


class Popularity:
    """Clicks decay with the time of later clicks, not the clock's, so silence changes nothing."""

    def __init__(self, trained_clicks: NDArray[np.float32], manifest: Manifest) -> None:
        self._serving = manifest.serving
        self._trained = trained_clicks
        self._trained_at = self._serving.trained_until or manifest.created.timestamp()
        self._live = np.zeros(0)
        self._now = self._trained_at

    def after(self, items: NDArray[np.int32], times: NDArray[np.float64]) -> "Popularity":
        """A copy that has seen more clicks."""
        # Earlier clicks are in the training log already.
        new = (items >= 0) & (times > self._serving.trained_until)
        if not new.any():
            return self
        now = max(self._now, float(times[new].max()))
        added = np.bincount(items[new], self._decay(now - times[new]), len(self._live))
        added[: len(self._live)] += self._live * self._decay(now - self._now)
        later = copy.copy(self)
        later._live, later._now = added, now
        return later

    def of(self, size: int) -> NDArray[np.float32]:
        """The popularity of a catalogue that has grown to `size` items."""
        least = min(_MIN_TRAINED_WEIGHT / float(self._trained.sum(dtype=np.float64)), 1.0)
        clicks = np.zeros(size)
        clicks[: len(self._trained)] = self._trained
        clicks *= max(float(self._decay(self._now - self._trained_at)), least)
        clicks[: len(self._live)] += self._live
        mean = clicks.sum() / len(self._trained)
        return popularity(clicks, mean, self._serving.popularity_floor).astype(np.float32)

    def _decay(self, age: float | NDArray[np.float64]) -> NDArray[np.float64]:
        return decay(age, self._serving.half_life)
