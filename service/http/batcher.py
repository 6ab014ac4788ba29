"""Lets requests that arrive together share one store read and one run of the model."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ...common.errors import KniError, UnavailableError
from ..engine import Reply
from ..requests import Request

_MAX_BATCH_REQUESTS = 256
_MAX_BATCH_COST = 200_000
_MAX_INLINE_COST = 50_000
_MAX_INLINE_SECONDS = 0.05

Replies = list[Reply | KniError]


class _TooSlowForLoop(BaseException):
    """It is no `Exception`, so that no error handler of the engine stops it."""


def leave_event_loop() -> None:
    """Abandon a batch that is running on the event loop, so that it starts again on a thread."""
    with contextlib.suppress(RuntimeError):  # There is no loop on any other thread.
        asyncio.get_running_loop()
        raise _TooSlowForLoop


class _Job(NamedTuple):
    requests: Sequence[Request]
    cost: int
    future: asyncio.Future[Replies]


class Batcher:
    """There is no timer: a batch is whatever arrived while the one before was being answered.

    Batches run on a thread, which leaves the event loop free for probes. With `inline`, cheap
    ones run on the loop for as long as they finish quickly, because switching threads costs more
    than a small request does.
    """

    def __init__(
        self,
        answer: Callable[[Sequence[Request]], Replies],
        max_queue: int,
        *,
        inline: bool = False,
    ) -> None:
        self._answer = answer
        self._max_queue = max_queue
        self._inline = inline
        self._quick = True
        self._busy = False
        self._waiting: list[_Job] = []
        self._draining: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "kni-engine")

    def submit(self, requests: Sequence[Request], cost: int) -> asyncio.Future[Replies]:
        if len(self._waiting) >= self._max_queue:
            raise UnavailableError("the server is overloaded; try again shortly")
        loop = asyncio.get_running_loop()
        job = _Job(requests, cost, loop.create_future())
        self._waiting.append(job)
        if self._draining is None:
            self._draining = loop.create_task(self._drain())
        return job.future

    async def _drain(self) -> None:
        while self._waiting:
            await self._gather()
            batch = self._next_batch()
            try:
                replies = await self._run(batch)
            except Exception as error:
                if isinstance(error, UnavailableError):
                    # Fail the whole queue, so that nobody waits for the same store time-out again.
                    batch, self._waiting = batch + self._waiting, []
                for job in batch:
                    if not job.future.cancelled():
                        job.future.set_exception(error)
                continue
            start = 0
            for requests, _, future in batch:
                if not future.cancelled():
                    future.set_result(replies[start : start + len(requests)])
                start += len(requests)
            # Drop the finished requests now, as they may be large and the next batch may be slow.
            del batch, replies
            if self._waiting:
                # Without a turn of the loop here, a long queue would run as one block.
                await asyncio.sleep(0)
        self._draining = None

    async def _gather(self) -> None:
        """Under load, yield to the event loop for as long as it delivers more requests."""
        count = 0
        while self._busy and count < len(self._waiting) < _MAX_BATCH_REQUESTS:
            count = len(self._waiting)
            # One turn of the loop reads a request, and the next starts its task.
            await asyncio.sleep(0)
            await asyncio.sleep(0)
        self._busy = len(self._waiting) > 1

    async def _run(self, batch: list[_Job]) -> Replies:
        requests = [request for job in batch for request in job.requests]
        cheap = sum(job.cost for job in batch) <= _MAX_INLINE_COST
        inline, self._quick = self._inline and self._quick and cheap, False
        started = time.monotonic()
        replies = None
        if inline:
            with contextlib.suppress(_TooSlowForLoop):
                replies = self._answer(requests)
        if replies is None:
            loop = asyncio.get_running_loop()
            replies = await loop.run_in_executor(self._thread, self._answer, requests)
        self._quick = time.monotonic() - started < _MAX_INLINE_SECONDS
        return replies

    def _next_batch(self) -> list[_Job]:
        count = requests = cost = 0
        for job in self._waiting:
            count, requests, cost = count + 1, requests + len(job.requests), cost + job.cost
            if requests >= _MAX_BATCH_REQUESTS or cost >= _MAX_BATCH_COST:
                break
        batch, self._waiting = self._waiting[:count], self._waiting[count:]
        return batch
