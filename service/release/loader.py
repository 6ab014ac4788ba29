"""Loads the releases that the store's pointer names, and copes with those that will not load."""

import time
from collections.abc import Callable
from typing import NamedTuple

from ...common.errors import UnavailableError, UnreadableError
from .sync import ReleaseSync

_FIRST_WAIT_SECONDS = 1.0
_MAX_WAIT_SECONDS = 600.0


class _Failure(NamedTuple):
    error: Exception
    wait: float
    retry_at: float


def is_outage(error: Exception) -> bool:
    """Whether the store failed to answer, which says nothing about any release in it."""
    return isinstance(error, UnavailableError) and not isinstance(error, UnreadableError)


class ReleaseLoader:
    """A download is expensive, so each failure doubles the wait before the next attempt."""

    def __init__(self, load: Callable[[str], ReleaseSync]) -> None:
        self._load = load
        self._failures: dict[str, _Failure] = {}

    def load(self, release_id: str) -> ReleaseSync:
        """Load a release, or raise the error of the last attempt if it is too soon for another."""
        failure = self._failures.get(release_id)
        if failure and time.monotonic() < failure.retry_at:
            raise failure.error.with_traceback(None)
        try:
            loaded = self._load(release_id)
        except Exception as error:
            wait = min(2 * failure.wait, _MAX_WAIT_SECONDS) if failure else _FIRST_WAIT_SECONDS
            self._failures[release_id] = _Failure(error, wait, time.monotonic() + wait)
            raise
        self._failures.pop(release_id, None)
        return loaded

    def forget_others(self, kept: list[str]) -> None:
        self._failures = {name: f for name, f in self._failures.items() if name in kept}
