"""The key-value interface of a store. The code for releases and events uses only this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...common.iterables import paged

EVICTION_WARNING = (
    "Redis may evict releases and events; set its maxmemory-policy to noeviction, and if its INFO "
    "shows no policy, also add maxmemory_policy=noeviction to the options in the store's URL"
)
FULL_WARNING = (
    "the store is full and refuses events; give it more memory, or run `kni releases prune` "
    "or `kni events archive --retention-days`"
)

REQUEST_TIMEOUT = 1.0
"""A server waits this many seconds for a reply from Redis, since its own client is waiting."""
JOB_TIMEOUT = 30.0

_BATCH_KEYS = 1000
_BATCH_BYTES = 1 << 20

Writes = dict[str, bytes | None]


@dataclass(frozen=True)
class Change:
    """Writes that happen together, and only if `guard` still holds `expected`.

    None stands for an absent key: expect it to create a key, write it to delete one.
    """

    guard: str
    expected: bytes | None
    writes: Writes
    even_if_full: bool = False
    """Set this on a small change that is needed to empty or manage a full store."""
    replicated: bool = False
    """Set this on a change that a failover must not lose.

    Where the primary has replicas, `commit` raises UnavailableError unless one of them confirms
    the change in time. The change may have been applied all the same. A retry that finds nothing
    left to write should still commit, with empty `writes`, to confirm the first attempt.
    """


@dataclass(frozen=True)
class Capacity:
    free_bytes: int | None
    """This is None if the store reports no limit."""
    evicts: bool = False
    """This is true unless the store is known to keep every key when it is full."""


class Backend(Protocol):
    """Stores bytes by key. Threads may share it, and a failure raises UnavailableError."""

    location: str
    """Names the store for people, with no password."""

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        """Read many keys in one round trip."""
        ...

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        """Write a stream of any length, in batches that do not hold readers up."""
        ...

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        """Apply each change whole or not at all, and say which were applied."""
        ...

    def keys(self, prefix: str) -> Iterator[list[str]]:
        """Yield pages of the keys with this prefix, in no order. A key may come twice."""
        ...

    def delete(self, keys: Sequence[str]) -> None: ...

    def capacity(self) -> Capacity: ...

    def now(self) -> float:
        """Return the store's time in Unix seconds. This seldom costs a round trip."""
        ...

    def close(self) -> None: ...


def update(
    backend: Backend,
    key: str,
    rewrite: Callable[[bytes | None], Writes],
    *,
    even_if_full: bool = False,
    replicated: bool = False,
) -> None:
    """Commit `rewrite(the key's value)`, and start again if another writer changed the key."""
    while True:
        [current] = backend.get([key])
        change = Change(key, current, rewrite(current), even_if_full, replicated)
        if not (change.writes or replicated) or all(backend.commit([change])):
            return


def get_in_pages(backend: Backend, keys: Iterable[str], size: int) -> Iterator[bytes | None]:
    """Read any number of keys, in pages that do not hold other readers up."""
    for page in paged(keys, size):
        yield from backend.get(page)


def in_batches(entries: Iterable[tuple[str, bytes]]) -> Iterator[dict[str, bytes]]:
    """Group entries into writes that are short in both keys and bytes."""
    batch: dict[str, bytes] = {}
    size = 0
    for key, value in entries:
        batch[key] = value
        size += len(value)
        if len(batch) >= _BATCH_KEYS or size >= _BATCH_BYTES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
