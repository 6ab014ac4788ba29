"""Keeps one loaded release in step with the catalogue changes and counts in the store."""

import shutil
import tempfile
import threading
from pathlib import Path

from filelock import FileLock

from ...common.time_budget import TimeBudget
from ...store.bundle.folder import ITEM_SIDE
from ...store.bundle.items import ItemSide
from ...store.live.counts import CountTable
from ...store.live.log import LogGapError
from ...store.releases.release import Release
from ...store.store import Positions, Store
from ..runtime import Runtime
from .loaded import LoadedRelease


class ReleaseSync:
    def __init__(self, store: Store, release: Release, runtime: Runtime, cache: Path) -> None:
        self.release = release
        self._store = store
        self._lock = threading.RLock()
        self._budget = TimeBudget()
        self._counts = CountTable()
        self._as_published = lambda: LoadedRelease(release, _item_side(release, cache), runtime)
        self.loaded = self._as_published()

    def at(self, positions: Positions) -> LoadedRelease:
        """The release with this version of the catalogue, or a later one.

        It has these impressions too, unless they arrive so fast that `catch_up` must do.
        """
        if positions.catalogue != self.loaded.version:
            self.sync_catalogue()
        if (counted := self.loaded.impressions) and positions.impressions != counted.table.position:
            self._budget.run(self._follow_impressions)
        return self.loaded

    def catch_up(self, counts: CountTable) -> None:
        """Apply the latest catalogue changes and impressions, and these counts."""
        self.sync_catalogue()
        if counted := self.loaded.impressions:
            log = self._store.impressions
            if not (log.is_current(counted.table) and self._follow_impressions()):
                counted = counted.advanced(log.whole(), from_start=True)
                with self._lock:
                    self.loaded = self.loaded.with_impressions(counted)
                    # Requests may have followed the log further meanwhile.
                    self._follow_impressions()
        if counts is not self._counts:
            # This takes a while, so it is done before taking the lock that requests may need.
            popularity = self.loaded.popularity_from(counts.rows)
            with self._lock:
                self.loaded, self._counts = self.loaded.with_popularity(popularity), counts

    def _follow_impressions(self) -> bool:
        """Add what the log has gained. Returns false if it must be read from its start."""
        with self._lock:
            counted = self.loaded.impressions
            added = counted and self._store.impressions.after(counted.table)
            if counted and added and added.position != counted.table.position:
                self.loaded = self.loaded.with_impressions(counted.advanced(added))
            return added is not None

    def sync_catalogue(self) -> None:
        with self._lock:
            try:
                self.loaded = self._with_latest_changes(self.loaded)
            except LogGapError:  # The store was restored, or compacted past what is loaded.
                loaded = self._as_published()
                loaded = loaded.with_popularity(loaded.popularity_from(self._counts.rows))
                if counted := self.loaded.impressions:
                    loaded = loaded.with_impressions(counted)
                self.loaded = self._with_latest_changes(loaded)

    def _with_latest_changes(self, loaded: LoadedRelease) -> LoadedRelease:
        changes, version = self._store.catalogue.stream(loaded.version)
        return loaded if version == loaded.version else loaded.with_changes(changes, version)


def _item_side(release: Release, cache: Path) -> ItemSide:
    """Download a release once for all the workers that share the cache, and map it."""
    folder = cache / release.id
    with FileLock(cache / "lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                release.download_item_side(Path(scratch))
                Path(scratch, ITEM_SIDE).rename(folder)
        return ItemSide.load(folder)


def clear_cache(cache: Path, keep: set[str]) -> None:
    """Delete other releases' files. A worker that has them mapped keeps them until it lets go."""
    with FileLock(cache / "lock"):
        for folder in cache.iterdir():
            if folder.is_dir() and folder.name not in keep:
                shutil.rmtree(folder, ignore_errors=True)
