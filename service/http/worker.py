"""What one worker process does for its routes."""

import functools
from collections.abc import Awaitable, Sequence
from pathlib import Path

from ...common.cpus import available_cpus
from ...common.errors import InputError, KniError
from ...store.backends.base import REQUEST_TIMEOUT
from ...store.store import Store
from ..engine import Reply
from ..release.attribution import parse_request_id
from ..requests import Recommend, Request, Similar
from ..runtime import Runtime
from ..store_engine import StoreEngine
from . import metrics
from .batcher import Batcher, Replies, leave_event_loop
from .middleware import UNCOUNTED
from .schemas.events import EventBatch
from .settings import Settings
from .watcher import Watcher

# Work past this many items has its own queue, so that small requests do not wait for it.
_HEAVY_ITEMS = 2000


class Worker:
    def __init__(self, settings: Settings, cache: Path) -> None:
        threads = settings.threads or max(available_cpus() // settings.workers, 1)
        self.store = Store(settings.store.get_secret_value(), settings.namespace, REQUEST_TIMEOUT)
        self.engine = StoreEngine(
            self.store, Runtime(settings.device, threads), cache, settings.seen_days
        )
        self.engine.time_read = metrics.STORE_SECONDS.observe
        self.engine.note_prediction = metrics.note_prediction
        self.engine.before_slow_work = leave_event_loop
        self.watcher = Watcher(self.engine)
        self._light = Batcher(self._answer, settings.max_queue, inline=True)
        self._heavy = Batcher(self._answer, max(settings.max_queue // 4, 1))
        self._served = functools.lru_cache(16)(metrics.RECOMMENDATIONS.labels)

    async def ask(self, request: Request) -> Reply:
        [reply] = await self._submit((request,), self.engine.cost(request))
        if isinstance(reply, KniError):
            raise reply
        return reply

    async def recommend(self, request: Recommend | Similar, token: str) -> Reply:
        return self._counted(await self.ask(request), token)

    async def recommend_many(self, requests: Sequence[Recommend], token: str) -> list[Reply]:
        replies = await self._submit(requests, sum(map(self.engine.cost, requests)))
        results: list[Reply] = []
        for number, reply in enumerate(replies):
            if isinstance(reply, InputError):
                raise InputError(reply.reason, field=f"requests.{number}.{reply.field}")
            if isinstance(reply, KniError):
                raise type(reply)(f"requests.{number}: {reply}")
            results.append(reply)
        return [self._counted(reply, f"{token}-{n}") for n, reply in enumerate(results)]

    def record(self, batch: EventBatch) -> Reply:
        received = self.store.now()
        stored, likes = self.engine.record([event.to_event(received) for event in batch.events])
        metrics.EVENTS.inc(stored)
        # Clients write the request ids, so only the releases that serve become labels.
        serving = {f.release.id for f in self.engine.active.syncs} if self.engine.ready else ()
        for like in likes:
            if (parsed := parse_request_id(like.request_id)) and parsed[0].release in serving:
                metrics.CLICKS.labels(parsed[0].release).inc()
        return {"accepted": stored, "duplicates": len(batch.events) - stored}

    def _submit(self, requests: Sequence[Request], cost: int) -> Awaitable[Replies]:
        return (self._heavy if cost > _HEAVY_ITEMS else self._light).submit(requests, cost)

    def _counted(self, reply: Reply, token: str) -> Reply:
        if token.startswith(UNCOUNTED):
            reply["request_id"] = token
            return reply
        release = reply["release"]
        reply["request_id"] = self.engine.count_list(release, reply.get("user"), token)
        self._served(release, reply.get("source", "similar")).inc()
        return reply

    def _answer(self, requests: Sequence[Request]) -> Replies:
        metrics.BATCH_SIZE.observe(len(requests))
        return self.engine.answer(requests)
