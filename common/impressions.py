"""Decayed counts of impressions and clicks, and the ranker's features of them.

Training and serving both use this code. The present is the time of the latest impression that was
counted, and never a clock, so a log that is replayed gives the features that it gave in training.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

HALF_LIVES = np.array([600.0, 3600, 6 * 3600, 2 * 86_400, 30 * 86_400])
"""Those of each item's counts, in seconds."""

MAX_IMPRESSIONS = 256
"""A user's counts come from this many of their latest impressions, which bounds their memory."""

CLICKS_COUNT_FOR = 3600.0
"""Clicks count only up to this many seconds after the latest live impression without one.

A client that sends clicks alone would otherwise make every rate tend to 1.
"""

IMPRESSION = np.dtype([("item", "<u4"), ("time", "<f8"), ("clicked", "?")])
"""One in a user's record. The item is the low half of its id's hash."""

ITEM_COUNTS = np.dtype([("hash", "<u8"), ("first", "<f8"), ("sums", "<f8", (2, len(HALF_LIVES)))])
"""An item's first impression, and its decayed impressions and clicks."""

# The site's own rate has this half-life, starts from so many impressions, and moves only so far.
_SITE_HALF_LIFE = 3
_SITE_PRIOR = 2000.0
_MAX_SITE_CHANGE = 3.0
_PRIOR_CLICKS = 1.5
_USER_HALF_LIVES = np.array([900.0, 86_400.0])
_LONG_AGO = 30 * 86_400.0

# The columns of `click_features` that a ranker treats specially.
SITE_LOGIT, ITEM_LIFT, PAIR_SKIPS = 0, 4, 25
FEATURES = 31


class UsualTraffic(NamedTuple):
    """What the training log was like."""

    rate: float
    busiest: list[float]
    """[half-lives]: the site's decayed impressions when it was at its busiest."""


class Counts(NamedTuple):
    """What the impressions of all users say, at the present time of each of some pairs."""

    item: NDArray[np.floating]
    """[pairs, 2, half-lives]: the item's impressions, weighted by `exposure`, and its clicks."""
    ages: NDArray[np.floating]
    """[pairs]: the seconds since the item's first impression, or 0."""
    site: NDArray[np.floating]
    """[pairs or 1, 2, half-lives]: the sum over all items."""


class UserImpressions(NamedTuple):
    """The latest impressions of some users, ordered by user and then latest first."""

    users: int
    owners: NDArray[np.intp]
    items: NDArray[np.uint32]
    ages: NDArray[np.floating]
    clicked: NDArray[np.bool_]


def item_counts(
    hashes: NDArray[np.uint64], times: NDArray[np.float64], amounts: NDArray[Any], now: float
) -> NDArray[Any]:
    """An array of ITEM_COUNTS in order of hash, from rows with `amounts` of [2, rows]."""
    distinct, items = np.unique(hashes, return_inverse=True)
    counts: NDArray[Any] = np.zeros(len(distinct), ITEM_COUNTS)
    first = np.full(len(distinct), np.inf)
    np.minimum.at(first, items, times)
    counts["hash"], counts["first"] = distinct, first
    for column, half_life in enumerate(HALF_LIVES):
        for kind, weights in enumerate(amounts * np.exp2((times - now) / half_life)):
            counts["sums"][:, kind, column] = np.bincount(items, weights, len(distinct))
    return counts


def click_features(
    counts: Counts,
    impressions: UserImpressions,
    users: NDArray[np.intp],
    items: NDArray[np.uint32],
    usual: UsualTraffic,
) -> NDArray[np.float32]:
    """[pairs, FEATURES] for pairs of `users`, which index `impressions`, and `items`.

    Rates are relative to the site's, so a change in that moves every score at once.
    """
    usual_rate, busiest = usual.rate, np.array(usual.busiest, np.float32)[:, None]
    item, site = (np.asarray(sums, np.float32).transpose(1, 2, 0) for sums in counts[::2])
    site_rates = (site[1] + _SITE_PRIOR * usual_rate) / (site[0] + _SITE_PRIOR)
    site_odds = site_rates / (1 - site_rates).clip(min=1e-3)
    odds, usual_odds = site_odds[_SITE_HALF_LIFE], usual_rate / (1 - usual_rate)
    by_user, by_pair = _personal(impressions, users, items, usual_rate)

    # More traffic than training ever saw would pass for something about the items.
    scale = busiest / np.maximum(site[0], busiest)
    item, site = item * scale, site * scale

    # Every feature is the logarithm of one of these rows.
    table = np.empty((FEATURES, len(users)), np.float32)
    table[0] = odds.clip(usual_odds / _MAX_SITE_CHANGE, usual_odds * _MAX_SITE_CHANGE)
    prior_skips = _PRIOR_CLICKS / site_odds
    skips = np.maximum(item[0] - item[1], item[0] / 20)
    table[1:6] = (item[1] + _PRIOR_CLICKS) / (skips + prior_skips) / site_odds
    table[6:11] = item[0] + 1
    table[11:14] = (item[0, :3] + 0.1) / (site[0, :3] + 10)
    table[14] = counts.ages / 600 + 1
    table[15:25] = by_user[:, users]
    table[25:] = by_pair
    return np.log(table, out=table).T.copy()


def _personal(
    impressions: UserImpressions, users: NDArray[np.intp], items: NDArray[np.uint32], rate: float
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """What each user did with all items, [10, users], and with each pair's item, [6, pairs]."""
    count, owners, shown, ages, clicked = impressions
    lately, today = np.exp2(ages / -_USER_HALF_LIVES[:, None])
    skipped = ~clicked

    def sums(groups: NDArray[np.intp], size: int, *weights: NDArray[Any]) -> list[NDArray[Any]]:
        return [np.bincount(groups, part, size) + 1 for part in weights]

    def latest(groups: NDArray[np.intp], size: int, chosen: NDArray[np.bool_]) -> NDArray[Any]:
        seconds = np.full(size, _LONG_AGO)
        np.minimum.at(seconds, groups[chosen], ages[chosen])
        return seconds / 60 + 1

    kinds = skipped, clicked, skipped * lately, clicked * lately, skipped * today, clicked * today
    totals = sums(owners, count, *kinds)
    lifts = [totals[n + 1] / (rate * (totals[n] + totals[n + 1] - 2) + 1) for n in (0, 4)]
    waits = [latest(owners, count, chosen) for chosen in (skipped, clicked)]

    # The group after the last one stands for every pair with no impression.
    keys, groups = np.unique(owners << 32 | shown, return_inverse=True)
    wanted, size = users << 32 | items, len(keys) + 1
    places = keys.searchsorted(wanted)
    places[np.append(keys, -1)[places] != wanted] = len(keys)
    by_pair = sums(groups, size, skipped, clicked, kinds[2], kinds[4])
    by_pair += [latest(groups, size, chosen) for chosen in (skipped, clicked)]
    by_user = np.array([*totals, *lifts, *waits], np.float32)
    return by_user, np.array(by_pair, np.float32).take(places, axis=1)
