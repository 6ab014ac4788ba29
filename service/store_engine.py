"""Answers requests from a store's live release, or from its canary for a share of the users."""

import functools
import itertools
import logging
import math
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ..common.context import exposure
from ..common.errors import InputError, KniError, UnavailableError, UnreadableError
from ..common.iterables import paged
from ..common.memory import return_freed_memory
from ..common.time_budget import TimeBudget
from ..store.live.counts import CountTable
from ..store.live.event import Event, LikeRule
from ..store.live.records import liked_from
from ..store.releases.pointer import Pointer
from ..store.store import Store
from .batch_splitting import answer_in_pieces
from .engine import USERS_PER_PAGE, Engine, Reply, RequestBatch
from .handlers.cost import model_cost
from .release.active import ActiveReleases
from .release.calibration import Prediction, score_request
from .release.loaded import LoadedRelease
from .release.loader import ReleaseLoader, is_outage
from .release.sync import ReleaseSync, clear_cache
from .release.trained_pairs import trained_pairs
from .release.usage import UsageBuffer
from .requests import Recommend, Request
from .runtime import Device, Runtime

_SLOW_RECORD_BYTES = 2 << 20
_NOT_LOADED = "no release is loaded; check the store, or `kni publish BUNDLE`"

log = logging.getLogger("kni")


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
        self.note_prediction: Callable[[Prediction], None] = lambda _: None
        """Called for each release with a ranker, when impressions are recorded."""
        self._cache = cache
        self._seen_days = seen_days
        self._loader = ReleaseLoader(self._load)
        self._counts = CountTable()
        self._budget = TimeBudget()
        self._active: ActiveReleases | None = None
        self._fields_of: dict[str, frozenset[str]] = {}
        self._known_fields = frozenset[str]()
        """The fields of context of all stored releases, so that a rollback refuses no client."""

    @property
    def ready(self) -> bool:
        return self._active is not None

    @property
    def active(self) -> ActiveReleases:
        if self._active is None:
            raise UnavailableError(_NOT_LOADED)
        return self._active

    @property
    def loaded(self) -> LoadedRelease:
        return self.active.live.loaded

    @property
    def _syncs(self) -> list[ReleaseSync]:
        """The releases that serve, live first. It is empty until one is loaded."""
        return self._active.syncs if self._active else []

    def answer(self, requests: Sequence[Request]) -> list[Reply | KniError]:
        active = self.active
        if active.canary is None:
            return self._answer(active.live, requests)
        on_canary = [active.serving(request) is active.canary for request in requests]
        tried = iter(self._answer(active.canary, list(itertools.compress(requests, on_canary))))
        replies = [next(tried) if chosen else None for chosen in on_canary]
        # The live release also answers whatever a damaged canary could not.
        rest = [n for n, reply in enumerate(replies) if isinstance(reply, UnreadableError | None)]
        for n, reply in zip(
            rest, self._answer(active.live, [requests[n] for n in rest]), strict=True
        ):
            replies[n] = reply
        return replies

    def cost(self, request: Request) -> int:
        """A request's work, counted in items scored, including any scan and any second stage."""
        costs = (model_cost(sync.loaded, request) for sync in self._syncs)
        return request.cost + max(costs, default=0)

    def user_pages(self, users: Iterable[str] | None = None) -> Iterator[list[str]]:
        active = self.active
        everyone = self.store.users(active.live.release)
        for page in everyone if users is None else paged(users, USERS_PER_PAGE):
            chosen = [active.serving(Recommend(user)) for user in page]
            for sync in active.syncs:
                yield [user for user, serving in zip(page, chosen, strict=True) if serving is sync]
            self.flush_usage()  # The heartbeat keeps a long job's release from being pruned.

    def count_list(self, release: str, user: str | None, token: str) -> str:
        """Count a list that was shown, and return the id by which events can credit it."""
        return self.usage.add_list(self.active.origin(release, user), token)

    def record(self, events: Sequence[Event]) -> tuple[int, list[Event]]:
        """Store events. Returns how many were not repeats, and the likes among those."""
        events = self._with_catalogue_spelling(events)
        rule = self.like_rule()
        predictions = list(self._predictions(events, rule)) if rule.exposure else []
        added = self.store.events.add(events, rule)
        # A retry would be predicted from its own outcome.
        for prediction in predictions if len(added.stored) == len(events) else ():
            self.note_prediction(prediction)
            added.impressions.append(prediction.change)
        self.usage.add_events(added)
        if added.impressions:
            # The events are stored, so a failure here must not make the client send them again.
            with suppress(UnavailableError):
                self._budget.run(lambda: self.usage.flush_impressions(self.store))
        return len(added.stored), added.likes

    def _with_catalogue_spelling(self, events: Sequence[Event]) -> Sequence[Event]:
        """Counts are kept by id, so 17850.0 is stored as 17850 where it stands for that item."""
        if not (self.ready and self.loaded.manifest.serving.float_items):
            return events
        catalogue = self.loaded.catalogue
        found = zip(events, catalogue.positions(e.item for e in events).tolist(), strict=True)
        return [event if at < 0 else replace(event, item=catalogue.ids[at]) for event, at in found]

    def _predictions(self, events: Sequence[Event], rule: LikeRule) -> Iterator[Prediction]:
        """What each release with a ranker says of some new impressions."""
        outcomes = zip(events, map(rule.outcome, events), strict=True)
        shown = [(event, clicked) for event, clicked in outcomes if clicked is not None]
        for sync in self._syncs if shown else ():
            if sync.loaded.impressions:
                [reply] = self._answer(sync, [score_request(shown, self._known_fields)])
                if not isinstance(reply, KniError):
                    yield Prediction.of(shown, reply, sync.loaded.impressions)

    def like_rule(self) -> LikeRule:
        if not (active := self._active):
            return LikeRule()
        serving, manifests = self.loaded.manifest.serving, (s.loaded.manifest for s in active.syncs)
        ranker = next((m.ranker for m in manifests if m.counts_impressions), None)
        return LikeRule(
            liked_from(serving.positive_rating),
            functools.partial(trained_pairs, self.store, active.live),
            serving.event_labels,
            ranker and functools.partial(exposure, ranker.fields),
        )

    def sync_impressions(self) -> None:
        """Count every impression now, for a job that must not depend on its own speed."""
        self.usage.flush_impressions(self.store)
        for sync in self._syncs:
            sync.catch_up(self._counts)

    def flush_usage(self) -> None:
        """Tell the store what was served and liked here, and which releases are still needed."""
        held = {sync.release.id for sync in self._syncs}
        self.usage.flush(self.store, held, self.like_rule())

    def refresh(self) -> None:
        """Follow the store, and swap to a new release once it is loaded and warm.

        If the live release is unusable, the one that a rollback would return to serves. That and
        any other problem is raised only after everything else is up to date.
        """
        pointer, problems = self.store.releases.pointer(), list[Exception]()
        held = {sync.release.id: sync for sync in self._syncs}

        def usable(name: str | None) -> ReleaseSync | None:
            try:
                if name in held:
                    self.store.read(held[name].release, [])  # This raises if it was lost.
                    return held[name]
                return self._loader.load(name) if name else None
            except Exception as error:
                if is_outage(error):
                    raise
                problems.append(error)

        try:
            try:
                self._counts = self.store.counts.latest(self._counts)
            except UnreadableError as error:
                problems.append(error)
            self._learn_fields(pointer.releases)
            choices = dict.fromkeys([pointer.live, *reversed(pointer.were_live), *list(held)[:1]])
            if live := next(filter(None, map(usable, choices)), None):
                # The live release is swapped in first, because a canary may be slow to load.
                self._activate(live, held.get(pointer.canary or ""), pointer)
                self._activate(live, usable(pointer.canary), pointer)
            self._loader.forget_others(pointer.releases)
        finally:
            for sync in self._syncs:
                sync.catch_up(self._counts)
        if problems or not self._active:
            raise problems[0] if problems else UnavailableError(_NOT_LOADED)

    def _learn_fields(self, releases: Sequence[str]) -> None:
        for name in set(releases) - self._fields_of.keys():
            with suppress(UnreadableError, InputError):
                self._fields_of[name] = self.store.releases[name].manifest.context_fields
        self._fields_of = {name: f for name, f in self._fields_of.items() if name in releases}
        self._known_fields = frozenset[str]().union(*self._fields_of.values())

    def _activate(self, live: ReleaseSync, canary: ReleaseSync | None, pointer: Pointer) -> None:
        before, percent = self._syncs, pointer.canary_percent if canary else 0.0
        self._active = ActiveReleases(live, canary, percent, live.release.id != pointer.live)
        if self._syncs != before:
            clear_cache(self._cache, {sync.release.id for sync in self._syncs})

    def _load(self, release_id: str) -> ReleaseSync:
        release = self.store.releases[release_id]
        release.add_usage(0, 0, held=True)
        sync = ReleaseSync(self.store, release, self.runtime, self._cache)
        sync.catch_up(self._counts)
        self._run(sync, [Recommend(history=sync.loaded.side.ids[:1]), Recommend()])
        return_freed_memory()
        return sync

    def _answer(self, sync: ReleaseSync, requests: Sequence[Request]) -> list[Reply | KniError]:
        return (
            answer_in_pieces(functools.partial(self._attempt, sync), requests) if requests else []
        )

    def _attempt(
        self, sync: ReleaseSync, requests: Sequence[Request], max_bytes: float
    ) -> list[Reply | KniError] | None:
        try:
            return self._run(sync, requests, max_bytes)
        except UnreadableError as error:
            # Splitting the batch confines lost data to the requests that need it.
            return [error] if len(requests) == 1 else None

    def _run(
        self, sync: ReleaseSync, requests: Sequence[Request], max_bytes: float = math.inf
    ) -> list[Reply | KniError] | None:
        if sync.release.manifest.reranker:
            self.before_slow_work()
        batch = RequestBatch(requests)
        started = time.perf_counter()
        positions, found = self.store.read(sync.release, batch.users)
        self.time_read(time.perf_counter() - started)
        size = sum(records.nbytes for records in found)
        if size > _SLOW_RECORD_BYTES:
            self.before_slow_work()
        if size > max_bytes:
            return None
        return batch.answer(sync.at(positions), found, self._seen_days, self._known_fields)


@contextmanager
def engine_on(
    store: Store, device: Device = "auto", seen_days: float | None = None
) -> Generator[StoreEngine]:
    """An engine with the store's releases loaded, for a job that has no server."""
    with tempfile.TemporaryDirectory(prefix="kni-", ignore_cleanup_errors=True) as cache:
        engine = StoreEngine(store, Runtime(device), Path(cache), seen_days)
        try:
            engine.refresh()
        except KniError as error:
            if not engine.ready:
                raise
            log.warning("%s; using release %s", error, engine.loaded.release.id)
        yield engine
