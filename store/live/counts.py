"""Live counts for each item over time, which every replica shares and decays for its own release.

Workers append rows to a log. Compaction adds up an item's rows within buckets of time that widen
with age, so the table stays small and can still be decayed at any half-life. Items are named by
the hashes of their ids, so a count may arrive before its item does. No row names a user.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..backends.base import Backend
from .log import Log, LogGapError

_WHEN = [("hash", "<u8"), ("time", "<f8"), ("changed", "<f8")]
COUNT_ROW = np.dtype([*_WHEN, ("likes", "<i4")])
"""At the time `changed`, the counts of `time` changed. The two differ when a like is withdrawn."""

_OF_ITEM = [("exposure", "<f4"), ("clicks", "<i4"), ("skips", "<i4")]
IMPRESSION_ROW = np.dtype([*_WHEN, *_OF_ITEM, ("predicted", "<f4"), ("observed", "<i4")])
"""`exposure` counts an item's impressions, clicked or not, each weighted by its context.

The last two counters are clicks too, in rows that have the hash of a release's id.
"""

MAX_ROWS = 250_000
_ROWS_PER_ENTRY = 5000
_BUCKETS_PER_DOUBLING = (8, 4, 2, 1)
_FIRST_BUCKET_SECONDS = 10.0
_DOUBLINGS = 28


@dataclass(frozen=True)
class CountTable:
    """The rows up to one position of the log. Two readers at that position hold the same rows."""

    rows: NDArray[Any] = field(default_factory=lambda: np.empty(0, COUNT_ROW))
    position: int | None = None
    snapshot: int = 0


class Counts:
    """One log of counts. A counter that is added to `row` reads as zero in the stored rows.

    Args:
        cutoffs: Gives the time up to which each release that is kept was trained.
        initial: Gives the entries that come before the first one.
    """

    def __init__(
        self,
        backend: Backend,
        name: str,
        row: np.dtype[Any],
        cutoffs: Callable[[], Sequence[float]],
        initial: Callable[[], list[Any]] = list,
    ) -> None:
        self._row, self._cutoffs, self._now = row, cutoffs, backend.now
        self._log = Log(backend, name, self._merged, initial)
        self.compact, self.position_key = self._log.compact, self._log.position_key

    def append(self, changes: Sequence[tuple[Any, ...]]) -> None:
        rows = np.array(changes, self._row)
        # A time from a clock that ran fast would make every later like look old.
        for name in ("time", "changed"):
            rows[name] = rows[name].clip(max=self._now())
        self._log.append(*_entries(rows))

    def latest(self, known: CountTable) -> CountTable:
        """Bring a table up to date. It is returned as it is if nothing has changed."""
        if self.is_current(known) and (added := self.after(known)):
            if added.position == known.position:
                return known
            return replace(added, rows=np.concatenate([known.rows, added.rows]))
        return self.whole()

    def is_current(self, known: CountTable) -> bool:
        """Compaction rounds times, so every reader must soon switch to a new snapshot."""
        if not known.position:
            return known.position == 0 == self._log.position()
        return known.snapshot == self._log.snapshot_position()

    def after(self, known: CountTable) -> CountTable | None:
        """Only the rows that follow a table's, or None if the log no longer continues from it."""
        try:
            tail = self._log.since(known.position or 0)
        except LogGapError:
            return None
        return CountTable(self._rows(tail.entries), tail.position, tail.snapshot or known.snapshot)

    def whole(self) -> CountTable:
        tail = self._log.since(0)
        return CountTable(self._rows(tail.entries), tail.position, tail.snapshot)

    def _merged(self, entries: Iterable[Any]) -> Iterator[dict[str, list[Any]]]:
        return _entries(compacted(self._rows(entries), self._cutoffs()))

    def _rows(self, entries: Iterable[dict[str, list[Any]]]) -> NDArray[Any]:
        parts = [np.empty(0, self._row)]
        for columns in entries:
            parts.append(part := np.zeros(len(columns["hash"]), self._row))
            for name in columns.keys() & set(self._row.names or ()):
                part[name] = columns[name]
        return np.concatenate(parts)


def compacted(rows: NDArray[Any], cutoffs: Sequence[float]) -> NDArray[Any]:
    """At most MAX_ROWS rows, with the same totals on each side of every cutoff.

    Rows that all releases were trained on are dropped. If the widest buckets still give too many
    rows, so are those with the smallest counts for their age.
    """
    rows = rows[rows["changed"] > min(cutoffs, default=0.0)]
    if not len(rows):
        return rows
    now = rows["changed"].max()
    for density in _BUCKETS_PER_DOUBLING:
        ages = _FIRST_BUCKET_SECONDS * np.exp2(np.arange(_DOUBLINGS * density) / density)
        rows = _bucketed(rows, np.unique([*(now - ages), *cutoffs]))
        if len(rows) <= MAX_ROWS:
            return rows
    totals = np.sum([np.abs(rows[name]) for name in _counters(rows)], axis=0)
    worth = totals / (now - rows["time"] + _FIRST_BUCKET_SECONDS)
    return rows[np.sort(np.argsort(-worth, kind="stable")[:MAX_ROWS])]


def _bucketed(rows: NDArray[Any], edges: NDArray[np.float64]) -> NDArray[Any]:
    """Move each time to the mean of its bucket, and add up the rows that then coincide."""
    times = np.concatenate([rows["time"], rows["changed"]])
    buckets, size = edges.searchsorted(times), len(edges) + 1
    weights = np.tile(np.sum([np.abs(rows[name]) for name in _counters(rows)], axis=0), 2)
    # Times are taken from a near origin, so that rounding cannot move a mean across an edge.
    origins = np.append(edges, times.max())
    offsets = np.bincount(buckets, weights * (times - origins[buckets]), size)
    means = origins + offsets / np.bincount(buckets, weights, size).clip(min=1)

    hashes, items = np.unique(rows["hash"], return_inverse=True)
    shape = size, size, len(hashes)
    keys = np.ravel_multi_index((*np.split(buckets, 2), items), shape)
    keys, groups = np.unique(keys, return_inverse=True)
    time, changed, item = np.unravel_index(keys, shape)
    merged = np.zeros(len(keys), rows.dtype)
    merged["hash"], merged["time"], merged["changed"] = hashes[item], means[time], means[changed]
    for name in _counters(rows):
        merged[name] = np.bincount(groups, rows[name])
    return merged[np.any([merged[name] for name in _counters(rows)], axis=0)]


def _entries(rows: NDArray[Any]) -> Iterator[dict[str, list[Any]]]:
    for start in range(0, len(rows), _ROWS_PER_ENTRY):
        part = rows[start : start + _ROWS_PER_ENTRY]
        yield {name: part[name].tolist() for name in rows.dtype.names or ()}


def _counters(rows: NDArray[Any]) -> Sequence[str]:
    return (rows.dtype.names or ())[len(_WHEN) :]
