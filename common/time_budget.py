"""Limits how much of a process's time some optional work may take."""

import time
from collections.abc import Callable

_SHARE = 0.1
_BURST_SECONDS = 0.5


class TimeBudget:
    """The work may take a tenth of the time, and save up a little for a burst."""

    def __init__(self) -> None:
        self._seconds, self._updated = _BURST_SECONDS, time.monotonic()

    def run(self, work: Callable[[], object]) -> None:
        """Do the work, unless the budget is spent."""
        started = time.monotonic()
        self._seconds = min(self._seconds + _SHARE * (started - self._updated), _BURST_SECONDS)
        self._updated = started
        if self._seconds > 0:
            work()
            self._seconds -= time.monotonic() - started
