"""Where each user stands on each item, so that a like counts once and can be withdrawn.

Each pair of a user and an item has a small value of its own. An event therefore finds out whether
it changes the item's count without reading the user's history.
"""

from typing import NamedTuple, Self

import orjson

from ..formats import require_format

_FORMAT = 1

CountChange = tuple[int, float, float, int]
"""The fields of a COUNT_ROW."""


def pair_key(tag: str, item_hash: int) -> str:
    return f"pair:{tag}:{item_hash:x}"


class PairState(NamedTuple):
    event: int = 0
    """The number of the user's last event on the item. The pair is erased or trimmed with it."""
    time: float = 0.0
    """The Unix time of the latest click, rating or return."""
    liked_at: float | None = None
    """The time at which the user's like is counted, or None if they do not like the item."""

    def pack(self) -> bytes:
        return orjson.dumps([_FORMAT, *self])

    @classmethod
    def unpack(cls, value: bytes) -> Self:
        version, *fields = orjson.loads(value)
        require_format(version, _FORMAT, "events")
        return cls(*fields)

    def after(self, event: int, time: float, liked: bool) -> "PairState":
        """The pair after some feedback. Any that is dated before the latest changes nothing."""
        if time < self.time:
            return self._replace(event=event)
        counted_at = time if self.liked_at is None else self.liked_at
        return PairState(event, time, counted_at if liked else None)

    def count_changes(self, item_hash: int, later: "PairState") -> list[CountChange]:
        if self.liked_at is None and later.liked_at is not None:
            return [(item_hash, later.liked_at, later.time, 1)]
        if self.liked_at is not None and later.liked_at is None:
            return [(item_hash, self.liked_at, later.time, -1)]
        return []
