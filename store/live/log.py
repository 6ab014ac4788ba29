"""A list of JSON entries that any number of processes append to and follow.

A position is a count of entries with a random stamp, and each entry names the position before it.
So a reader notices a log that was restored from a backup, even if it has since grown again.
"""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import orjson

from ...common.errors import UnavailableError
from ..backends.base import Backend, Writes, get_in_pages, update
from ..formats import require_format

_Entry = TypeVar("_Entry")

_FORMAT = 1
_STAMP_BITS = 20
_ENTRIES_PER_READ = 100


class LogGapError(UnavailableError):
    """The log no longer leads on from a position. Its reader must start again from 0."""


@dataclass(frozen=True)
class Tail(Generic[_Entry]):
    entries: list[_Entry]
    position: int
    """Where to go on from."""


def length_at(position: int) -> int:
    return position >> _STAMP_BITS


class Log:
    def __init__(self, backend: Backend, name: str, keep: int | None = None) -> None:
        """`keep` limits the log to its latest entries."""
        self._backend = backend
        self._name = name
        self._keep = keep
        # The braces put every key of a log in one slot of a Redis Cluster.
        self.position_key = f"log:{{{name}}}"
        self.entry_prefix = f"{self.position_key}:entry:"

    def position(self) -> int:
        return int(self._backend.get([self.position_key])[0] or 0)

    def append(self, *entries: Any) -> None:
        """All of them or none."""

        def extend(value: bytes | None) -> Writes:
            position = int(value or 0)
            writes: Writes = {}
            for number, entry in enumerate(entries, length_at(position)):
                before, position = position, _new_position(number + 1)
                writes[self._key(number)] = orjson.dumps([_FORMAT, before, entry])
                if self._keep and number >= self._keep:
                    writes[self._key(number - self._keep)] = None
            return writes | {self.position_key: b"%d" % position}

        if entries:
            update(self._backend, self.position_key, extend)

    def since(self, position: int) -> Tail[Any]:
        """What was appended after a position. From 0, all that is kept."""
        end = self.position()
        if self._keep and not position:
            kept = self._read(max(length_at(end) - self._keep, 0), length_at(end))
            return Tail([link[1] for link in kept if link], end)
        links = list(self._read(length_at(position), length_at(end)))
        whole = [link for link in links if link]
        if len(whole) < len(links) or position != (whole[0][0] if whole else end):
            raise LogGapError(f"the store lost part of the {self._name} log; restore a backup")
        return Tail([entry for _, entry in whole], end)

    def _read(self, start: int, end: int) -> Iterator[tuple[int, Any] | None]:
        """Each entry with the position before it, or None for one that is gone."""
        keys = map(self._key, range(start, end))
        for value in get_in_pages(self._backend, keys, _ENTRIES_PER_READ):
            if value is None:
                yield None
            else:
                version, *link = orjson.loads(value)
                require_format(version, _FORMAT, f"a {self._name} log")
                yield link[0], link[1]

    def _key(self, number: int) -> str:
        return f"{self.entry_prefix}{number}"


def _new_position(length: int) -> int:
    return (length << _STAMP_BITS) + secrets.randbits(_STAMP_BITS)
