"""Live events and erasures, kept for each user and outside any release.

Each event has a key of its own, numbered within its user. It is written in one commit with the
user's live record, which guards the commit, so that concurrent writers lose nothing.

Erasing and trimming first move the record past the events, which takes effect at once. The keys
are then deleted in small steps that no writer can hold up and that any process can resume.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import orjson

from ...common.event_types import PURCHASE, model_type
from ...common.iterables import paged
from ..backends.base import Backend, Change, Writes, update
from ..formats import digest, id_hashes, user_tag
from . import old_formats
from .event import Event, LikeRule
from .impressions import impressions_key, with_impressions, without_earlier
from .pairs import CountChange, PairState, pair_key
from .records import LIVE_ENTRY, RECORD_PREFIX, Feedback, LiveRecord, live_key
from .spellings import respelled

_IDS = "event-id:"
_EVENTS_PER_STEP = 1000
# Each of a user's events arrives at least this much later than the one before.
_TICK_SECONDS = 1e-6

ImpressionChange = tuple[int, float, float, float, int, int, float, int]
"""The fields of an IMPRESSION_ROW."""


class Added(NamedTuple):
    stored: list[Event]
    """The events that were not repeats of an id."""
    likes: list[Event]
    """Those of them that are clicks or high ratings."""
    count_changes: list[CountChange]
    impressions: list[ImpressionChange]


class Events:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def add(self, events: Sequence[Event], rule: LikeRule | None = None) -> Added:
        """Store events. One whose id its user already has is ignored."""
        pending: dict[str, list[Event]] = defaultdict(list)
        plain = respelled(self._backend, (event.user for event in events))
        for given in events:
            event = replace(given, user=plain[given.user]) if given.user in plain else given
            pending[user_tag(event.user)].append(event)
        added = Added([], [], [], [])
        while pending:
            drafts = self._drafts(pending, rule or LikeRule())
            applied = self._backend.commit([change for change, _ in drafts.values()])
            retried: dict[str, list[Event]] = {}
            for (tag, (_, outcome)), done in zip(drafts.items(), applied, strict=True):
                if done and outcome:
                    added.stored.extend(outcome.stored)
                    added.likes.extend(outcome.likes)
                    added.count_changes.extend(outcome.count_changes)
                    added.impressions.extend(outcome.impressions)
                else:
                    retried[tag] = pending[tag]
            pending = retried
        return added

    def _drafts(
        self, pending: Mapping[str, list[Event]], rule: LikeRule
    ) -> dict[str, tuple[Change, Added | None]]:
        """The change that stores each user's events, or one that must come before it."""
        hashes = {tag: id_hashes(e.item for e in batch).tolist() for tag, batch in pending.items()}
        # The records are read first, so a write that lands after them fails the commit.
        keys = list(map(live_key, pending))
        keys += (
            _id_key(t, e.id) for t, batch in pending.items() for e in batch if e.id is not None
        )
        keys += {pair_key(tag, item) for tag, batch in hashes.items() for item in batch}
        keys += map(impressions_key, pending if rule.exposure else ())
        found = dict(zip(keys, self._backend.get(keys), strict=True))

        records = {
            t: self._record(batch[0].user, found[live_key(t)]) for t, batch in pending.items()
        }
        pairs: dict[str, PairState] = {}
        unknown: dict[str, tuple[LiveRecord, set[int]]] = {}
        for tag, record in records.items():
            for item in hashes[tag]:
                value = found[key := pair_key(tag, item)]
                if value and (pair := PairState.unpack(value)).event >= record.first_event:
                    pairs[key] = pair
                else:
                    unknown.setdefault(tag, (record, set()))[1].add(item)
        pairs |= rule.trained_pairs(unknown) if unknown else {}

        drafts: dict[str, tuple[Change, Added | None]] = {}
        for tag, record in records.items():
            value, outcome = found[live_key(tag)], None
            if value and old_formats.predates_pairs(value):
                writes = old_formats.pairs_of_history(tag, value, rule.min_rating)
            else:
                fresh = _unrepeated(tag, zip(pending[tag], hashes[tag], strict=True), found)
                writes, outcome = _append(tag, record, fresh, pairs, rule)
                if shown := [(row[0], row[1], bool(row[4])) for row in outcome.impressions]:
                    key = impressions_key(tag)
                    writes[key] = with_impressions(found[key], shown)
            if writes or not outcome:
                writes |= record.seal() | {live_key(tag): record.pack()}
                drafts[tag] = Change(live_key(tag), value, writes), outcome
        return drafts

    def erase(self, user: str, if_changed_at: float | None = None) -> bool:
        """Void the user's events and what releases know of them. `sweep` then deletes the keys.

        The digests of their event ids stay, so that a late retry cannot bring an event back.
        With `if_changed_at`, it does nothing and returns false if the record has changed since.
        """
        key, shown = live_key(user_tag(user)), impressions_key(user_tag(user))
        erased = False

        def tombstone(value: bytes | None) -> Writes:
            nonlocal erased
            record = self._record(user, value)
            if not (erased := if_changed_at in (None, record.changed_at)):
                return {}
            # It is later than all their events even if a clock was wrong.
            record.erased_at = max(self._backend.now(), record.changed_at + _TICK_SECONDS)
            record.changed_at = record.erased_at
            record.first_event, record.entries = record.next_event, b""
            return record.drop_pages(record.next_page) | {key: record.pack(), shown: None}

        update(self._backend, key, tombstone, even_if_full=True, replicated=True)
        return erased

    def trim(self, received_before: float) -> int:
        """Delete the events that arrived before a time, and count them."""
        count = 0
        for page in self.record_pages():
            old = {e.user for e in self._oldest(page) if e.received < received_before}
            for record in page:
                if record.user in old:
                    count += self._trim(record, received_before)
                if record.user in old or record.first_stored < record.first_event:
                    self.sweep(record.user)
        for keys in self._backend.keys(_IDS):
            arrivals = zip(keys, self._backend.get(keys), strict=True)
            self._backend.delete(
                [key for key, at in arrivals if at and float(at) < received_before]
            )
        return count

    def _trim(self, record: LiveRecord, received_before: float) -> int:
        recent = (n for n, event in self.of([record]) if event.received >= received_before)
        first_kept, key = next(recent, record.next_event), live_key(user_tag(record.user))

        def advance(value: bytes | None) -> Writes:
            current = self._record(record.user, value)
            shown = impressions_key(user_tag(record.user))
            writes = {shown: without_earlier(self._backend.get([shown])[0], received_before)}
            return current.trim(self._backend, first_kept) | writes | {key: current.pack()}

        update(self._backend, key, advance, even_if_full=True)
        return first_kept - record.first_event

    def sweep(self, user: str) -> None:
        """Delete the keys of the user's erased and trimmed events, a bounded number at a time."""
        tag = user_tag(user)
        record = self._record(user, self._backend.get([live_key(tag)])[0])
        swept = range(record.first_stored, record.first_event)
        for numbers in paged(swept, _EVENTS_PER_STEP):
            items = {event.item for _, event in self._read((user, n) for n in numbers)}
            keys = [pair_key(tag, item) for item in id_hashes(items).tolist()]
            pairs = zip(keys, self._backend.get(keys), strict=True)
            # The events name the pairs, so the pairs go first in case this is interrupted.
            self._backend.delete(
                [k for k, v in pairs if v and PairState.unpack(v).event < swept.stop]
            )
            self._backend.delete([_event_key(tag, number) for number in numbers])

        def advance(value: bytes | None) -> Writes:
            current = self._record(user, value)
            current.first_stored = max(current.first_stored, swept.stop)
            needed = current.erased_at or current.first_stored < current.next_event
            return {live_key(tag): current.pack() if needed else None}

        if swept:
            update(self._backend, live_key(tag), advance, even_if_full=True)

    def any_before(self, received_before: float) -> bool:
        oldest = itertools.chain.from_iterable(map(self._oldest, self.record_pages()))
        return any(event.received < received_before for event in oldest)

    def record_pages(self) -> Iterator[list[LiveRecord]]:
        """The live record of every user who has one, once each."""
        listed: set[str] = set()
        for page in self._backend.keys(RECORD_PREFIX):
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

    def type_names(self, record: LiveRecord) -> dict[int, str]:
        """The name of each type in the record's entries, by its hash."""
        entries = np.frombuffer(record.entries, LIVE_ENTRY)
        hashes, latest = np.unique(entries["type"], return_index=True)
        hash_of = dict(zip(entries["event"][latest].tolist(), hashes.tolist(), strict=True))
        events = self._read((record.user, number) for number in hash_of)
        return {hash_of[n]: model_type(e.event or PURCHASE) for n, e in events if hash_of[n]}

    def _oldest(self, records: Iterable[LiveRecord]) -> Iterator[Event]:
        return (event for _, event in self._read((r.user, r.first_event) for r in records))

    def _read(self, places: Iterable[tuple[str, int]]) -> Iterator[tuple[int, Event]]:
        for page in paged(places, _EVENTS_PER_STEP):
            values = self._backend.get([_event_key(user_tag(user), n) for user, n in page])
            for (user, number), value in zip(page, values, strict=True):
                if value:
                    yield number, Event.unpack(user, value)

    def _record(self, user: str, value: bytes | None) -> LiveRecord:
        if value:
            return LiveRecord.unpack(value)
        # Numbering starts from the clock, so a user who returns after all their events were
        # trimmed never reuses a number that a slow sweep may still delete.
        first = int(self._backend.now() / _TICK_SECONDS)
        return LiveRecord(user, first_stored=first, first_event=first, next_event=first)


def _unrepeated(
    tag: str, events: Iterable[tuple[Event, int]], found: dict[str, bytes | None]
) -> Iterator[tuple[Event, int]]:
    for event, item in events:
        if event.id is not None:
            if found[key := _id_key(tag, event.id)] is not None:
                continue
            found[key] = b""
        yield event, item


def _append(
    tag: str,
    record: LiveRecord,
    events: Iterable[tuple[Event, int]],
    pairs: dict[str, PairState],
    rule: LikeRule,
) -> tuple[Writes, Added]:
    """Add events, each with its item's hash, to a record. Return the writes that go with it."""
    writes: Writes = {}
    added, feedback = Added([], [], [], []), list[Feedback]()
    for event, item in events:
        event = _arriving_after(event, record.changed_at)
        number, record.changed_at = record.next_event, event.received
        record.next_event += 1
        added.stored.append(event)
        writes[_event_key(tag, number)] = event.pack()
        if event.id is not None:
            writes[_id_key(tag, event.id)] = orjson.dumps(event.received)
        if rule.exposure and (clicked := rule.outcome(event)) is not None:
            counts = (
                rule.exposure(event.context or {}, event.timestamp),
                int(clicked),
                int(not clicked),
            )
            added.impressions.append((item, event.timestamp, event.timestamp, *counts, 0, 0))
        if entry := rule.feedback(event, number):
            feedback.append(entry)
            if liked := entry.is_like(rule.min_rating):
                added.likes.append(event)
            before = pairs.get(key := pair_key(tag, item), PairState())
            pairs[key] = before.after(number, event.timestamp, liked)
            writes[key] = pairs[key].pack()
            added.count_changes.extend(before.count_changes(item, pairs[key]))
    record.prepend(feedback)
    return writes, added


def _arriving_after(event: Event, earlier: float) -> Event:
    """Keep a user's events and erasures in their order of arrival, whatever the clocks said."""
    if event.received > earlier:
        return event
    received = earlier + _TICK_SECONDS
    timestamp = received if event.timestamp == event.received else event.timestamp
    return replace(event, timestamp=timestamp, received=received)


def _event_key(tag: str, number: int) -> str:
    return f"event:{tag}:{number}"


def _id_key(tag: str, event_id: str) -> str:
    return f"{_IDS}{tag}:{digest(event_id)}"
