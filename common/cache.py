"""Keeps arrays that cost a pass over the catalogue, within a limit on their memory."""

import sys
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_T = TypeVar("_T")

_MAX_ENTRIES = 1024
# However large the catalogue, the few that one request needs must not push each other out.
_MIN_ENTRIES = 8


class Cache:
    """Unlike `lru_cache` on a method, it forms no cycle that would keep an outdated owner alive."""

    def __init__(self, max_bytes: int = 32 << 20) -> None:
        self._max_bytes = max_bytes
        self._kept: dict[Hashable, Any] = {}
        self._bytes = 0

    def get(self, key: Hashable, make: Callable[[], _T]) -> _T:
        found: Any = self._kept.get(key)
        if found is None:
            found = make()
            full = len(self._kept) >= _MAX_ENTRIES or self._bytes > self._max_bytes
            if full and len(self._kept) >= _MIN_ENTRIES:
                self._kept, self._bytes = {}, 0
            self._kept[key] = found
            # A key of long filters can be far larger than its array.
            self._bytes += found.nbytes + sys.getsizeof(repr(key))
        return found
