"""Counts of replies and likes that a worker has not yet written to the store.

Trending and click rates may lag by a second, so requests only append to this buffer.
"""

import threading
from collections import Counter
from collections.abc import Iterable

from ...common.iterables import paged
from ...store.live.events import Event
from ...store.store import Store

# The store keeps a number of entries, so their size bounds its memory and a replica's replay.
_CLICKS_PER_ENTRY = 50


def request_id_for(release: str, token: str) -> str:
    """A reply's id names its release, so an event that echoes it needs no look-up."""
    return f"{release}.{token}"


def release_of(request_id: str) -> str:
    return request_id.partition(".")[0]


class UsageBuffer:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._likes: list[Event] = []
        self._trend: list[tuple[str, float]] = []
        self._replies: Counter[str] = Counter()

    def add_reply(self, release: str) -> None:
        with self._lock:
            self._replies[release] += 1

    def add_likes(self, likes: Iterable[Event], trending: Iterable[Event]) -> None:
        with self._lock:
            self._likes.extend(likes)
            self._trend.extend((like.item, like.timestamp) for like in trending)

    def flush(self, store: Store, held: set[str]) -> None:
        with self._lock:
            likes, trend, replies = self._likes, self._trend, self._replies
            self._likes, self._trend, self._replies = [], [], Counter()
        clicks = Counter(release_of(like.request_id) for like in likes if like.request_id)
        # Clients write the request ids, so only those of real releases are followed up.
        named = clicks.keys() & store.releases.pointer().releases if clicks else set[str]()
        for name in held | replies.keys() | named:
            store.releases[name].add_usage(replies[name], clicks[name], held=name in held)
        store.trending.append(*paged(trend, _CLICKS_PER_ENTRY))
