"""Redis's clock, read without a round trip, so that all servers date their writes alike."""

import math
import statistics
import time
from collections.abc import Sequence
from typing import Any

_REFRESH_SECONDS = 60.0


class Clock:
    """Keeps the store's time as an offset from this machine's monotonic clock."""

    def __init__(self) -> None:
        self._offset: float | None = None
        self._observed = -math.inf

    @property
    def is_set(self) -> bool:
        return self._observed > -math.inf

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._observed + _REFRESH_SECONDS

    def now(self) -> float:
        """Return the local time if Redis has not told its own."""
        return time.time() if self._offset is None else time.monotonic() + self._offset

    def observe(self, infos: Sequence[dict[str, Any]], asked: float) -> None:
        """Take each primary's INFO, which was asked for at the monotonic time `asked`."""
        answered = time.monotonic()
        if told := [info["server_time_usec"] / 1e6 for info in infos if "server_time_usec" in info]:
            # Redis read its clock at some moment between the two. Correcting the offset only as
            # far as that proves it wrong keeps a slow reply from moving the clock.
            then = statistics.median(told)
            offset = time.time() - answered if self._offset is None else self._offset
            self._offset = min(max(offset, then - answered), then - asked)
        self._observed = answered
