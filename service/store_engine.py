"""Answers requests from a store's live release, or from its canary for a share of the users."""

import functools
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..common.errors import KniError, UnavailableError
from ..common.memory import return_freed_memory
from ..store.live.events import Event
from ..store.live.records import liked_from
from ..store.store import Store
from .engine import Engine, Reply, RequestBatch
from .handlers.recommend import retrieval_cost
from .pieces import answer_in_pieces
from .release.active import ActiveReleases
from .release.loaded import LoadedRelease
from .release.sync import ReleaseSync, clear_cache
from .release.usage import UsageBuffer
from .requests import Recommend, Request
from .runtime import Device, Runtime

_SLOW_RECORD_BYTES = 2 << 20


class StoreEngine(Engine):
    """It is thread-safe. Call `refresh` to load the releases, and again to keep up with them."""

    def __init__(
        self, store: Store, runtime: Runtime, cache: Path, seen_days: float | None = None
    ) -> None:
        """Workers that are given the same `cache` folder share one copy of the item tables."""
        self.store = store
        self.runtime = runtime
        self.usage = UsageBuffer()
        self.time_read: Callable[[float], None] = lambda _: None
        """Called with how many seconds each read of the store took."""
        self.before_slow_work: Callable[[], None] = lambda: None
        """Called before a batch runs a second stage, or works on long histories."""
        self._cache = cache
        self._seen_days = seen_days
        self._active: ActiveReleases | None = None

    @property
    def ready(self) -> bool:
        return self._active is not None

    @property
    def active(self) -> ActiveReleases:
        if self._active is None:
            raise UnavailableError("no release is loaded; check the store, or `kni publish BUNDLE`")
        return self._active

    @property
    def loaded(self) -> LoadedRelease:
        return self.active.live.loaded

    def answer(self, requests: Sequence[Request]) -> list[Reply | KniError]:
        active = self.active
        if active.canary is None:
            return self._answer(active.live, requests)
        chosen = [active.serving(request) for request in requests]
        shares: dict[ReleaseSync, list[Request]] = {}
        for sync, request in zip(chosen, requests, strict=True):
            shares.setdefault(sync, []).append(request)
        replies = {sync: iter(self._answer(sync, own)) for sync, own in shares.items()}
        return [next(replies[sync]) for sync in chosen]

    def cost(self, request: Request) -> int:
        """A request's work, counted in items scored, including any scan of the catalogue."""
        if isinstance(request, Recommend) and self.ready:
            return request.cost + retrieval_cost(self.loaded, request)
        return request.cost

    def user_pages(self) -> Iterator[list[str]]:
        active = self.active
        for page in self.store.users(active.live.release):
            chosen = [active.serving(Recommend(user)) for user in page]
            for sync in active.syncs:
                yield [user for user, own in zip(page, chosen, strict=True) if own is sync]
            self.flush_usage()  # The heartbeat keeps a long job's release from being pruned.

    def record(self, events: Sequence[Event]) -> tuple[int, list[Event]]:
        """Store events; count those that were new, and return the likes among them."""
        stored, unseen = self.store.events.add(events)
        lowest = liked_from(self.loaded.manifest.serving.positive_rating if self.ready else None)

        def is_like(event: Event) -> bool:
            return bool(event.label) if event.rating is None else event.rating >= lowest

        likes = list(filter(is_like, stored))
        # A user counts once towards an item's popularity, as in training.
        firsts = {(event.user, event.item): event for event in filter(is_like, unseen)}
        self.usage.add_likes(likes, firsts.values())
        return len(stored), likes

    def flush_usage(self) -> None:
        """Tell the store what was served and liked here, and which releases are still needed."""
        syncs = self._active.syncs if self._active else []
        self.usage.flush(self.store, {sync.release.id for sync in syncs})

    def refresh(self) -> None:
        """Follow the store, and swap to a new release once it is loaded and warm."""
        pointer = self.store.releases.pointer()
        held = {f.release.id: f for f in self._active.syncs} if self._active else {}
        if pointer.live:
            live = held.get(pointer.live) or self._load(pointer.live)
            canary = held.get(pointer.canary or "")
            # The live release is swapped in first, in case the canary fails to load.
            self._active = ActiveReleases(live, canary, pointer.canary_percent if canary else 0.0)
            if pointer.canary and not canary:
                self._active = ActiveReleases(
                    live, self._load(pointer.canary), pointer.canary_percent
                )
            if (wanted := {f.release.id for f in self._active.syncs}) != held.keys():
                clear_cache(self._cache, wanted)
        for sync in self.active.syncs:
            sync.catch_up()

    def _load(self, release_id: str) -> ReleaseSync:
        release = self.store.releases[release_id]
        release.add_usage(0, 0, held=True)
        sync = ReleaseSync(self.store, release, self.runtime, self._cache)
        sync.catch_up()
        self._answer(sync, [Recommend(history=sync.loaded.side.ids[:1]), Recommend()])
        return_freed_memory()
        return sync

    def _answer(self, sync: ReleaseSync, requests: Sequence[Request]) -> list[Reply | KniError]:
        return answer_in_pieces(functools.partial(self._attempt, sync), requests)

    def _attempt(
        self, sync: ReleaseSync, requests: Sequence[Request], max_bytes: float
    ) -> list[Reply | KniError] | None:
        if sync.release.manifest.reranker:
            self.before_slow_work()
        batch = RequestBatch(requests)
        started = time.perf_counter()
        version, found = self.store.read(sync.release, batch.users)
        self.time_read(time.perf_counter() - started)
        size = sum(records.nbytes for records in found)
        if size > _SLOW_RECORD_BYTES:
            self.before_slow_work()
        if size > max_bytes:
            return None
        return batch.answer(sync.at_version(version), found, self._seen_days)


@contextmanager
def engine_on(
    store: Store, device: Device = "auto", seen_days: float | None = None
) -> Generator[StoreEngine]:
    """An engine with the store's releases loaded, for a job that has no server."""
    with tempfile.TemporaryDirectory(prefix="kni-", ignore_cleanup_errors=True) as cache:
        engine = StoreEngine(store, Runtime(device), Path(cache), seen_days)
        engine.refresh()
        yield engine
