"""Decayed counts of clicks and impressions for items, users and pairs, in a key-value store.

The offline baseline keeps them in a dict and the peer in Redis, so both get the same features.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from .click_log import STEP_SECONDS

# A rate is smoothed as if ten impressions had been seen at a typical click rate.
_PRIOR_CLICKS, _PRIOR_IMPRESSIONS = 0.9, 10
_FIRST_STEP, _LAST_STEP, _CLICKS, _IMPRESSIONS = 0, 1, slice(2, None, 2), slice(3, None, 2)


class _Layout:
    """A record is doubles: its first and last steps, then two counts for each half-life."""

    def __init__(self, *half_life_hours: float) -> None:
        self._half_lives = np.repeat(half_life_hours, 2) * 3600 / STEP_SECONDS
        self._unseen = np.r_[np.inf, 0, np.zeros_like(self._half_lives)].tobytes()

    def unpack(self, values: Iterator[bytes | None], count: int, step: int) -> np.ndarray:
        """The next `count` records, decayed to `step`."""
        packed = bytearray().join([value or self._unseen for value in islice(values, count)])
        records = np.frombuffer(packed).reshape(count, -1)
        records[:, 2:] *= np.exp2((records[:, _LAST_STEP, None] - step) / self._half_lives)
        records[:, _FIRST_STEP] = np.minimum(records[:, _FIRST_STEP], step)
        records[:, _LAST_STEP] = step
        return records


class Keys(NamedTuple):
    items: list[str]
    users: list[str]
    pairs: list[str]

    def flat(self) -> list[str]:
        return self.items + self.users + self.pairs


_LAYOUTS = _Layout(1, 6, 48), _Layout(10_000), _Layout(10_000)
"""One for each field of `Keys`."""


class DictStore(dict[str, bytes]):
    """Stands in for Redis."""

    def mget(self, keys: Sequence[str]) -> list[bytes | None]:
        return list(map(self.get, keys))

    def mset(self, values: dict[str, bytes]) -> None:
        self.update(values)


def count_keys(users: Sequence[str], items: Sequence[str]) -> Keys:
    """`users` has one user for all the items, or one for each."""
    each_user = list(users) * len(items) if len(users) == 1 else users
    return Keys(
        [f"i:{item}" for item in items],
        [f"u:{user}" for user in users],
        [f"p:{user}:{item}" for user, item in zip(each_user, items, strict=True)],
    )


def live_features(keys: Keys, values: Iterable[Any], step: int) -> np.ndarray:
    """Clicks, impressions and rate for each half-life, then the item's age in steps."""
    groups = _unpack(keys, values, step)
    widths = [(records.shape[1] - 2) // 2 * 3 for records in groups]
    features, start = np.empty((len(keys.items), sum(widths) + 1)), 0
    for records, width in zip(groups, widths, strict=True):
        clicks, impressions = records[:, _CLICKS], records[:, _IMPRESSIONS]
        block = features[:, start : start + width]
        block[:, 0::3], block[:, 1::3] = clicks, impressions
        block[:, 2::3] = (clicks + _PRIOR_CLICKS) / (impressions + _PRIOR_IMPRESSIONS)
        start += width
    features[:, -1] = step - groups[0][:, _FIRST_STEP]
    return features


def add_counts(store: Any, keys: Keys, labels: Sequence[int], step: int) -> None:
    """It reads and then writes, so the store must have only one writer."""
    names, places = zip(*(np.unique(group, return_inverse=True) for group in keys), strict=True)
    distinct = Keys(*(group.tolist() for group in names))
    groups = _unpack(distinct, store.mget(distinct.flat()), step)
    for records, at in zip(groups, places, strict=True):
        records[:, _CLICKS] += np.bincount(at, labels)[:, None]
        records[:, _IMPRESSIONS] += np.bincount(at)[:, None]
    packed = (record.tobytes() for records in groups for record in records)
    store.mset(dict(zip(distinct.flat(), packed, strict=True)))


def _unpack(keys: Keys, values: Iterable[Any], step: int) -> list[np.ndarray]:
    rest = iter(values)
    return [
        layout.unpack(rest, len(group), step) for layout, group in zip(_LAYOUTS, keys, strict=True)
    ]
