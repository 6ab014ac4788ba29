"""Each item's impressions and clicks: those of the training log, and the live ones since.

As with popularity, they depend on the release and the store alone, and never on a clock.
"""

import copy
import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...common.impressions import CLICKS_COUNT_FOR, HALF_LIVES, ITEM_COUNTS, Counts, item_counts
from ...common.popularity import decay
from ...store.bundle.manifest import Manifest
from ...store.formats import id_hashes
from ...store.live.counts import IMPRESSION_ROW, CountTable

_MAX_SILENCE = 3600.0
_DRIFT_HALF_LIFE, _DRIFT_PRIOR_CLICKS, _MAX_DRIFT = 86_400.0, 250.0, 1.5
_PROMISING = 50
# An item's promise is its click rate at this half-life, as if it began with so many skips.
_PROMISE_HALF_LIFE, _PROMISE_SKIPS = 2, 20


class _Table(NamedTuple):
    """The fields of some ITEM_COUNTS, decayed to `time`. A blank row at the end stands for none.

    Replicas add the same rows in different batches. Double precision keeps their rounding errors
    far below the single precision that the ranker reads, so they give the same scores.
    """

    hashes: NDArray[np.uint64]
    firsts: NDArray[np.float64]
    sums: NDArray[np.float64]
    total: NDArray[np.float64]
    time: float

    @classmethod
    def of(cls, counts: NDArray[Any], time: float) -> "_Table":
        sums = np.concatenate([counts["sums"], np.zeros((1, *counts["sums"].shape[1:]))])
        firsts, total = np.append(counts["first"], np.inf), sums.sum(axis=0)
        return cls(np.append(counts["hash"], np.uint64(0)), firsts, sums, total, time)

    def places(self, hashes: NDArray[np.uint64]) -> NDArray[np.intp]:
        places = self.hashes[:-1].searchsorted(hashes)
        return np.where(self.hashes[places] == hashes, places, -1)

    def decay(self, now: float) -> NDArray[np.float64]:
        return np.exp2(min(self.time - now, 0) / HALF_LIVES)

    def plus(self, added: NDArray[Any], now: float) -> "_Table":
        """With more ITEM_COUNTS, which are decayed to `now`."""
        new = added["hash"][self.places(added["hash"]) < 0]
        at = self.hashes[:-1].searchsorted(new)
        table = self._replace(
            hashes=np.insert(self.hashes, at, new),
            firsts=np.insert(self.firsts, at, np.inf),
            sums=np.insert(self.sums * self.decay(now), at, 0, axis=0),
            total=self.total * self.decay(now) + added["sums"].sum(axis=0),
            time=now,
        )
        places = table.places(added["hash"])
        table.sums[places] += added["sums"]
        table.firsts[places] = np.minimum(table.firsts[places], added["first"])
        return table


class ItemImpressions:
    """It is immutable. `trained` holds the ITEM_COUNTS of the training log."""

    def __init__(self, trained: NDArray[Any], manifest: Manifest, release: str) -> None:
        assert manifest.ranker
        self.cutoff, self._release = manifest.cutoff, id_hashes([release])[0]
        self._trained = _Table.of(trained, manifest.ranker.counted_until)
        self._empty()

    def _empty(self) -> None:
        self.now, self.last_skip = self._trained.time, -math.inf
        self.silence = 0.0
        """What to add to a time in the training log. An old log would else count for nothing."""
        self.table = CountTable(np.empty(0, IMPRESSION_ROW))
        """Where it has read the log to. The rows are only the clicks that do not count yet."""
        self._live = _Table.of(np.empty(0, ITEM_COUNTS), self.now)
        self._first_live, self._clicks = math.inf, np.zeros(2)

    def advanced(self, added: CountTable, *, from_start: bool = False) -> Self:
        """A copy with the rows that follow `table`, or with all the rows of the log."""
        later = copy.copy(self)
        vars(later).pop("promising", None)
        if from_start:
            later._empty()
        rows = np.concatenate([later.table.rows, added.rows[added.rows["time"] > self.cutoff]])
        later.last_skip = float(rows["time"][rows["skips"] > 0].max(initial=later.last_skip))
        counted = rows["time"] <= later.last_skip + CLICKS_COUNT_FOR
        later.table, rows = (
            CountTable(rows[~counted], added.position, added.snapshot),
            rows[counted],
        )
        if len(rows):
            times = rows["time"] * bool(self.cutoff)
            later.now = max(later.now, float(times.max()))
            later._first_live = min(later._first_live, float(times.min()))
            later.silence = max(later._first_live - self._trained.time - _MAX_SILENCE, 0.0)
            amounts = np.stack([rows["exposure"], rows["clicks"]])
            counts = item_counts(rows["hash"], times, amounts, later.now)
            own = rows["hash"] == self._release
            clicks = np.stack([rows["observed"][own], rows["predicted"][own]])
            later._clicks = later._clicks * decay(later.now - later._live.time, _DRIFT_HALF_LIFE)
            later._clicks += clicks @ decay(later.now - times[own], _DRIFT_HALF_LIFE)
            later._live = later._live.plus(counts, later.now)
        return later

    @property
    def drift(self) -> float:
        """What to add to every logit, so that the release predicts as many clicks as it gets."""
        observed, predicted = (self._clicks + _DRIFT_PRIOR_CLICKS).tolist()
        ratio = min(max(observed / predicted, 1 / _MAX_DRIFT), _MAX_DRIFT)
        return round(math.log(ratio), 6)

    def counts(self, hashes: NDArray[np.uint64]) -> Counts:
        """Those of the items with these ids' hashes, whether the catalogue has them or not."""
        trained, live, then = self._trained, self._live, self.now - self.silence
        old, new, kept = trained.places(hashes), live.places(hashes), trained.decay(then)
        sums = trained.sums.take(old, axis=0) * kept + live.sums.take(new, axis=0)
        ages = np.maximum(then - trained.firsts[old], self.now - live.firsts[new]).clip(min=0)
        return Counts(sums, ages, (trained.total * kept + live.total)[None])

    @cached_property
    def promising(self) -> NDArray[np.uint64]:
        """The hashes of the items that are clicked most readily now, best first."""
        hashes = np.union1d(self._trained_promise, self._best(self._live))
        shown, clicks = self.counts(hashes).item[:, :, _PROMISE_HALF_LIFE].T
        return hashes[np.argsort(-clicks / (shown + _PROMISE_SKIPS), kind="stable")[:_PROMISING]]

    @cached_property
    def _trained_promise(self) -> NDArray[np.uint64]:
        return self._best(self._trained)

    @staticmethod
    def _best(table: _Table) -> NDArray[np.uint64]:
        shown, clicks = table.sums[:-1, :, _PROMISE_HALF_LIFE].T
        rates, count = clicks / (shown + _PROMISE_SKIPS), min(4 * _PROMISING, len(shown))
        best = np.argpartition(-rates, count - 1)[:count] if count else np.empty(0, np.intp)
        return table.hashes[best[rates[best] > 0]]
