"""Reads the live data that earlier versions stored in forms that are no longer written.

Format 1 kept a user's whole history in their record, and had no pairs. Format 2 sealed older
entries in pages, which had no version. The entries of both lack a type, a quantity and a basket.
"""

import struct
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ..backends.base import Backend, Writes, get_in_pages
from ..formats import id_hashes
from .log import length_at
from .pairs import PairState, pair_key

_HEADER_1 = struct.Struct("<BqqddI")
_HEADER_2 = struct.Struct("<B5qddI")
_ENTRY_1 = np.dtype([("hash", "<u8"), ("time", "<f8"), ("rating", "<f8")])
_ENTRY_2 = np.dtype([*_ENTRY_1.descr, ("event", "<u8")])
# An entry is now one of format 2 followed by these bytes: no type, a quantity of 1 and no basket.
_ADDED_FIELDS = struct.pack("<IfI", 0, 1.0, 0)
_BLANK_ENTRY = bytes(_ENTRY_2.itemsize) + _ADDED_FIELDS
_OPAQUE_ENTRY_2 = np.dtype(f"V{_ENTRY_2.itemsize}")
_MAX_UPGRADED_PAIRS = 5000
_TRENDING = "log:{trending}"
_TRENDING_ENTRIES = 10_000


def record_fields(value: bytes) -> tuple[Any, ...]:
    """The fields of a `LiveRecord` in order, from a value of format 1 or 2."""
    if value[0] == 2:
        _, *state, size = _HEADER_2.unpack_from(value)
        end = _HEADER_2.size + size
        return value[end:].decode(), upgraded_entries(value[_HEADER_2.size : end]), *state
    _, first_event, next_event, erased_at, changed_at, size = _HEADER_1.unpack_from(value)
    user, entries = value[_HEADER_1.size + size :].decode(), _entries_of_format_1(value).tobytes()
    numbers = first_event, first_event, next_event, 0, 0
    return user, upgraded_entries(entries), *numbers, erased_at, changed_at


def is_unversioned_page(page: bytes) -> bool:
    """Entries have an even size in every format, so a version byte makes a page's length odd."""
    return len(page) % 2 == 0


def upgraded_entries(entries: bytes) -> bytes:
    """Entries of format 2, from a record or a page, as LIVE_ENTRY values."""
    old = np.frombuffer(entries, _OPAQUE_ENTRY_2)
    upgraded = bytearray(_BLANK_ENTRY * len(old))
    np.ndarray(len(old), _OPAQUE_ENTRY_2, upgraded, 0, len(_BLANK_ENTRY))[:] = old
    return bytes(upgraded)


def predates_pairs(value: bytes) -> bool:
    return value[0] == 1


def pairs_of_history(tag: str, value: bytes, min_rating: float) -> Writes:
    """The latest pairs of a record that was stored before there were pairs."""
    entries = _entries_of_format_1(value)[:_MAX_UPGRADED_PAIRS].tolist()
    return {
        pair_key(tag, item): PairState().after(number, time, rating >= min_rating).pack()
        for item, time, rating, number in entries
    }


def trending(backend: Backend) -> list[dict[str, list[Any]]]:
    """The latest likes, which were kept as a list of [item, time], as an entry of `Counts`."""
    end = length_at(int(backend.get([_TRENDING])[0] or 0))
    keys = (f"{_TRENDING}:entry:{n}" for n in range(max(end - _TRENDING_ENTRIES, 0), end))
    values = filter(None, get_in_pages(backend, keys, 100))
    likes = [like for value in values for like in orjson.loads(value)[2]]
    hashes, times = id_hashes(item for item, _ in likes).tolist(), [time for _, time in likes]
    return [{"hash": hashes, "time": times, "changed": times, "likes": [1] * len(likes)}]


def _entries_of_format_1(value: bytes) -> NDArray[Any]:
    """A record's history, as entries of format 2."""
    _, _, next_event, _, _, size = _HEADER_1.unpack_from(value)
    stored = np.frombuffer(value[_HEADER_1.size : _HEADER_1.size + size], _ENTRY_1)
    entries: NDArray[Any] = np.zeros(len(stored), _ENTRY_2)
    entries[["hash", "time", "rating"]] = stored
    # The entries do not say which event made them, so they stay until the last of those goes.
    entries["event"] = max(next_event - 1, 0)
    return entries
