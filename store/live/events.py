"""Live events and erasures, kept per user and outside any release.

Each event has a key of its own, and a user's live record sums them up for requests. Both change
in one commit, guarded by the record, so that concurrent writers lose nothing.
"""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import orjson

from ...common.iterables import paged
from ..backends.base import Backend, Change, Writes, update
from ..formats import digest, id_hashes, require_format, user_tag
from .records import CLICK, LiveRecord

_FORMAT = 1
_RECORDS = "live:"
_IDS = "event-id:"
_EVENTS_PER_READ = 1000


@dataclass(frozen=True)
class Event:
    """Exactly one of `label` and `rating` is set. Times are Unix seconds."""

    user: str
    item: str
    label: int | None
    rating: float | None
    timestamp: float
    id: str | None
    request_id: str | None
    received: float

    def pack(self) -> bytes:
        """Without the user, whom the live record names."""
        feedback = self.item, self.label, self.rating, self.timestamp
        return orjson.dumps([_FORMAT, *feedback, self.id, self.request_id, self.received])

    @classmethod
    def unpack(cls, user: str, value: bytes) -> Self:
        version, *fields = orjson.loads(value)
        require_format(version, _FORMAT, "events")
        return cls(user, *fields)


class Added(NamedTuple):
    stored: list[Event]
    """The events that were not repeats of an id."""
    unseen: list[Event]
    """Those of them whose user had not clicked or rated the item before this batch."""


def live_key(tag: str) -> str:
    return _RECORDS + tag


class Events:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, events: Sequence[Event]) -> Added:
        pending: dict[str, list[Event]] = defaultdict(list)
        for event in events:
            pending[user_tag(event.user)].append(event)
        added = Added([], [])
        while pending:
            # Records first: an id that arrives after they are read then fails the commit.
            keys = [live_key(tag) for tag in pending]
            keys += (
                _id_key(t, e.id) for t, own in pending.items() for e in own if e.id is not None
            )
            found = dict(zip(keys, self._backend.get(keys), strict=True))
            taken = {key for key, value in found.items() if value is not None}
            fresh = {
                tag: new for tag, own in pending.items() if (new := _unrepeated(tag, own, taken))
            }
            changes = [_appended(tag, found[live_key(tag)], own) for tag, own in fresh.items()]
            pending = {}
            for tag, applied in zip(fresh, self._backend.commit(changes), strict=True):
                if applied:
                    added.stored.extend(fresh[tag])
                    added.unseen.extend(_unseen(found[live_key(tag)], fresh[tag]))
                else:
                    pending[tag] = fresh[tag]
        return added

    def erase(self, user: str) -> None:
        """Delete the user's events, and leave a tombstone that voids what releases know of them."""

        def wipe(record: LiveRecord) -> int:
            # The digests of event ids stay, so that a late retry cannot bring an event back.
            record.erased_at = max(time.time(), record.erased_at + 0.001)
            record.changed_at = max(record.changed_at, record.erased_at)
            return record.next_event

        self._drop_events(user, wipe)

    def trim(self, received_before: float) -> int:
        """Delete the events that arrived before a time, and count them."""

        def first_recent(record: LiveRecord) -> int:
            recent = (n for n, event in self.of([record]) if event.received >= received_before)
            return next(recent, record.next_event)

        count = 0
        for oldest in self._oldest_of_each_user():
            if oldest.received < received_before:
                count += self._drop_events(oldest.user, first_recent)
        for keys in self._backend.keys(_IDS):
            arrivals = zip(keys, self._backend.get(keys), strict=True)
            self._backend.delete(
                [key for key, at in arrivals if at and float(at) < received_before]
            )
        return count

    def any_before(self, received_before: float) -> bool:
        return any(event.received < received_before for event in self._oldest_of_each_user())

    def record_pages(self) -> Iterator[list[LiveRecord]]:
        """The live record of every user who has one, once each."""
        listed: set[str] = set()
        for page in self._backend.keys(_RECORDS):
            unlisted = [key for key in dict.fromkeys(page) if key not in listed]
            listed.update(unlisted)
            yield [LiveRecord.unpack(value) for value in self._backend.get(unlisted) if value]

    def of(self, records: Iterable[LiveRecord]) -> Iterator[tuple[int, Event]]:
        """Each user's events in order of arrival, with their numbers."""
        return self._read(
            itertools.chain.from_iterable(
                zip(itertools.repeat(record.user), range(record.first_event, record.next_event))
                for record in records
            )
        )

    def _oldest_of_each_user(self) -> Iterator[Event]:
        for page in self.record_pages():
            for _, event in self._read((record.user, record.first_event) for record in page):
                yield event

    def _read(self, places: Iterable[tuple[str, int]]) -> Iterator[tuple[int, Event]]:
        for page in paged(places, _EVENTS_PER_READ):
            values = self._backend.get([_event_key(user_tag(user), n) for user, n in page])
            for (user, number), value in zip(page, values, strict=True):
                if value:
                    yield number, Event.unpack(user, value)

    def _drop_events(self, user: str, first_to_keep: Callable[[LiveRecord], int]) -> int:
        """Delete a user's earliest events, sum up the others anew, and count those that went."""
        tag = user_tag(user)
        dropped = range(0)

        def rewrite(value: bytes | None) -> Writes:
            nonlocal dropped
            record = _record(user, value)
            dropped = range(record.first_event, first_to_keep(record))
            record.first_event, record.entries = dropped.stop, b""
            record.note(_feedback(event for _, event in self.of([record])))
            needed = record.erased_at or record.first_event < record.next_event
            writes: Writes = {_event_key(tag, number): None for number in dropped}
            return writes | {live_key(tag): record.pack() if needed else None}

        update(self._backend, live_key(tag), rewrite, even_if_full=True)
        return len(dropped)


def _appended(tag: str, value: bytes | None, events: list[Event]) -> Change:
    record = _record(events[0].user, value)
    writes: Writes = {}
    for event in events:
        writes[_event_key(tag, record.next_event)] = event.pack()
        record.next_event += 1
        record.changed_at = max(record.changed_at, event.received)
        if event.id is not None:
            writes[_id_key(tag, event.id)] = orjson.dumps(event.received)
    record.note(_feedback(events))
    return Change(live_key(tag), value, writes | {live_key(tag): record.pack()})


def _unseen(value: bytes | None, events: list[Event]) -> list[Event]:
    seen = set(_record(events[0].user, value).hashes())
    hashes = id_hashes(event.item for event in events).tolist()
    return [event for event, item_hash in zip(events, hashes, strict=True) if item_hash not in seen]


def _unrepeated(tag: str, events: list[Event], taken: set[str]) -> list[Event]:
    fresh: list[Event] = []
    for event in events:
        if event.id is not None:
            if (key := _id_key(tag, event.id)) in taken:
                continue
            taken.add(key)
        fresh.append(event)
    return fresh


def _feedback(events: Iterable[Event]) -> list[tuple[str, float, float]]:
    """Clicks and ratings. An impression without a click is not part of a user's history."""
    return [
        (event.item, event.timestamp, CLICK if event.rating is None else event.rating)
        for event in events
        if event.label != 0
    ]


def _record(user: str, value: bytes | None) -> LiveRecord:
    return LiveRecord.unpack(value) if value else LiveRecord(user)


def _event_key(tag: str, number: int) -> str:
    return f"event:{tag}:{number}"


def _id_key(tag: str, event_id: str) -> str:
    return f"{_IDS}{tag}:{digest(event_id)}"
