"""Decides the lowest rating that counts as a like."""

import math
from collections.abc import Mapping

from ....common.errors import InputError
from ....store.live.records import liked_from
from ..workspace import Workspace
from .rules import KEPT, Loaded

POSITIVE_PERCENT = 70
_USUAL_TOP = 5
MAX_TOP = 100
# If fewer than one rating in this many is positive, the column is probably not a rating scale.
MAX_RATINGS_PER_POSITIVE = 20


def find_positive_rating(space: Workspace, logs: Mapping[str, Loaded]) -> float | None:
    """The threshold for the table `interactions`. `logs` are its files, without the exports."""
    threshold = space.options.positive_rating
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
    space.notes.append(
        f"Ratings run from {lowest:g} to {highest:g}; {threshold:g} or more is positive{reason}"
    )
    return threshold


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
