"""Keeps the latest rows of a log out of training, and in the bundle for `kni publish` to judge on.

Training ends with a refit on all its rows. Without this, a nightly model has seen everything.
"""

from collections.abc import Iterator

import numpy as np
import orjson

from ...store.bundle.folder import HELD_BACK
from ..data.future_times import corrected_times
from ..read.parsed import Interactions
from .head_to_head import MAX_USERS
from .rows import events_of

_MAX_SHARE = 0.1


def hold_back(log: Interactions, hours: float, now: float) -> tuple[Interactions, Interactions]:
    """The rows to train on, and those of the log's last hours, which are at most a tenth."""
    times = corrected_times(log, now)
    known = times[~np.isnan(times)]
    start = max(known.max() - 3600 * hours, np.quantile(known, 1 - _MAX_SHARE)) if len(known) else 0
    return log.where(~(times > start)), log.where(times > start).without_guests()


def held_back_files(rows: Interactions | None) -> dict[str, str]:
    """The bundle's file of held-back rows, by name, if there are any."""
    return {HELD_BACK: "".join(_lines(rows))} if rows and len(rows.time) else {}


def _lines(rows: Interactions) -> Iterator[str]:
    # Only users with a like can be judged on.
    rng, users = np.random.default_rng(0), np.unique(rows.user.codes[rows.positive])
    chosen = np.flatnonzero(np.isin(rows.user.codes, rng.permutation(users)[:MAX_USERS]))
    return (orjson.dumps(vars(event)).decode() + "\n" for event in events_of(rows, chosen, 0.0))
