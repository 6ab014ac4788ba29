"""Background threads that keep the engine in step with the store."""

import logging
import threading
from collections.abc import Callable

from ...common.errors import KniError
from ...store.backends.base import EVICTION_WARNING, FULL_WARNING, Capacity
from ...store.releases.registry import HEARTBEAT_SECONDS
from ..release.text_encoding import TextEncoding
from ..store_engine import StoreEngine

_REFRESH_SECONDS = 0.25
_MAINTAIN_SECONDS = 2.0

log = logging.getLogger("kni")


class Watcher:
    def __init__(self, engine: StoreEngine) -> None:
        self.engine = engine
        self.capacity: Capacity | None = None
        self._problems: dict[str, str | None] = dict.fromkeys(
            ["refresh", "flush", "maintain", "encode"]
        )
        self._encoding = TextEncoding(engine.store)
        self._releases: list[str] = []
        self._stopping = threading.Event()
        # The heartbeat has its own thread, so that it goes on while a large release loads.
        self._threads = [
            threading.Thread(target=self._repeat, args=job, name=f"kni-{job[0]}", daemon=True)
            for job in (
                ("refresh", self._refresh, _REFRESH_SECONDS),
                ("flush", self._flush, HEARTBEAT_SECONDS),
                ("maintain", engine.store.maintain, _MAINTAIN_SECONDS),
                ("encode", self._encode, _REFRESH_SECONDS),
            )
        ]

    @property
    def problem(self) -> str | None:
        return next(filter(None, self._problems.values()), None)

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()
        # Compacting and encoding may take minutes and are safe to abandon, so are not awaited.
        for thread in self._threads[:2]:
            thread.join()
        self._attempt("flush", self._flush)

    def _refresh(self) -> None:
        try:
            self.engine.refresh()
        finally:
            if self.engine.ready:
                self._log_releases()

    def _log_releases(self) -> None:
        releases = [sync.release.id for sync in self.engine.active.syncs]
        if releases != self._releases:
            self._releases = releases
            log.info(
                "serving %s on %s", " and the canary ".join(releases), self.engine.runtime.device
            )

    def _encode(self) -> None:
        if self.engine.ready:
            self._encoding.catch_up(self.engine.active.syncs)

    def _flush(self) -> None:
        # Under Sentinel this also asks who the primary is, and so follows a planned failover.
        self.capacity = self.engine.store.capacity()
        self.engine.flush_usage()
        if self.capacity.evicts:
            raise KniError(EVICTION_WARNING)
        if self.capacity.free_bytes is not None and self.capacity.free_bytes <= 0:
            raise KniError(FULL_WARNING)

    def _repeat(self, name: str, job: Callable[[], None], seconds: float) -> None:
        self._attempt(name, job)
        while not self._stopping.wait(seconds):
            self._attempt(name, job)

    def _attempt(self, name: str, job: Callable[[], None]) -> None:
        """A failure is logged once, however long it lasts, and what is loaded keeps serving."""
        try:
            job()
        except Exception as error:
            expected = isinstance(error, KniError)
            problem = str(error) if expected else f"{name} failed; the server's log has the cause"
            if problem not in self._problems.values():
                log.warning("%s", problem, exc_info=not expected)
            self._problems[name] = problem
        else:
            had_problem, self._problems[name] = self._problems[name], None
            if had_problem and not self.problem:
                log.info("the store is in order")
