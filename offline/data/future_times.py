"""Moves rows that are dated in the future into the past, before anything is learned from them.

There are two causes. A log's clock can run ahead, as when local time in UTC+8 is read as UTC, and
then all its rows move back together. Or a few rows have a wrong date, and then only those move.
Event exports have the store's times, so they never move with a log.
"""

import numpy as np
from numpy.typing import NDArray

from ...model.data.ragged import pair_keys
from ..read.parsed import Interactions

_MAX_ZONE_OFFSET = 14 * 3600.0
# A gap ends a log if it is this many times as long as the log's median gap.
_LONG_GAP = 10


def corrected_times(log: Interactions, now: float) -> NDArray[np.float64]:
    """[rows]: Unix times up to `now`, with NaN for a row that has no time."""
    future = log.time > now
    if not future.any():
        return log.time
    times, trusted = log.time.copy(), log.exported & (log.time <= now)
    end = _end_of_log(times[~log.exported & ~np.isnan(times)], now)
    if end > now:
        # The log's real end is unknown. If it can be where the exports end, it is put there,
        # because the service counts only the live likes that come after the last trained row.
        latest_export = times[trusted].max() if trusted.any() else now
        real_end = min(max(latest_export, end - _MAX_ZONE_OFFSET), now)
        times[~log.exported & (times <= end)] -= np.ceil(end - real_end)
    # A stray row that is a little ahead counts as the newest, and one far ahead as the oldest.
    past = times[times <= now] if (times <= now).any() else np.zeros(1)
    times = np.where(times > now + _MAX_ZONE_OFFSET, past.min(), times.clip(max=past.max()))
    return _before_trusted_rows(log, times, future, trusted)


def _end_of_log(times: NDArray[np.float64], now: float) -> float:
    """The latest time that is not a stray's, or 0 if the log's clock does not run ahead."""
    distinct = np.unique(times)
    if len(distinct) < 2:
        return 0.0
    gaps = np.diff(distinct)
    is_long = gaps > max(_MAX_ZONE_OFFSET, _LONG_GAP * np.quantile(gaps, 0.5, method="lower"))
    # Strays are a minority, and no time zone explains them.
    ends = is_long & (distinct[1:] > now + _MAX_ZONE_OFFSET)
    ends[: len(gaps) // 2] = False
    end = float(distinct[ends.argmax() if ends.any() else -1])
    # One row is no evidence about the clock of all the others.
    return end if np.count_nonzero((times > now) & (times <= end)) > 1 else 0.0


def _before_trusted_rows(
    log: Interactions,
    times: NDArray[np.float64],
    future: NDArray[np.bool_],
    trusted: NDArray[np.bool_],
) -> NDArray[np.float64]:
    """Put each future row before the latest exported feedback of its user on its item."""
    deciding = trusted & (log.positive | log.rated | (log.quantity < 0))
    rows = np.flatnonzero(future | deciding)
    _, pairs = np.unique(pair_keys(log.user.codes[rows], log.item.codes[rows]), return_inverse=True)
    latest = np.full(len(rows), np.nan)
    np.fmax.at(latest, pairs[deciding[rows]], times[deciding])
    times[future] = np.fmin(times[future], latest[pairs[future[rows]]] - 1)
    return times
