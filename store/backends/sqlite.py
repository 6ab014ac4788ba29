"""The SQLite backend keeps a store in one file, which processes on one machine can share."""

import shutil
import sqlite3
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ...common.errors import UnavailableError
from ...common.iterables import paged
from .base import Capacity, Change, in_batches

_KEYS_PER_QUERY = 900
_WAIT_FOR_WRITER_SECONDS = 30


class SqliteBackend:
    def __init__(self, path: Path, prefix: str) -> None:
        self._prefix = prefix.encode()
        self._path = path.absolute()
        self.location = str(self._path)
        self._idle: deque[sqlite3.Connection] = deque()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._connection() as db:
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB)")

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._connection() as db:
            return self._read(db, keys)

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        for batch in in_batches(entries):
            with self._transaction() as db:
                self._write(db, batch)

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        applied: list[bool] = []
        if not changes:
            return applied
        with self._transaction() as db:
            for change in changes:
                applied.append(self._read(db, [change.guard]) == [change.expected])
                if applied[-1]:
                    self._write(db, change.writes)
        return applied

    def keys(self, prefix: str) -> Iterator[list[str]]:
        start = self._prefix + prefix.encode()
        end = start + b"\xff"  # No UTF-8 text holds this byte.
        while True:
            with self._connection() as db:
                page = db.execute(
                    "SELECT key FROM entries WHERE key >= ? AND key < ? ORDER BY key LIMIT ?",
                    (start, end, _KEYS_PER_QUERY),
                ).fetchall()
            if not page:
                return
            yield [key[len(self._prefix) :].decode() for (key,) in page]
            start = page[-1][0] + b"\0"

    def delete(self, keys: Sequence[str]) -> None:
        with self._transaction() as db:
            self._write(db, dict.fromkeys(keys))

    def capacity(self) -> Capacity:
        return Capacity(shutil.disk_usage(self._path.parent).free)

    def now(self) -> float:
        return time.time()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def _connection(self) -> Generator[sqlite3.Connection]:
        """Lend a connection, so that a thread that reads never waits for one that writes."""
        try:
            try:
                db = self._idle.pop()
            except IndexError:
                db = sqlite3.connect(
                    self._path,
                    timeout=_WAIT_FOR_WRITER_SECONDS,
                    isolation_level=None,
                    check_same_thread=False,
                )
                db.execute("PRAGMA secure_delete = ON")  # An erased history must not linger.
            try:
                yield db
            finally:
                self._idle.append(db)
        except sqlite3.Error as error:
            raise UnavailableError(f"the SQLite store {self._path} failed: {error}") from error

    @contextmanager
    def _transaction(self) -> Generator[sqlite3.Connection]:
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            yield db

    def _read(self, db: sqlite3.Connection, keys: Sequence[str]) -> list[bytes | None]:
        wanted = [self._prefix + key.encode() for key in keys]
        found: dict[bytes, bytes] = {}
        for page in paged(wanted, _KEYS_PER_QUERY):
            slots = ",".join("?" * len(page))
            found.update(db.execute(f"SELECT key, value FROM entries WHERE key IN ({slots})", page))
        return [found.get(key) for key in wanted]

    def _write(self, db: sqlite3.Connection, writes: Mapping[str, bytes | None]) -> None:
        for key, value in writes.items():
            stored = self._prefix + key.encode()
            if value is None:
                db.execute("DELETE FROM entries WHERE key = ?", (stored,))
            else:
                db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?)", (stored, value))
