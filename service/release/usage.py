"""Counts of replies and likes that a worker has not yet written to the store.

Trending and click rates may lag by a second, so requests only append to this buffer.
"""

import threading
from collections import Counter

from ...store.live.events import Added, ImpressionChange
from ...store.live.pairs import CountChange
from ...store.store import Store


def request_id_for(release: str, token: str) -> str:
    """A reply's id names its release, so an event that echoes it needs no look-up."""
    return f"{release}.{token}"


def release_of(request_id: str) -> str:
    return request_id.partition(".")[0]


class UsageBuffer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replies: Counter[str] = Counter()
        self._clicks: Counter[str] = Counter()
        self._count_changes: list[CountChange] = []
        self._impressions: list[ImpressionChange] = []

    def add_reply(self, release: str) -> None:
        with self._lock:
            self._replies[release] += 1

    def add_events(self, added: Added) -> None:
        with self._lock:
            self._clicks.update(release_of(e.request_id) for e in added.likes if e.request_id)
            self._count_changes.extend(added.count_changes)
            self._impressions.extend(added.impressions)

    def flush_impressions(self, store: Store) -> None:
        with self._lock:
            impressions, self._impressions = self._impressions, []
        store.impressions.append(impressions)

    def flush(self, store: Store, held: set[str]) -> None:
        """Write the counts, and a heartbeat for each release that is `held` in memory."""
        with self._lock:
            replies, clicks, changes = self._replies, self._clicks, self._count_changes
            self._replies, self._clicks, self._count_changes = Counter(), Counter(), []
        # Clients write the request ids, so only those of real releases are followed up.
        named = clicks.keys() & store.releases.pointer().releases if clicks else set[str]()
        for name in held | replies.keys() | named:
            store.releases[name].add_usage(replies[name], clicks[name], held=name in held)
        store.counts.append(changes)
        self.flush_impressions(store)
