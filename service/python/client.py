"""The clients of a running server."""

import asyncio
import time
from typing import Any, Self, TypeVar

import httpx

from ...common.errors import InputError
from . import reads, writes
from .arguments import whole
from .calls import Call, async_method, method
from .protocol import Outcome, exchange

_T = TypeVar("_T")


class Client:
    """Asks a server, with the methods of `Recommender` and the writes. Threads may share it.

    >>> with Client("http://localhost:8000", key="secret") as client:
    ...     client.send_events([{"user": "u1", "item": "p1"}])
    ...     client.recommend("u1", k=3)

    Args:
        timeout: The seconds to wait for each attempt.
        retries: How often to try again when there is no answer or the server is unavailable.
        options: Further arguments of `httpx.Client`, such as `verify` or `limits`.
    """

    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        timeout: float = 10.0,
        retries: int = 3,
        **options: Any,
    ) -> None:
        self._retries = whole(retries, "retries", least=0)
        self._http = httpx.Client(**_settings(url, key, timeout, options))

    recommend = method(reads.recommend)
    recommend_many = method(reads.recommend_many)
    score = method(reads.score)
    similar = method(reads.similar)
    explain = method(reads.explain)
    send_events = method(writes.send_events)
    change_item = method(writes.change_item)
    change_items = method(writes.change_items)
    undo_changes = method(writes.undo_changes)
    merge_user = method(writes.merge_user)
    erase_user = method(writes.erase_user)
    history = method(writes.history)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Call[_T]) -> _T:
        steps = exchange(call, self._http, self._retries)
        outcome: Outcome | None = None
        while True:
            try:
                step = steps.send(outcome)
                is_request = isinstance(step, httpx.Request)
                outcome = self._http.send(step) if is_request else time.sleep(step)
            except httpx.RequestError as error:
                outcome = error
            except StopIteration as stop:
                return stop.value


class AsyncClient:
    """As `Client`, for asyncio. Every method is awaited, and tasks may share it.

    >>> async with AsyncClient("http://localhost:8000", key="secret") as client:
    ...     await client.recommend("u1", k=3)
    """

    def __init__(
        self,
        url: str,
        key: str | None = None,
        *,
        timeout: float = 10.0,
        retries: int = 3,
        **options: Any,
    ) -> None:
        self._retries = whole(retries, "retries", least=0)
        self._http = httpx.AsyncClient(**_settings(url, key, timeout, options))

    recommend = async_method(reads.recommend)
    recommend_many = async_method(reads.recommend_many)
    score = async_method(reads.score)
    similar = async_method(reads.similar)
    explain = async_method(reads.explain)
    send_events = async_method(writes.send_events)
    change_item = async_method(writes.change_item)
    change_items = async_method(writes.change_items)
    undo_changes = async_method(writes.undo_changes)
    merge_user = async_method(writes.merge_user)
    erase_user = async_method(writes.erase_user)
    history = async_method(writes.history)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, call: Call[_T]) -> _T:
        steps = exchange(call, self._http, self._retries)
        outcome: Outcome | None = None
        while True:
            try:
                step = steps.send(outcome)
                is_request = isinstance(step, httpx.Request)
                outcome = await (self._http.send(step) if is_request else asyncio.sleep(step))
            except httpx.RequestError as error:
                outcome = error
            except StopIteration as stop:
                return stop.value


def _settings(url: str, key: str | None, timeout: float, options: dict[str, Any]) -> dict[str, Any]:
    try:
        base = httpx.URL(url)
    except (httpx.InvalidURL, TypeError):
        base = httpx.URL()
    if base.scheme not in ("http", "https") or not base.host:
        raise InputError("must be an address such as http://localhost:8000", field="url")
    headers = httpx.Headers(options.get("headers"))
    if key := (key or "").strip():
        # httpx would refuse such a header later, with the key in its message.
        if not key.isprintable():
            raise InputError("must be one line of text", field="key")
        headers.update({b"Authorization": f"Bearer {key}".encode()})
    return options | {"base_url": base, "timeout": timeout, "headers": headers}
