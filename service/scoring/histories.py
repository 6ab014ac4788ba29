"""Merges the trained and live records of a batch of users into their histories."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.head_inputs import Histories
from ...store.bundle.users import TRAINED_ENTRY
from ...store.live.records import LIVE_ENTRY, liked_from
from ...store.store import UserRecords
from ..release.loaded import LoadedRelease


class StoredHistories(Histories):
    """One row for each of `records`, with each item once."""

    def __init__(self, records: Sequence[UserRecords], loaded: LoadedRelease) -> None:
        self.records, self._loaded = records, loaded
        serving = loaded.manifest.serving
        trained = [user.trained.entries if user.trained else b"" for user in records]
        entries, counts = _joined(trained, TRAINED_ENTRY)
        items, times, liked = entries["item"], entries["time"], entries["liked"]
        if any(user.live for user in records):
            live = [user.live.entries if user.live else b"" for user in records]
            entries, live_counts = _joined(live, LIVE_ENTRY)
            threshold = liked_from(serving.positive_rating)
            rows = np.tile(np.arange(len(records)), 2).repeat(live_counts + counts)
            positions = loaded.catalogue.positions_of_hashes(entries["hash"])
            items = np.concatenate([np.where(entries["quantity"] < 0, -1, positions), items])
            # A trained row that is dated in the future must not outrank a later live event.
            times = np.concatenate([entries["time"], np.minimum(times, loaded.manifest.cutoff)])
            liked = np.concatenate([entries["rating"] >= threshold, liked])
            kept = _latest_of_each_item(rows, items, times)
            items, times, liked = items[kept], times[kept], liked[kept]
            counts = np.bincount(rows[kept], minlength=len(records)).tolist()
        self._times, self._starts = times, [0, *itertools.accumulate(counts)]
        super().__init__(
            np.array(self._starts),
            items,
            liked,
            max_neighbours=serving.max_neighbours,
            uses_dislikes=serving.uses_dislikes,
        )
        self.personal = [degree > 0 for degree in self.degrees.tolist()]
        """Whether each row has a like to personalise from."""

    def seen(self, row: int, since: float | None = None) -> NDArray[np.int32]:
        """The items that a row clicked or rated: all of them, or those from a Unix time on."""
        span = slice(self._starts[row], self._starts[row + 1])
        items = self.items[span]
        return items if since is None else items[self.times(span) >= since]

    def entries(self, row: int) -> list[tuple[int, bool]]:
        """A row's (item, liked), latest first."""
        span = slice(self._starts[row], self._starts[row + 1])
        return list(zip(self.items[span].tolist(), self.liked[span].tolist(), strict=True))

    def times(self, entries: slice | NDArray[np.intp]) -> NDArray[np.float64]:
        times = self._times[entries].astype(np.float64)
        return np.where(times > 0, times, self._loaded.manifest.created.timestamp())

    def history_vectors(self, items: NDArray[np.int32]) -> NDArray[Any]:
        return self._loaded.catalogue.history_vectors[items]

    def user_embeddings(self, rows: NDArray[np.integer]) -> NDArray[np.float32]:
        width = self._loaded.manifest.serving.user_embedding_width
        blank = np.zeros(width, np.float32).tobytes()
        trained = (self.records[row].trained for row in rows.tolist())
        joined = b"".join(record.embedding or blank if record else blank for record in trained)
        return np.frombuffer(joined, np.float32).reshape(len(rows), width)


def _joined(blobs: list[bytes], entry: np.dtype[Any]) -> tuple[NDArray[Any], list[int]]:
    return np.frombuffer(b"".join(blobs), entry), [len(blob) // entry.itemsize for blob in blobs]


def _latest_of_each_item(
    rows: NDArray[np.intp], items: NDArray[np.int32], times: NDArray[np.float64]
) -> NDArray[np.intp]:
    """The places of each row's known items, once each and latest first. Ties keep their order."""
    # Whole milliseconds make one integer key of the row and the time.
    order = np.argsort((rows << 43) - (times * 1000).astype(np.int64), kind="stable")
    order = order[items[order] >= 0]
    # As np.unique(return_index=True), but with a sort that need not be stable and is far quicker.
    pairs = (rows[order] << 32) + items[order]
    by_pair = pairs.argsort()
    runs = np.flatnonzero(np.diff(pairs[by_pair], prepend=-1))
    return order[np.sort(np.minimum.reduceat(by_pair, runs))]
