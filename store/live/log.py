"""A list of JSON entries that any number of processes append to and read.

A position is a count of entries with a random stamp, and each entry names the position before it.
So a reader notices a log that was restored from a backup, even if it has since grown again.

Compaction merges the entries into a snapshot, from which new readers start. It is due once the
entries outweigh the snapshot, so its cost for each entry is constant and the log stays bounded.
"""

import contextlib
import itertools
import secrets
import time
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

_FORMAT = 2
_STAMP_BITS = 20
_VALUES_PER_READ = 20
_KEYS_PER_DELETE = 1000
_BYTES_PER_KEY = 200
_MIN_BYTES_TO_COMPACT = 1 << 18
_LEASE_SECONDS = 300
_PAGES_PER_WRITE = 10
# A server compacts on a thread, which rests often so that requests keep most of the interpreter.
_WORK_SECONDS = 0.002
_REST_PER_WORK = 4


class LogGapError(UnreadableError):
    """The log no longer continues from a position, so its reader must start again from 0."""


class _LeaseLostError(Exception):
    """Another process is compacting the log, or the store was restored."""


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
        while entries and not self.append_at(None, *entries, replicated=replicated):
            pass

    def append_at(self, end: int | None, *entries: Any, replicated: bool = False) -> int | None:
        """Append only if the log ends at `end`, if that is given, and no other writer comes first.

        Returns the new position, or None if nothing was appended.
        """
        current, size = self._backend.get([self.position_key, self._bytes_key])
        position, size, writes = int(current or 0), int(size or 0), {}
        if end not in (None, position):
            return None
        for number, entry in enumerate(entries, length_at(position)):
            value = writes[self._entry_key(number)] = orjson.dumps([_FORMAT, position, entry])
            position = ((number + 1) << _STAMP_BITS) + secrets.randbits(_STAMP_BITS)
            size += len(value) + _BYTES_PER_KEY
        writes |= {self.position_key: b"%d" % position, self._bytes_key: b"%d" % size}
        change = Change(self.position_key, current, writes, replicated=replicated)
        return position if all(self._backend.commit([change])) else None

    def since(self, position: int) -> Tail[Any]:
        """What was appended after a position. From 0, the snapshot and all that follows it."""
        entries, end, snapshot = self.stream(position)
        return Tail(list(entries), end, snapshot)

    def stream(self, position: int) -> tuple[Iterator[Any], int, int]:
        """The fields of `since`, but the entries are read as they are used, and may raise then."""
        snapshot, end = self._backend.get([self._snapshot_key, self.position_key])
        end = int(end or 0)
        if not position:
            start = _Snapshot.parse(snapshot)
            return self._from_snapshot(start, end), end, start.position
        return self._entries(position, end), end, 0

    def compact(self, *, only_if_due: bool = False) -> None:
        """Take a new snapshot. What it replaces is deleted next time, so no reader is cut off.

        `only_if_due` is for servers, so it also works at a pace that leaves time for requests.
        """
        keys = [self._snapshot_key, self.position_key, self._bytes_key]
        stored, *numbers = self._backend.get(keys)
        state, (end, appended) = _Snapshot.parse(stored), (int(n or 0) for n in numbers)
        # A log from version 0.1.0 has no byte count, so its entries count too.
        keys_added = length_at(end) - length_at(state.position)
        added = max(appended - state.appended, keys_added * _BYTES_PER_KEY)
        due = added > max(state.size, _MIN_BYTES_TO_COMPACT)
        if not end or (only_if_due and not due) or state.leased_until > self._backend.now():
            return

        def save(**changes: Any) -> None:
            nonlocal stored, state
            changes["format"] = _FORMAT
            changes.setdefault("leased_until", self._backend.now() + _LEASE_SECONDS)
            expected, state = stored, state.model_copy(update=changes)
            stored = state.model_dump_json().encode()
            change = Change(self._snapshot_key, expected, {self._snapshot_key: stored}, True)
            if not all(self._backend.commit([change])):
                raise _LeaseLostError

        rested, renewed = time.thread_time(), time.monotonic()

        def steps(values: Iterable[Any]) -> Iterator[Any]:
            """Between values, rest and renew the lease as needed."""
            nonlocal rested, renewed
            for value in values:
                if only_if_due and (worked := time.thread_time() - rested) > _WORK_SECONDS:
                    time.sleep(worked * _REST_PER_WORK)
                    rested = time.thread_time()
                if time.monotonic() - renewed > _LEASE_SECONDS / 3:
                    save()
                    renewed = time.monotonic()
                yield value

        def write_snapshot() -> None:
            merged = steps(self._merge(steps(self._from_snapshot(state, end))))
            count = size = 0
            for pages in paged(map(orjson.dumps, merged), _PAGES_PER_WRITE):
                keys = self._page_keys(end, range(count, count + len(pages)))
                count, size = count + len(pages), size + sum(map(len, pages))
                save(unused=(end, count))
                self._backend.put(zip(keys, pages, strict=True))
            replaced = state.position, state.pages
            save(position=end, pages=count, size=size, appended=appended, unused=replaced)

        with contextlib.suppress(_LeaseLostError):
            save()
            try:
                self._delete_replaced(state)
                save(first_stored=length_at(state.position))
                if end != state.position:
                    write_snapshot()
            finally:
                save(leased_until=0.0)

    def _from_snapshot(self, snapshot: _Snapshot, end: int) -> Iterator[Any]:
        if not snapshot.position:
            yield from self._initial()
        yield from self._read(self._page_keys(snapshot.position, range(snapshot.pages)))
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
        position, pages = snapshot.unused
        keys = itertools.chain(
            map(self._entry_key, entries), self._page_keys(position, range(pages))
        )
        for page in paged(keys, _KEYS_PER_DELETE):
            self._backend.delete(page)

    def _entry_key(self, number: int) -> str:
        return f"{self.position_key}:entry:{number}"

    def _page_keys(self, position: int, pages: range) -> list[str]:
        return [f"{self.position_key}:page:{n}:{length_at(position)}" for n in pages]

    def _gap(self) -> LogGapError:
        return LogGapError(f"the store lost part of the {self._name} log; restore a backup")


def length_at(position: int) -> int:
    return position >> _STAMP_BITS
