"""Counts of lists and likes that a worker has not yet written to the store.

Trending and click rates may lag by a second, so requests only append to this buffer.
"""

import threading
from collections import Counter, defaultdict

from ...store.live.appending import Added, ImpressionChange
from ...store.live.event import Event, LikeRule
from ...store.live.pairs import CountChange
from ...store.releases.experiment import CLICK, CountKey
from ...store.store import Store
from .attribution import Origin, first_outcomes


class UsageBuffer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._lists: Counter[Origin] = Counter()
        self._likes: list[Event] = []
        self._count_changes: list[CountChange] = []
        self._impressions: list[ImpressionChange] = []
        # Asking the store for the time could block a request, so each flush does it.
        self._flushed_at = 0

    def add_list(self, origin: Origin, token: str) -> str:
        """Count a list, and return its request id."""
        with self._lock:
            self._lists[origin] += 1
        return origin.request_id(token, self._flushed_at)

    def add_events(self, added: Added) -> None:
        with self._lock:
            self._likes.extend(like for like in added.likes if like.request_id)
            self._count_changes.extend(added.count_changes)
            self._impressions.extend(added.impressions)

    def flush_impressions(self, store: Store) -> None:
        with self._lock:
            impressions, self._impressions = self._impressions, []
        store.impressions.append(impressions)

    def flush(self, store: Store, held: set[str], rule: LikeRule) -> None:
        """Write the counts, and a heartbeat for each release that is `held` in memory."""
        with self._lock:
            lists, likes, changes = self._lists, self._likes, self._count_changes
            self._lists, self._likes, self._count_changes = Counter(), [], []
        self._flushed_at = int(store.now())
        counts = Counter[tuple[Origin, str | None]]({(o, None): n for o, n in lists.items()})
        if likes:
            counts.update(first_outcomes(store, likes, rule))
        _write(store, counts, held)
        store.counts.append(changes)
        self.flush_impressions(store)


def _write(store: Store, counts: Counter[tuple[Origin, str | None]], held: set[str]) -> None:
    totals = Counter[tuple[str, str | None]]()
    experiments = defaultdict[str, dict[CountKey, int]](dict)
    for (origin, outcome), count in counts.items():
        totals[origin.release, outcome] += count
        if origin.canary:
            experiments[origin.canary][CountKey(origin.release, origin.group, outcome)] = count
    for name in held | {release for release, _ in totals}:
        store.releases[name].add_usage(totals[name, None], totals[name, CLICK], held=name in held)
    for canary, own in experiments.items():
        store.releases.experiments.add(canary, own)
