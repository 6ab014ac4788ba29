"""All that a user did, for people to see or to move to another user. A model may read less."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...common.entries import Entries, distinct
from ...store.bundle.users import trained_entries
from ...store.live.records import LIVE_ENTRY
from ...store.store import UserRecords
from ..release.loaded import LoadedRelease
from .histories import live_entries


class FullHistory(NamedTuple):
    live: Entries
    """Latest arrival first. An item that the release does not know is -1."""
    live_types: NDArray[np.uint32]
    """The hash of each live entry's type, whether or not the release knows it."""
    trained: Entries
    """Latest first, without the copies of live entries. A time of 0 is unknown."""

    @classmethod
    def of(cls, records: UserRecords, loaded: LoadedRelease) -> Self:
        events = np.frombuffer(records.live.entries if records.live else b"", LIVE_ENTRY)
        blob = records.trained.entries if records.trained else b""
        stored = trained_entries(blob, loaded.manifest.format)
        live, trained = (
            live_entries(events, loaded),
            Entries(*(stored[n] for n in stored.dtype.names or ())),
        )
        trained = trained._replace(times=np.minimum(trained.times, loaded.manifest.cutoff))
        history = cls(live, events["type"], trained)
        if len(events) and len(stored):
            kept = distinct(np.zeros(len(events) + len(stored), np.intp), history.joined)
            return history._replace(trained=trained.take(kept[kept >= len(events)] - len(events)))
        return history

    @property
    def joined(self) -> Entries:
        """The live entries, and then the trained ones."""
        return Entries._make(map(np.concatenate, zip(self.live, self.trained, strict=True)))
