"""Reads the live data that version 0.1.0 stored in forms that are no longer written."""

import struct
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ..backends.base import Backend, get_in_pages
from ..formats import id_hashes
from .log import length_at

_RECORD_HEADER = struct.Struct("<BqqddI")
_RECORD_ENTRY = np.dtype([("hash", "<u8"), ("time", "<f8"), ("rating", "<f8")])
_TRENDING = "log:{trending}"
_TRENDING_ENTRIES = 10_000


def live_record(value: bytes, entry: np.dtype[Any]) -> dict[str, Any]:
    """The fields of a `LiveRecord`, from a value that held the user's whole history."""
    _, first_event, next_event, erased_at, changed_at, size = _RECORD_HEADER.unpack_from(value)
    end = _RECORD_HEADER.size + size
    stored = np.frombuffer(value[_RECORD_HEADER.size : end], _RECORD_ENTRY)
    entries: NDArray[Any] = np.zeros(len(stored), entry)
    entries[["hash", "time", "rating"]] = stored
    # The entries do not say which event made them, so they stay until the last of those goes.
    entries["event"] = max(next_event - 1, 0)
    return {
        "user": value[end:].decode(),
        "entries": entries.tobytes(),
        "first_stored": first_event,
        "first_event": first_event,
        "next_event": next_event,
        "erased_at": erased_at,
        "changed_at": changed_at,
    }


def trending(backend: Backend) -> list[dict[str, list[Any]]]:
    """The latest likes, which were kept as a list of [item, time], as an entry of `Counts`."""
    end = length_at(int(backend.get([_TRENDING])[0] or 0))
    keys = (f"{_TRENDING}:entry:{n}" for n in range(max(end - _TRENDING_ENTRIES, 0), end))
    values = filter(None, get_in_pages(backend, keys, 100))
    likes = [like for value in values for like in orjson.loads(value)[2]]
    hashes, times = id_hashes(item for item, _ in likes).tolist(), [time for _, time in likes]
    return [{"hash": hashes, "time": times, "changed": times, "likes": [1] * len(likes)}]
