"""Asks a stored release what it would have answered at an earlier time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import KniError
from ...common.impressions import IMPRESSION
from ...service.engine import Reply, RequestBatch
from ...service.release.sync import ReleaseSync
from ...service.requests import Request
from ...service.runtime import Runtime
from ...store.live.counts import CountTable
from ...store.live.records import LIVE_ENTRY
from ...store.releases.release import Release
from ...store.store import Store


class PastRelease:
    """It has the store's histories and counts up to the time `until`, and today's catalogue."""

    def __init__(self, store: Store, release: Release, until: float, cache: Path) -> None:
        self._store, self._release, self._until = store, release, until
        self.fields = release.manifest.context_fields
        loaded = ReleaseSync(store, release, Runtime("cpu"), cache).loaded
        loaded = loaded.with_changes(*store.catalogue.stream(0))
        if counted := loaded.impressions:
            rows = store.impressions.whole().rows
            table = CountTable(rows[rows["changed"] <= until])
            loaded = loaded.with_impressions(counted.advanced(table, from_start=True))
        rows = store.counts.whole().rows
        popularity = loaded.popularity_from(rows[rows["changed"] <= until])
        self._loaded = loaded.with_popularity(popularity)

    def ask(self, requests: Sequence[Request]) -> list[Reply]:
        batch = RequestBatch(requests)
        _, found = self._store.read(self._release, batch.users)
        for records in found:
            records.impressions = self._earlier(records.impressions, IMPRESSION)
            if records.live:
                records.live.entries = self._earlier(records.live.entries, LIVE_ENTRY)
        replies = batch.answer(self._loaded, found, None, self.fields)
        if error := next((reply for reply in replies if isinstance(reply, KniError)), None):
            raise error
        return replies

    def _earlier(self, stored: bytes, entry: np.dtype[Any]) -> bytes:
        entries = np.frombuffer(stored, entry)
        return entries[entries["time"] <= self._until].tobytes()
