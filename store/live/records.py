"""A user's live record: their clicks, ratings and returns in the form that a request reads.

The record holds the latest few entries. Older ones are sealed in pages under keys of their own, so
an event writes a bounded number of bytes however long the history is.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...common.errors import UnreadableError
from ..backends.base import Backend, Writes, get_in_pages
from ..formats import id_hashes, require_format, user_tag
from . import old_formats

MAX_LIVE_ENTRIES = 50_000
"""At least this many of a user's latest clicks and ratings are served. It bounds a read."""

LIVE_ENTRY = np.dtype(
    [
        ("hash", "<u8"),
        ("time", "<f8"),
        ("rating", "<f8"),
        ("event", "<u8"),
        ("type", "<u4"),
        ("quantity", "<f4"),
        ("basket", "<u4"),
    ]
)
"""A `Feedback` as it is stored, with the hash of its item."""
CLICK = float("inf")

LIVE_FORMAT = 3
RECORD_PREFIX = "live:"

_HEADER = struct.Struct("<B5qddI")
_PAGE_VERSION = bytes([LIVE_FORMAT])
_PAGE_ENTRIES = 128
_PAGE_BYTES = _PAGE_ENTRIES * LIVE_ENTRY.itemsize
_MAX_PAGES = -(-MAX_LIVE_ENTRIES // _PAGE_ENTRIES)
_PAGES_PER_READ = 1000


def live_key(tag: str) -> str:
    return RECORD_PREFIX + tag


def liked_from(positive_rating: float | None) -> float:
    """The lowest live rating that is a like: the release's, or else 70% of five stars."""
    return 3.5 if positive_rating is None else positive_rating


class Feedback(NamedTuple):
    """A click, a rating or a return. The defaults make a plain click."""

    item: str
    time: float
    rating: float = CLICK
    """CLICK for a click or a return."""
    event: int = 0
    """The number of its event."""
    type: int = 0
    """The `name_hash` of the event's `model_type`, or 0. A basket implies a purchase."""
    quantity: float = 1.0
    """Negative for a return, and -inf for one that cancels the whole purchase."""
    basket: int = 0
    """The `name_hash` of the basket's id, or 0."""

    def is_like(self, min_rating: float) -> bool:
        return self.rating >= min_rating and self.quantity >= 0


@dataclass(slots=True)
class LiveRecord:
    """It names users and items by external id, so that it outlives every release."""

    user: str
    entries: bytes = b""
    """The LIVE_ENTRY values that are in no page yet, latest arrival first."""
    first_stored: int = 0
    """Events from this number up to `first_event` were erased or trimmed, and await deletion."""
    first_event: int = 0
    next_event: int = 0
    first_page: int = 0
    next_page: int = 0
    erased_at: float = 0.0
    changed_at: float = 0.0
    """When the latest event or erasure arrived."""

    def pack(self) -> bytes:
        numbers = self.first_stored, self.first_event, self.next_event
        state = *numbers, self.first_page, self.next_page, self.erased_at, self.changed_at
        header = _HEADER.pack(LIVE_FORMAT, *state, len(self.entries))
        return header + self.entries + self.user.encode()

    @classmethod
    def unpack(cls, value: bytes) -> Self:
        if value[0] != LIVE_FORMAT:
            require_format(value[0], LIVE_FORMAT, "events")
            return cls(*old_formats.record_fields(value))
        _, *state, size = _HEADER.unpack_from(value)
        end = _HEADER.size + size
        return cls(value[end:].decode(), value[_HEADER.size : end], *state)

    def prepend(self, feedback: Sequence[Feedback]) -> None:
        """Take in feedback, given in order of arrival."""
        entries: NDArray[Any] = np.array([(0, *entry[1:]) for entry in feedback], LIVE_ENTRY)
        entries["hash"] = id_hashes(entry.item for entry in feedback)
        self.entries = entries[::-1].tobytes() + self.entries

    def seal(self) -> Writes:
        """Move full pages out of the record, and return the writes that must go with it."""
        writes: Writes = {}
        for end in range(len(self.entries), _PAGE_BYTES - 1, -_PAGE_BYTES):
            page = self.entries[end - _PAGE_BYTES : end]
            writes[self._page_key(self.next_page)] = _PAGE_VERSION + page
            self.next_page += 1
        self.entries = self.entries[: len(self.entries) % _PAGE_BYTES]
        return writes | self.drop_pages(self.next_page - _MAX_PAGES)

    def drop_pages(self, before: int) -> Writes:
        dropped = range(self.first_page, before)
        self.first_page = max(self.first_page, before)
        return dict.fromkeys(map(self._page_key, dropped))

    def trim(self, backend: Backend, first_event: int) -> Writes:
        """Remove the entries of earlier events, and return the writes that must go with it."""
        self.first_event = max(self.first_event, first_event)
        self.entries = self._untrimmed(self.entries)
        keys = self.page_keys()[::-1]
        pages = [self._untrimmed(_page_entries(page or b"")) for page in backend.get(keys)]
        emptied = next((number for number, page in enumerate(pages) if page), len(pages))
        # Entries are in order of arrival, so only the oldest page that is left can have changed.
        oldest = {keys[emptied]: _PAGE_VERSION + pages[emptied]} if emptied < len(pages) else {}
        return self.drop_pages(self.first_page + emptied) | oldest

    def page_keys(self) -> list[str]:
        """Latest first."""
        return list(map(self._page_key, reversed(range(self.first_page, self.next_page))))

    def _untrimmed(self, entries: bytes | memoryview) -> bytes:
        array = np.frombuffer(entries, LIVE_ENTRY)
        return array[array["event"] >= self.first_event].tobytes()

    def _page_key(self, number: int) -> str:
        return f"history:{user_tag(self.user)}:{number}"


def read_pages(backend: Backend, records: Sequence[LiveRecord]) -> bool:
    """Add each record's pages to its `entries`, for reading only.

    Returns false if a writer deleted a page meanwhile, and the records must be read again.
    """
    keys = [record.page_keys() for record in records]
    values = get_in_pages(
        backend, (key for page_keys in keys for key in page_keys), _PAGES_PER_READ
    )
    for record, page_keys in zip(records, keys, strict=True):
        pages = [page for _ in page_keys if (page := next(values))]
        if len(pages) < len(page_keys):
            [stored] = backend.get([live_key(user_tag(record.user))])
            if not stored or LiveRecord.unpack(stored) != record:
                return False
            raise UnreadableError("the store lost part of a user's history; restore a backup")
        record.entries = b"".join([record.entries, *map(_page_entries, pages)])
    return True


def _page_entries(page: bytes) -> bytes | memoryview:
    if old_formats.is_unversioned_page(page):
        return old_formats.upgraded_entries(page)
    require_format(page[0], LIVE_FORMAT, "events")
    return memoryview(page)[1:]
