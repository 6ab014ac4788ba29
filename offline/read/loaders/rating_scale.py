"""Decides the lowest rating that counts as a like."""

import math
from collections.abc import Mapping

from ....common.errors import InputError
from ....common.event_types import type_key
from ....store.live.records import liked_from
from ..messages import counted, share
from ..workspace import Workspace
from .feedback import CODES, meaning_code
from .rules import KEPT, Loaded

POSITIVE_PERCENT = 70
_USUAL_TOP = 5
MAX_TOP = 100
# If fewer than one rating in this many is positive, the column is probably not a rating scale.
MAX_RATINGS_PER_POSITIVE = 20
# Zeros are suspect if they are this many, and this many times as many as the next lowest ratings.
_MIN_ZEROS = 20
_MIN_EXCESS = 3
_LOGGED = f"{KEPT} AND exported IS NULL"


def find_positive_rating(space: Workspace, logs: Mapping[str, Loaded]) -> float | None:
    """The threshold for the table `interactions`. `logs` are its files, without the exports."""
    threshold = space.options.positive_rating
    _clear_unrated(space)
    lowest, highest = _span(space, KEPT)
    if lowest is None or highest is None:
        return threshold
    # Any caller of the service can send a rating, so exports never set the scale.
    tops = [top for log in logs.values() if (top := _span(space, log.condition)[1]) is not None]
    if threshold is not None:
        reason = ""
    elif not tops:
        threshold = liked_from(None)
        reason = " (as in the service; --positive-rating changes that)"
    else:
        top = math.ceil(max(tops))
        threshold = top * POSITIVE_PERCENT / 100
        reason = f" ({POSITIVE_PERCENT}% of {top}; --positive-rating changes that)"
        for name, log in logs.items():
            _check_scale(space, name, log, top, threshold)
    space.notes.add(
        f"Ratings run from {lowest:g} to {highest:g}; {threshold:g} or more is positive{reason}"
    )
    return threshold


def _clear_unrated(space: Workspace) -> None:
    """Turns the logs' rows whose rating means "not rated" into rows that have none."""
    value = space.options.unrated
    if value is None:
        value = _find_unrated(space)
    if value is None or math.isnan(value):
        return
    unrated = f"{_LOGGED} AND rating = '{value}'::DOUBLE"
    meaning = "NULL"
    if "event" in space.columns_of("interactions"):
        types = space.run(
            f"SELECT DISTINCT event FROM interactions WHERE {unrated} AND event NOTNULL"
        )
        meaning = meaning_code("event", {n: space.event_meanings[type_key(n)] for (n,) in types})
    if rows := space.scalar(f"""
        UPDATE interactions
        SET rating = NULL, label = coalesce(label, {meaning} = {CODES["positive"]}, true)
        WHERE {unrated}
    """):
        space.notes.add(
            f"A rating of {value:g} means not rated, so it is a click in {counted(rows, 'row')}; "
            "--unrated changes that"
        )


def _find_unrated(space: Workspace) -> float | None:
    """-1, below a scale that is not negative. A flood of zeros is for the user to judge."""
    threshold = space.options.positive_rating
    lowest, highest = _span(space, _LOGGED)
    # Up to 2, these are votes or labels.
    if lowest not in (-1, 0) or max(highest or 0, threshold or 0) <= 2:
        return None
    rated = f"interactions WHERE {_LOGGED} AND rating IS NOT NULL"
    counts: dict[float, int] = dict(space.run(f"SELECT rating, count(*) FROM {rated} GROUP BY 1"))
    if lowest == -1:
        return None if any(-1 < rating < 0 for rating in counts) else -1
    zeros, total = counts.pop(0), sum(counts.values())
    above_zero = min(counts, default=0)
    next_lowest = sum(n for rating, n in counts.items() if rating <= above_zero + 1)
    stands_out = zeros >= max(_MIN_ZEROS, total / 10, _MIN_EXCESS * next_lowest)
    if (zeros > total or stands_out) and (threshold is None or threshold > 0):
        raise InputError(
            f"the rating is 0 in {share(zeros, zeros + total, 'rated row')}; add --unrated 0 "
            "if that means not rated, or --unrated none if it is the lowest rating"
        )
    return None


def _span(space: Workspace, among: str) -> tuple[float | None, float | None]:
    return space.run(f"SELECT min(rating), max(rating) FROM interactions WHERE {among}")[0]


def _check_scale(space: Workspace, name: str, log: Loaded, top: int, threshold: float) -> None:
    """Refuses a column of counts, an outlier such as 99, and files on different scales."""
    [(ratings, positives)] = space.run(
        f"""SELECT count(rating), count(*) FILTER (rating >= ?)
        FROM interactions WHERE {log.condition} AND label IS NULL""",
        threshold,
    )
    too_few = top > _USUAL_TOP and ratings >= MAX_RATINGS_PER_POSITIVE * max(positives, 1)
    if too_few or (ratings and not 0 < top <= MAX_TOP):
        raise InputError(
            f"{name}: the ratings do not look like one scale, as the highest is {top:,} and "
            f"{positives:,} of this file's {ratings:,} are near it; set --positive-rating, "
            "or name the column with --quantity-column if it holds counts"
        )
