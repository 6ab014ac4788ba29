"""Changes to the catalogue, as a log from which compaction drops whatever was overwritten."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

import orjson

from ...common.iterables import paged
from ..backends.base import Backend, Change
from .item_change import ItemChange, followed_by
from .log import Log

_CHANGES_PER_ENTRY = 500


class CatalogueLog:
    """The catalogue's version is the log's position."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._log = Log(backend, "catalogue", _merged)
        self.version_key = self._log.position_key
        self.version = self._log.position
        self.compact = self._log.compact

    def append(self, changes: Sequence[ItemChange]) -> None:
        hides = any(change.hidden for change in changes)
        self._log.append(*_entries(changes), replicated=hides)

    def stream(self, version: int) -> tuple[Iterator[ItemChange], int]:
        """The changes from a version to the latest, and that version. See `Log.stream`."""
        entries, latest, _ = self._log.stream(version)
        return _changes(entries), latest

    def claim(self, job: str, holder: str, seconds: float) -> bool:
        """Take or renew a lease, so that only one replica works out a change."""
        key, now = f"catalogue-lease:{job}", self._backend.now()
        [value] = self._backend.get([key])
        owner, until = orjson.loads(value) if value else (holder, now)
        if owner != holder and now < until <= now + seconds:
            return False
        lease = Change(key, value, {key: orjson.dumps([holder, now + seconds])})
        return all(self._backend.commit([lease]))

    def revise(self, revised: Callable[[list[ItemChange]], list[ItemChange]]) -> None:
        """Append the changes that `revised` gives for each item's merged changes.

        What is written meanwhile is appended again after them, so that it is never overwritten.
        """
        changes, version = self.stream(0)
        newer: dict[str, list[ItemChange]] = {}
        for page in paged(filter(None, map(revised, _by_item(changes))), _CHANGES_PER_ENTRY):
            while True:
                changes, version = self.stream(version)
                for change in changes:
                    newer[change.item] = followed_by(newer.get(change.item, []), change)
                entries = _entries(
                    c for merged in page for c in (*merged, *newer.get(merged[0].item, ()))
                )
                if appended := self._log.append_at(version, *entries):
                    version = appended
                    break


def _entries(changes: Iterable[ItemChange]) -> Iterator[list[dict[str, Any]]]:
    return paged(map(ItemChange.stored, changes), _CHANGES_PER_ENTRY)


def _changes(entries: Iterable[Any]) -> Iterator[ItemChange]:
    return (ItemChange(**fields) for entry in entries for fields in entry)


def _merged(entries: Iterable[Any]) -> Iterator[list[dict[str, Any]]]:
    return _entries(change for merged in _by_item(_changes(entries)) for change in merged)


def _by_item(changes: Iterable[ItemChange]) -> Iterator[list[ItemChange]]:
    """Each item's merged changes, with the items in order of first mention.

    They are gathered in a temporary file, since a serving worker has no memory to spare for them.
    """
    with closing(sqlite3.connect("", check_same_thread=False)) as db:
        db.execute("CREATE TABLE merged (item TEXT UNIQUE, changes BLOB)")
        for page in paged(changes, _CHANGES_PER_ENTRY):
            merged: dict[str, list[ItemChange]] = {change.item: [] for change in page}
            known = (
                f"SELECT item, changes FROM merged WHERE item IN ({','.join('?' * len(merged))})"
            )
            merged |= {item: _unpack(value) for item, value in db.execute(known, list(merged))}
            for change in page:
                merged[change.item] = followed_by(merged[change.item], change)
            db.execute(
                f"INSERT INTO merged VALUES {','.join(['(?, ?)'] * len(merged))} "
                "ON CONFLICT (item) DO UPDATE SET changes = excluded.changes",
                [cell for item, kept in merged.items() for cell in (item, _pack(kept))],
            )
        for (value,) in db.execute("SELECT changes FROM merged ORDER BY rowid"):
            yield _unpack(value)


def _pack(changes: list[ItemChange]) -> bytes:
    return orjson.dumps([change.stored() for change in changes])


def _unpack(value: bytes) -> list[ItemChange]:
    return list(_changes([orjson.loads(value)]))
