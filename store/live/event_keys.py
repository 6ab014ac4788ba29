"""Where events are stored. Each has a key of its own, numbered within its user."""

from ..backends.base import Backend
from ..formats import digest
from .records import LiveRecord

ID_PREFIX = "event-id:"
# Each of a user's events arrives at least this much later than the one before.
TICK_SECONDS = 1e-6


def event_key(tag: str, number: int) -> str:
    return f"event:{tag}:{number}"


def id_key(tag: str, event_id: str) -> str:
    return f"{ID_PREFIX}{tag}:{digest(event_id)}"


def record_or_new(backend: Backend, user: str, value: bytes | None) -> LiveRecord:
    if value:
        return LiveRecord.unpack(value)
    # Numbering starts from the clock, so a user who returns after all their events were
    # trimmed never reuses a number that a slow sweep may still delete.
    first = int(backend.now() / TICK_SECONDS)
    return LiveRecord(user, first_stored=first, first_event=first, next_event=first)
