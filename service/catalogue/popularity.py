"""How popular each item is now: the likes in the training log, moved on by the live counts.

It depends on the release and the store's counts alone, and never on a clock. So every replica
computes the same numbers, and silence changes nothing.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.popularity import decay, popularity, traffic_ages
from ...store.bundle.manifest import Manifest
from .id_index import IdIndex

# However much time passes, the training log weighs at least as much as this many live likes.
_MIN_TRAINED_WEIGHT = 1000.0


class Popularity:
    """The popularity of a release's items, and of any items that are added to it.

    Args:
        clicks: [trained items], the log's likes, decayed to the end of the log.
        manifest: The release's manifest.
        ids: Finds the trained items.
        counts: An array of COUNT_ROW.
    """

    def __init__(
        self, clicks: NDArray[np.float32], manifest: Manifest, ids: IdIndex, counts: NDArray[Any]
    ) -> None:
        # Earlier changes are in the training log already.
        counts = counts[counts["changed"] > manifest.cutoff]
        total = float(clicks.sum(dtype=np.float64))
        log_weight, weights = _weights(total, manifest, counts)
        items = ids.positions(counts["hash"])
        known = (items >= 0) & (items < len(clicks))
        live = np.bincount(items[known], weights[known], len(clicks))
        trained = (clicks.astype(np.float64) * log_weight + live).clip(min=0)
        self._other_hashes, others = np.unique(counts["hash"][~known], return_inverse=True)
        other = np.bincount(others, weights[~known]).clip(min=0)
        self._other_likes = np.bincount(others, counts["likes"][~known]).clip(min=0)

        by_time = counts[counts["time"].argsort(kind="stable")]
        self._times, self._cutoff = by_time["time"], manifest.cutoff
        self._later_likes = np.append(by_time["likes"][::-1].cumsum()[::-1], 0)
        self._likes_per_second = total * math.log(2) / manifest.serving.half_life

        mean = max(float(trained.sum() + other.sum()), 1e-9) / len(clicks)
        floor = manifest.serving.popularity_floor
        self.trained = popularity(trained, mean, floor).astype(np.float32)
        self._other, self._unclicked = popularity(other, mean, floor), popularity(0, mean, floor)

    def of_added(self, hashes: NDArray[np.uint64]) -> NDArray[np.float32]:
        """The popularity of items that training did not know, from the hashes of their ids."""
        return np.append(self._other, self._unclicked)[self._places(hashes)].astype(np.float32)

    def likes_of_added(self, hashes: NDArray[np.uint64]) -> NDArray[np.float64]:
        return np.append(self._other_likes, 0)[self._places(hashes)]

    def likes_since(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Those of all items. Up to the end of the training log, it is an estimate."""
        in_log = (self._cutoff - times).clip(min=0) * self._likes_per_second
        return in_log + self._later_likes[self._times.searchsorted(times)]

    def _places(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        places = self._other_hashes.searchsorted(hashes)
        return np.where(np.append(self._other_hashes, np.uint64(0))[places] == hashes, places, -1)


def _weights(
    trained_total: float, manifest: Manifest, counts: NDArray[Any]
) -> tuple[float, NDArray[np.float64]]:
    """The factor by which the training log has decayed, and each row's decayed likes."""
    half_life, cutoff = manifest.serving.half_life, manifest.cutoff
    log_end = cutoff or manifest.created.timestamp()
    # At a steady rate, the decayed likes add up to the rate times their mean lifetime.
    seconds_per_like = half_life / math.log(2) / trained_total

    # The end of the log is one more moment, whose age is that of the log.
    times, moments = np.unique(np.append(counts["time"], log_end), return_inverse=True)
    moments, end = moments[:-1], moments[-1]
    likes = (np.bincount(moments, counts["likes"], len(times)) * (times > cutoff)).clip(min=0)
    decayed = decay(traffic_ages(times, likes.sum() - likes.cumsum(), seconds_per_like), half_life)
    log_weight = max(float(decayed[end]), min(_MIN_TRAINED_WEIGHT / trained_total, 1))
    # Where the half-life is short, even the log's best items have few decayed likes to beat.
    live = decayed * min(likes.sum() / manifest.serving.min_live_likes, 1)
    # A row from before the cutoff withdraws a like that is in the training log.
    in_log = log_weight * decay((cutoff - times).clip(min=0), half_life)
    return log_weight, np.where(times > cutoff, live, in_log)[moments] * counts["likes"]
