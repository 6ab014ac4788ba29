"""Erases a user's events, and trims old ones.

Both first move the user's live record past the events, which takes effect at once. The keys are
then deleted in small steps that no writer can hold up and that any process can resume.
"""

import itertools
from collections.abc import Iterable, Iterator

from ...common.iterables import paged
from ..backends.base import Backend, Writes, update
from ..formats import id_hashes, user_tag
from .event import Event
from .event_keys import ID_PREFIX, TICK_SECONDS, event_key, record_or_new
from .events import Events
from .impressions import impressions_key, without_earlier
from .pairs import PairState, pair_key
from .records import LiveRecord, live_key

_EVENTS_PER_SWEEP = 1000


class EventRemoval:
    def __init__(self, backend: Backend, events: Events) -> None:
        self._backend, self._events = backend, events

    def erase(self, user: str, if_changed_at: float | None = None) -> bool:
        """Void the user's events and what releases know of them. `sweep` then deletes the keys.

        The digests of their event ids stay, so that a late retry cannot bring an event back.
        With `if_changed_at`, it does nothing and returns false if the record has changed since.
        """
        key, shown = live_key(user_tag(user)), impressions_key(user_tag(user))
        erased = False

        def tombstone(value: bytes | None) -> Writes:
            nonlocal erased
            record = record_or_new(self._backend, user, value)
            if not (erased := if_changed_at in (None, record.changed_at)):
                return {}
            # It is later than all their events even if a clock was wrong.
            record.erased_at = max(self._backend.now(), record.changed_at + TICK_SECONDS)
            record.changed_at = record.erased_at
            record.first_event, record.entries = record.next_event, b""
            return record.drop_pages(record.next_page) | {key: record.pack(), shown: None}

        update(self._backend, key, tombstone, even_if_full=True, replicated=True)
        return erased

    def trim(self, received_before: float) -> int:
        """Delete the events that arrived before a time, and count them."""
        count = 0
        for page in self._events.record_pages():
            old = {e.user for e in self._oldest(page) if e.received < received_before}
            for record in page:
                if record.user in old:
                    count += self._trim(record, received_before)
                if record.user in old or record.first_stored < record.first_event:
                    self.sweep(record.user)
        for keys in self._backend.keys(ID_PREFIX):
            arrivals = zip(keys, self._backend.get(keys), strict=True)
            self._backend.delete(
                [key for key, at in arrivals if at and float(at) < received_before]
            )
        return count

    def _trim(self, record: LiveRecord, received_before: float) -> int:
        recent = (n for n, event in self._events.of([record]) if event.received >= received_before)
        first_kept, key = next(recent, record.next_event), live_key(user_tag(record.user))

        def advance(value: bytes | None) -> Writes:
            current = record_or_new(self._backend, record.user, value)
            shown = impressions_key(user_tag(record.user))
            writes = {shown: without_earlier(self._backend.get([shown])[0], received_before)}
            return current.trim(self._backend, first_kept) | writes | {key: current.pack()}

        update(self._backend, key, advance, even_if_full=True)
        return first_kept - record.first_event

    def sweep(self, user: str) -> None:
        """Delete the keys of the user's erased and trimmed events, a bounded number at a time."""
        tag = user_tag(user)
        record = record_or_new(self._backend, user, self._backend.get([live_key(tag)])[0])
        swept = range(record.first_stored, record.first_event)
        for numbers in paged(swept, _EVENTS_PER_SWEEP):
            items = {event.item for _, event in self._events.read((user, n) for n in numbers)}
            keys = [pair_key(tag, item) for item in id_hashes(items).tolist()]
            pairs = zip(keys, self._backend.get(keys), strict=True)
            # The events name the pairs, so the pairs go first in case this is interrupted.
            self._backend.delete(
                [k for k, v in pairs if v and PairState.unpack(v).event < swept.stop]
            )
            self._backend.delete([event_key(tag, number) for number in numbers])

        def advance(value: bytes | None) -> Writes:
            current = record_or_new(self._backend, user, value)
            current.first_stored = max(current.first_stored, swept.stop)
            needed = current.erased_at or current.first_stored < current.next_event
            return {live_key(tag): current.pack() if needed else None}

        if swept:
            update(self._backend, live_key(tag), advance, even_if_full=True)

    def any_before(self, received_before: float) -> bool:
        oldest = itertools.chain.from_iterable(map(self._oldest, self._events.record_pages()))
        return any(event.received < received_before for event in oldest)

    def _oldest(self, records: Iterable[LiveRecord]) -> Iterator[Event]:
        return (event for _, event in self._events.read((r.user, r.first_event) for r in records))
