"""The two binary values that a request reads for a user."""

import struct
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..formats import id_hashes, require_format

MAX_LIVE_ITEMS = 50_000
"""A live record keeps this many of a user's latest items, which bounds what a request reads."""

LIVE_ENTRY = np.dtype([("hash", "<u8"), ("time", "<f8"), ("rating", "<f8")])
"""The latest click or rating of an item. A click's rating is CLICK."""
CLICK = float("inf")

_LIVE_FORMAT = 1
_LIVE_HEADER = struct.Struct("<BqqddI")


def liked_from(positive_rating: float | None) -> float:
    """The lowest live rating that is a like: the release's, or else 70% of five stars."""
    return 3.5 if positive_rating is None else positive_rating


@dataclass(slots=True)
class LiveRecord:
    """A summary of a user's events, by external id, so that it outlives every release."""

    user: str
    entries: bytes = b""
    """A LIVE_ENTRY for each item, latest first."""
    first_event: int = 0
    next_event: int = 0
    """With `first_event`, the range of the numbers under which the events themselves are kept."""
    erased_at: float = 0.0
    changed_at: float = 0.0
    """When the latest event or erasure arrived."""

    def pack(self) -> bytes:
        state = self.first_event, self.next_event, self.erased_at, self.changed_at
        header = _LIVE_HEADER.pack(_LIVE_FORMAT, *state, len(self.entries))
        return header + self.entries + self.user.encode()

    @classmethod
    def unpack(cls, value: bytes) -> Self:
        require_format(value[0], _LIVE_FORMAT, "events")
        _, *state, size = _LIVE_HEADER.unpack_from(value)
        end = _LIVE_HEADER.size + size
        return cls(value[end:].decode(), value[_LIVE_HEADER.size : end], *state)

    def note(self, feedback: list[tuple[str, float, float]]) -> None:
        """Take in (item, time, rating) in order of arrival. An item's latest feedback stands."""
        fresh = np.array([(0, time, rating) for _, time, rating in feedback], LIVE_ENTRY)
        fresh["hash"] = id_hashes(item for item, _, _ in feedback)
        entries = np.concatenate([fresh[::-1], np.frombuffer(self.entries, LIVE_ENTRY)])
        entries = entries[np.argsort(-entries["time"], kind="stable")]
        _, latest = np.unique(entries["hash"], return_index=True)
        self.entries = entries[np.sort(latest)[:MAX_LIVE_ITEMS]].tobytes()

    def hashes(self) -> list[int]:
        return np.frombuffer(self.entries, LIVE_ENTRY)["hash"].tolist()
