"""A log of impressions that gives the ranker's features as they stood at any of its rows."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.histories import spans
from ...common.impressions import (
    FEATURES,
    HALF_LIVES,
    MAX_IMPRESSIONS,
    Counts,
    UserImpressions,
    UsualTraffic,
    click_features,
)
from ..data.graph import Rows
from ..data.ragged import pair_keys

_PAIRS_PER_STEP = 1 << 13
# What came this many half-lives ago no longer matters, and the cap keeps running sums precise.
_FORGOTTEN = 60
_BUSY = 0.95


class Launches(NamedTuple):
    """Makes the items of some pairs look new, for training. Both fields are [pairs]."""

    depths: NDArray[np.intp]
    """How many of its latest rows the item has."""
    lifts: NDArray[np.float64]
    """How much higher its click logit seems, as if some of its skips or its clicks were gone."""


class ImpressionLog:
    """`rows` are in order of time, and `exposures` says how much each counts as an impression."""

    def __init__(self, rows: Rows, exposures: NDArray[np.floating], trained: int) -> None:
        """The first `trained` rows are those that set what is usual."""
        self.rows = rows
        amounts = np.stack([exposures, rows.clicked.astype(float)])
        self._items = _RunningSums(rows.items, rows.times, amounts)
        self._site = _RunningSums(np.zeros_like(rows.items), rows.times, amounts)
        self._user_keys = np.sort(pair_keys(rows.users, np.arange(len(rows))))
        busiest = np.quantile(self._site.sums[:trained, 0], _BUSY, axis=0).clip(min=1)
        rate = np.clip(rows.clicked[:trained].mean(), 1e-6, 0.99)
        self.usual = UsualTraffic(float(rate), busiest.tolist())

    def features(
        self,
        users: NDArray[np.int32],
        items: NDArray[np.int32],
        known: NDArray[np.intp],
        launches: Launches | None = None,
    ) -> NDArray[np.float32]:
        """[pairs, FEATURES], where each pair knows the first `known` rows of the log."""
        features = np.empty((len(users), FEATURES), np.float32)
        columns = users, items, known, *(launches or Launches(known, np.zeros(len(known))))
        # The pairs of one user at one moment share their work, so they are kept together.
        order = pair_keys(users, known).argsort()
        for part in np.array_split(order, len(order) // _PAIRS_PER_STEP + 1):
            features[part] = self._features(*(column[part] for column in columns))
        return features

    def _features(
        self,
        users: NDArray[Any],
        items: NDArray[Any],
        known: NDArray[Any],
        depths: NDArray[Any],
        lifts: NDArray[Any],
    ) -> NDArray[np.float32]:
        rows, now = self.rows, self.rows.times[(known - 1).clip(min=0)]
        sums, ages = self._items.at(items, known, depths, now)
        skips = (sums[:, 0] - sums[:, 1]) * np.exp(-lifts.clip(min=0))[:, None]
        sums[:, 1] *= np.exp(lifts.clip(max=0))[:, None]
        sums[:, 0] = (skips + sums[:, 1]).clip(min=0)
        counts = Counts(sums, ages, self._site.at(np.zeros_like(items), known, known, now)[0])

        moments, firsts, pairs = np.unique(pair_keys(users, known), True, True)
        stops = self._user_keys.searchsorted(moments)
        lengths = stops - self._user_keys.searchsorted(moments >> 32 << 32)
        # A user whom the log does not hold has no past, whatever other such users did.
        lengths = lengths.clip(max=MAX_IMPRESSIONS) * (moments >= 0)
        owners, places = spans(stops - lengths, lengths)
        places = self._user_keys[places] & 0xFFFFFFFF
        shown, ages = rows.items[places].astype(np.uint32), now[firsts][owners] - rows.times[places]
        impressions = UserImpressions(len(moments), owners, shown, ages, rows.clicked[places])
        return click_features(counts, impressions, pairs, items.astype(np.uint32), self.usual)


class _RunningSums:
    """The decayed sums of each key's `amounts`, [2, rows], just after each of its rows."""

    def __init__(
        self, keys: NDArray[np.int32], times: NDArray[np.float64], amounts: NDArray[np.floating]
    ) -> None:
        order = keys.argsort(kind="stable")
        self._keys, self._times = pair_keys(keys[order], order), times[order]
        gaps = np.diff(self._times, prepend=0)
        gaps[np.diff(keys[order], prepend=-1) != 0] = np.inf
        with np.errstate(divide="ignore"):
            logs = np.log(amounts[:, order])
        self.sums = np.empty((len(keys), 2, len(HALF_LIVES)), np.float32)
        for column, half_life in enumerate(HALF_LIVES):
            growth = (gaps / half_life).clip(max=_FORGOTTEN).cumsum() * math.log(2)
            totals = np.logaddexp.accumulate(logs + growth, axis=1)
            self.sums[:, :, column] = np.exp(totals - growth).T

    def at(
        self,
        keys: NDArray[np.int32],
        known: NDArray[np.intp],
        depths: NDArray[np.intp],
        now: NDArray[np.float64],
    ) -> tuple[NDArray[np.floating], NDArray[np.float64]]:
        """The sums of each key's latest `depths` among the first `known` rows, and their age."""
        first = self._keys.searchsorted(keys.astype(np.int64) << 32)
        stop = self._keys.searchsorted(pair_keys(keys, known))
        start = np.maximum(first, stop - depths)

        def up_to(end: NDArray[np.intp]) -> NDArray[np.floating]:
            ages = np.where(end > first, now - self._times[end - 1], np.inf)
            return self.sums[end - 1] * np.exp2(-ages[:, None, None] / HALF_LIVES)

        ages = (now - self._times.take(start, mode="clip")) * (stop > start)
        return (up_to(stop) - up_to(start)).clip(min=0), ages
