"""Live events, kept for each user and outside any release."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...common.event_types import PURCHASE, model_type
from ...common.iterables import paged
from ..backends.base import Backend
from ..formats import user_tag
from .appending import Added, append_events
from .event import Event, LikeRule
from .event_keys import event_key
from .records import LIVE_ENTRY, RECORD_PREFIX, LiveRecord

_EVENTS_PER_STEP = 1000


class Events:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, events: Sequence[Event], rule: LikeRule | None = None) -> Added:
        """Store events. One whose id its user already has is ignored."""
        return append_events(self._backend, events, rule or LikeRule())

    def record_pages(self) -> Iterator[list[LiveRecord]]:
        """The live record of every user who has one, once each."""
        listed: set[str] = set()
        for page in self._backend.keys(RECORD_PREFIX):
            unlisted = [key for key in dict.fromkeys(page) if key not in listed]
            listed.update(unlisted)
            yield [LiveRecord.unpack(value) for value in self._backend.get(unlisted) if value]

    def of(self, records: Iterable[LiveRecord]) -> Iterator[tuple[int, Event]]:
        """Each user's events in order of arrival, with their numbers."""
        return self.read(
            itertools.chain.from_iterable(
                zip(itertools.repeat(record.user), range(record.first_event, record.next_event))
                for record in records
            )
        )

    def type_names(self, record: LiveRecord) -> dict[int, str]:
        """The name of each type in the record's entries, by its hash."""
        entries = np.frombuffer(record.entries, LIVE_ENTRY)
        hashes, latest = np.unique(entries["type"], return_index=True)
        hash_of = dict(zip(entries["event"][latest].tolist(), hashes.tolist(), strict=True))
        events = self.read((record.user, number) for number in hash_of)
        return {hash_of[n]: model_type(e.event or PURCHASE) for n, e in events if hash_of[n]}

    def read(self, places: Iterable[tuple[str, int]]) -> Iterator[tuple[int, Event]]:
        """The events that are still stored, of those with these users and numbers."""
        for page in paged(places, _EVENTS_PER_STEP):
            values = self._backend.get([event_key(user_tag(user), n) for user, n in page])
            for (user, number), value in zip(page, values, strict=True):
                if value:
                    yield number, Event.unpack(user, value)
