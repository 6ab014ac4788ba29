"""A list of JSON entries that any number of processes append to and read.

A position is a count of entries with a random stamp, and each entry names the position before it.
So a reader notices a log that was restored from a backup, even if it has since grown again.

Compaction merges the entries into a snapshot, from which new readers start. It is due once the
entries outweigh the snapshot, so its cost for each entry is constant and the log stays bounded.
"""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import orjson
from pydantic import BaseModel

from ...common.errors import UnreadableError
from ...common.iterables import paged
from ..backends.base import Backend, Change, get_in_pages
from ..formats import require_format

_Entry = TypeVar("_Entry")

_FORMAT = 1
_STAMP_BITS = 20
_VALUES_PER_READ = 20
_KEYS_PER_DELETE = 1000
_BYTES_PER_KEY = 200
_MIN_BYTES_TO_COMPACT = 1 << 18
_LEASE_SECONDS = 300


class LogGapError(UnreadableError):
    """The log no longer continues from a position, so its reader must start again from 0."""


@dataclass(frozen=True)
class Tail(Generic[_Entry]):
    entries: list[_Entry]
    position: int
    """Where to read on from."""
    snapshot: int = 0
    """The position of the snapshot that the entries begin with, if they begin with one."""


class _Snapshot(BaseModel):
    format: int = _FORMAT
    position: int = 0
    pages: int = 0
    size: int = 0
    """The bytes in its pages."""
    appended: int = 0
    """The bytes that had been appended to the log when it was taken."""
    first_stored: int = 0
    """The number of the oldest entry that is not deleted yet."""
    unused: tuple[int, int] = (0, 0)
    """The position and page count of a snapshot that was replaced or never finished."""
    leased_until: float = 0.0
    """Until this time, one process is compacting and the others leave it alone."""

    @classmethod
    def parse(cls, value: bytes | None) -> Self:
        fields = orjson.loads(value) if value else {}
        require_format(fields.get("format", _FORMAT), _FORMAT, "a snapshot")
        return cls.model_validate(fields)


class Log:
    """One named log.

    Args:
        name: Names the log in keys and errors.
        merge: Turns entries into fewer or smaller entries that have the same effect.
        initial: Gives the entries that come before the first one.
    """

    def __init__(
        self,
        backend: Backend,
        name: str,
        merge: Callable[[Iterable[Any]], Iterable[Any]] = list,
        initial: Callable[[], list[Any]] = list,
    ) -> None:
        self._backend, self._name, self._merge, self._initial = backend, name, merge, initial
        # The braces put every key of a log in one slot of a Redis Cluster.
        self.position_key = f"log:{{{name}}}"
        self._snapshot_key = f"{self.position_key}:snapshot"
        self._bytes_key = f"log-bytes:{{{name}}}"

    def position(self) -> int:
        return int(self._backend.get([self.position_key])[0] or 0)

    def snapshot_position(self) -> int:
        return _Snapshot.parse(self._backend.get([self._snapshot_key])[0]).position

    def append(self, *entries: Any, replicated: bool = False) -> None:
        """Append all of the entries or none. See `Change.replicated` for the flag."""
        while entries:
            current, size = self._backend.get([self.position_key, self._bytes_key])
            position, size, writes = int(current or 0), int(size or 0), {}
            for number, entry in enumerate(entries, length_at(position)):
                value = writes[self._entry_key(number)] = orjson.dumps([_FORMAT, position, entry])
                position = ((number + 1) << _STAMP_BITS) + secrets.randbits(_STAMP_BITS)
                size += len(value) + _BYTES_PER_KEY
            writes |= {self.position_key: b"%d" % position, self._bytes_key: b"%d" % size}
            change = Change(self.position_key, current, writes, replicated=replicated)
            if all(self._backend.commit([change])):
                return

    def since(self, position: int) -> Tail[Any]:
        """What was appended after a position. From 0, the snapshot and all that follows it."""
        snapshot, end = self._backend.get([self._snapshot_key, self.position_key])
        end = int(end or 0)
        if position:
            return Tail(list(self._entries(position, end)), end)
        start = _Snapshot.parse(snapshot)
        return Tail(list(self._from_snapshot(start, end)), end, start.position)

    def compact(self, *, only_if_due: bool = False) -> None:
        """Take a new snapshot. What it replaces is deleted next time, so no reader is cut off."""
        keys = [self._snapshot_key, self.position_key, self._bytes_key]
        stored, *numbers = self._backend.get(keys)
        state, (end, appended) = _Snapshot.parse(stored), (int(n or 0) for n in numbers)
        # A log from version 0.1.0 has no byte count, so its entries count too.
        keys_added = length_at(end) - length_at(state.position)
        added = max(appended - state.appended, keys_added * _BYTES_PER_KEY)
        due = added > max(state.size, _MIN_BYTES_TO_COMPACT)
        if not end or (only_if_due and not due) or state.leased_until > self._backend.now():
            return

        def save(**changes: Any) -> bool:
            nonlocal stored, state
            expected, state = stored, state.model_copy(update=changes)
            stored = state.model_dump_json().encode()
            change = Change(self._snapshot_key, expected, {self._snapshot_key: stored}, True)
            return all(self._backend.commit([change]))

        if not save(leased_until=self._backend.now() + _LEASE_SECONDS):
            return
        try:
            self._delete_replaced(state)
            if save(first_stored=length_at(state.position)) and end != state.position:
                pages = list(map(orjson.dumps, self._merge(self._from_snapshot(state, end))))
                if save(unused=(end, len(pages))):
                    self._backend.put(zip(self._page_keys(end, len(pages)), pages, strict=True))
                    replaced, size = (state.position, state.pages), sum(map(len, pages))
                    save(
                        position=end,
                        pages=len(pages),
                        size=size,
                        appended=appended,
                        unused=replaced,
                    )
        finally:
            save(leased_until=0.0)

    def _from_snapshot(self, snapshot: _Snapshot, end: int) -> Iterator[Any]:
        if not snapshot.position:
            yield from self._initial()
        yield from self._read(self._page_keys(snapshot.position, snapshot.pages))
        yield from self._entries(snapshot.position, end)

    def _entries(self, position: int, end: int) -> Iterator[Any]:
        numbers = range(length_at(position), length_at(end))
        if not numbers and position != end:
            raise self._gap()
        links = self._read(map(self._entry_key, numbers))
        for number, (version, *link) in zip(numbers, links, strict=True):
            require_format(version, _FORMAT, f"a {self._name} log")
            if number == numbers.start and link[0] != position:
                raise self._gap()
            yield link[1]

    def _read(self, keys: Iterable[str]) -> Iterator[Any]:
        for value in get_in_pages(self._backend, keys, _VALUES_PER_READ):
            if value is None:
                raise self._gap()
            yield orjson.loads(value)

    def _delete_replaced(self, snapshot: _Snapshot) -> None:
        entries = range(snapshot.first_stored, length_at(snapshot.position))
        keys = [*map(self._entry_key, entries), *self._page_keys(*snapshot.unused)]
        for page in paged(keys, _KEYS_PER_DELETE):
            self._backend.delete(page)

    def _entry_key(self, number: int) -> str:
        return f"{self.position_key}:entry:{number}"

    def _page_keys(self, position: int, pages: int) -> list[str]:
        return [f"{self.position_key}:page:{n}:{length_at(position)}" for n in range(pages)]

    def _gap(self) -> LogGapError:
        return LogGapError(f"the store lost part of the {self._name} log; restore a backup")


def length_at(position: int) -> int:
    return position >> _STAMP_BITS
