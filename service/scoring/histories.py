"""Merges the trained and live records of a batch of users, and their carts, into histories."""

import itertools
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.entries import Entries, distinct, merged_quantities, standing
from ...common.histories import Histories
from ...store.bundle.users import entry_bytes, trained_entries
from ...store.live.records import LIVE_ENTRY, liked_from
from ...store.store import UserRecords
from ..release.loaded import LoadedRelease

CART = 2**32 - 1
"""The basket of the live entries that stand for a request's cart."""

# The log of an old export would otherwise make all that came before a live click look ancient.
_MAX_SILENCE = 86_400.0


def live_entries(stored: NDArray[Any], loaded: LoadedRelease) -> Entries:
    """An array of LIVE_ENTRY as a release reads it. An item that it does not know is -1."""
    min_rating = liked_from(loaded.manifest.serving.positive_rating)
    return Entries(
        loaded.catalogue.positions_of_hashes(stored["hash"]),
        stored["time"],
        (stored["rating"] >= min_rating) & (stored["quantity"] >= 0),
        loaded.event_types.numbers(stored["type"]),
        stored["quantity"],
        stored["basket"],
    )


class StoredHistories(Histories):
    """One row for each of `records`."""

    def __init__(self, records: Sequence[UserRecords], loaded: LoadedRelease) -> None:
        self.records, self._loaded = records, loaded
        manifest, serving = loaded.manifest, loaded.manifest.serving
        trained = [user.trained.entries if user.trained else b"" for user in records]
        stored = trained_entries(b"".join(trained), manifest.format)
        entries = Entries(*(stored[name] for name in stored.dtype.names or ()))
        counts = [len(blob) // entry_bytes(manifest.format) for blob in trained]
        has_live, carts = any(user.live for user in records), None
        if has_live or not serving.all_entries_stand:
            rows = np.arange(len(records)).repeat(counts)
            if has_live:
                rows, entries = self._with_live(rows, entries)
            kept = standing(rows, entries, loaded.event_types.purchases, repeats=serving.in_order)
            if len(kept) < len(rows):
                rows, entries = rows[kept], entries.take(kept)
            counts = np.bincount(rows, minlength=len(records)).tolist()
            if serving.baskets:
                carts = np.bincount(rows[entries.baskets == CART], minlength=len(records))
        self._times, self._starts = entries.times, [0, *itertools.accumulate(counts)]
        super().__init__(
            np.array(self._starts),
            self._as_trained(entries, counts, has_live),
            carts,
            max_neighbours=serving.max_neighbours,
            uses_dislikes=serving.uses_dislikes,
        )
        self.personal = [degree > 0 for degree in self.degrees.tolist()]
        """Whether each row has a like to personalise from."""

    def span(self, row: int) -> slice:
        """The places of a row's entries."""
        return slice(self._starts[row], self._starts[row + 1])

    def seen(self, row: int, since: float | None, *, returning: bool = True) -> NDArray[np.int32]:
        """The items that a row clicked or rated, perhaps more than once each.

        Args:
            since: If given, only entries from this Unix time on count.
            returning: Whether entries after which items come back count.
        """
        span = self.span(row)
        items = self.entries.items[span]
        if returning and since is None:
            return items
        if not (returning or self._any_final):
            return items[:0]
        kept = np.ones(len(items), bool) if returning else self._final[span]
        return items[kept if since is None else kept & (self._dated(self._times[span]) >= since)]

    def left_out(
        self, row: int, since: float | None, include_seen: bool | None
    ) -> NDArray[np.int32]:
        """The seen items that a row's lists do not have. None leaves that to the release."""
        if include_seen:
            return self.entries.items[:0]
        all_seen = include_seen is False or not self._loaded.manifest.serving.in_order
        return self.seen(row, since, returning=all_seen)

    @property
    def times(self) -> NDArray[np.float64]:
        """[entries]: Unix times, where `entries` has them as the model reads them."""
        return self._dated(self._times)

    @cached_property
    def _final(self) -> NDArray[np.bool_]:
        """[entries]: whether the item does not come back after it."""
        return ~(self.entries.liked & self._loaded.event_types.returning[self.entries.types])

    @cached_property
    def _any_final(self) -> bool:
        return bool(self._final.any())

    def history_vectors(self, items: NDArray[np.int32]) -> NDArray[Any]:
        return self._loaded.catalogue.history_vectors[items]

    def user_embeddings(self, rows: NDArray[np.integer]) -> NDArray[np.float32]:
        width = self._loaded.manifest.serving.user_embedding_width
        blank = np.zeros(width, np.float32).tobytes()
        trained = (self.records[row].trained for row in rows.tolist())
        joined = b"".join(record.profile[: len(blank)] if record else blank for record in trained)
        return np.frombuffer(joined, np.float32).reshape(len(rows), width)

    def _with_live(
        self, rows: NDArray[np.intp], trained: Entries
    ) -> tuple[NDArray[np.intp], Entries]:
        """Each row's distinct entries of known items, latest first. Ties keep their order."""
        loaded = self._loaded
        blobs = [user.live.entries if user.live else b"" for user in self.records]
        stored = np.frombuffer(b"".join(blobs), LIVE_ENTRY)
        live = live_entries(stored, loaded)
        counts = [len(blob) // LIVE_ENTRY.itemsize for blob in blobs]
        rows = np.concatenate([np.arange(len(blobs)).repeat(counts), rows])
        # A trained row that is dated in the future must not outrank a later live event.
        trained = trained._replace(times=np.minimum(trained.times, loaded.manifest.cutoff))
        entries = Entries._make(map(np.concatenate, zip(live, trained, strict=True)))
        # Whole milliseconds make one integer key of the row and the time.
        order = np.argsort((rows << 43) - (entries.times * 1000).astype(np.int64), kind="stable")
        order = order[entries.items[order] >= 0]
        rows, entries = rows[order], entries.take(order)
        if (entries.quantities < 0).any():
            quantities = merged_quantities(rows, entries, order < len(stored))
            entries = entries._replace(quantities=quantities)
        kept = distinct(rows, entries)
        return (rows, entries) if len(kept) == len(rows) else (rows[kept], entries.take(kept))

    def _as_trained(self, entries: Entries, counts: list[int], has_live: bool) -> Entries:
        """The entries without the times and baskets that the model has not learned to read."""
        manifest, times = self._loaded.manifest, entries.times
        if not manifest.serving.in_order:
            return entries._replace(times=self._dated(times))
        created = manifest.created.timestamp()
        if not manifest.cutoff:
            times = np.zeros(len(times))
        elif has_live and (silence := created - manifest.cutoff - _MAX_SILENCE) > 0:
            firsts = np.repeat(self._starts[:-1], counts)
            times = times + silence * ((times <= manifest.cutoff) & (times[firsts] > created))
        return entries._replace(times=times).with_baskets(manifest.serving.baskets)

    def _dated(self, times: NDArray[Any]) -> NDArray[np.float64]:
        return np.where(times > 0, times, self._loaded.manifest.created.timestamp())
