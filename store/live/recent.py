"""Reads users' latest events without reading their whole histories."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..backends.base import Backend
from ..formats import user_tag
from .event import Event
from .events import Events
from .records import LiveRecord, live_key

MAX_EVENTS_PER_USER = 1000

_FIRST_STEP = 4


class RecentEvents:
    def __init__(self, backend: Backend, events: Events) -> None:
        self._backend, self._events = backend, events

    def since(self, times: Mapping[str, float]) -> Iterator[Event]:
        """Each user's events that arrived after their time, up to a limit, in no order."""
        values = self._backend.get([live_key(user_tag(user)) for user in times])
        unread = [LiveRecord.unpack(value) for value in values if value]
        read = 0
        # Most users need one short step. Steps double, so that the others need only a few.
        while unread and (step := min(read + _FIRST_STEP, MAX_EVENTS_PER_USER - read)):
            spans = [
                replace(r, first_event=max(r.first_event, r.next_event - step)) for r in unread
            ]
            finished = set[str]()
            for _, event in self._events.of(spans):
                if event.received > times[event.user]:
                    yield event
                else:
                    finished.add(event.user)
            unread = [
                replace(record, next_event=span.first_event)
                for record, span in zip(unread, spans, strict=True)
                if record.user not in finished and span.first_event > record.first_event
            ]
            read += step
