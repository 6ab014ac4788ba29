"""Reads each request's body, and bounds the memory that all requests in progress take.

Parsed JSON takes up to 40 times the bytes of its text. A request therefore waits as plain bytes
for a slot of its size class, and keeps the slot until its reply is sent. The larger the class, the
fewer its slots. Small requests need none, so they never wait for large ones.
"""

import asyncio
import functools
import gc
import math
from collections.abc import Awaitable, Callable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...common.errors import InputError, TooLargeError, UnavailableError
from .schemas.limits import MAX_BATCH_ITEMS, MAX_BODY_BYTES, MAX_K, MAX_PARAMETERS

_KIB, _MIB = 1 << 10, 1 << 20
SHORT_QUERY_BYTES = 2 * _KIB
_SMALL_MEMORY = 256 * _KIB
# Each entry is the most memory that a request of the class may need, and the number of slots.
_SIZE_CLASSES = ((2 * _MIB, 32), (16 * _MIB, 4), (64 * _MIB, 2), (math.inf, 1))
_MAX_HELD_BYTES = 80 * _MIB
_BYTES_PER_CONNECTION = 32 * _KIB
_BYTES_PER_COLLECTION = 4 * _MIB

_MEMORY_PER_BYTE = 40
_MEMORY_PER_OBJECT = 1500
_MEMORY_PER_RESULT = 240


class Admission:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._slots = {memory: asyncio.Semaphore(count) for memory, count in _SIZE_CLASSES}
        self._held_bytes = 0
        """The unparsed size of all requests that are arriving, waiting or holding a slot."""
        self._uncollected_bytes = 0

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        query = scope["query_string"]
        if query.count(b"&") >= MAX_PARAMETERS:
            # FastAPI takes time in proportion to the square of the number of names.
            names = {field.partition(b"=")[0] for field in query.split(b"&")}
            if len(names) > MAX_PARAMETERS:
                raise InputError(f"has over {MAX_PARAMETERS} different parameters", field="query")
        if scope["method"] in ("POST", "PUT") or len(query) > SHORT_QUERY_BYTES:
            return self._admit(scope, receive, send)
        return self._app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self._held_bytes + size - held > _MAX_HELD_BYTES:
                raise UnavailableError("too many large requests are waiting; try again shortly")
            self._held_bytes, held = self._held_bytes + size - held, size

        try:
            body = await _read_body(scope, receive, hold)
            replay, memory = functools.partial(_replay, body), _peak_memory(scope, body)
            if memory <= _SMALL_MEMORY:
                return await self._app(scope, replay, send)
            # uvicorn keeps the query string twice: alone, and as part of the URL.
            hold(_BYTES_PER_CONNECTION + 2 * len(scope["query_string"]) + len(body))
            async with next(slots for most, slots in self._slots.items() if memory <= most):
                try:
                    await self._app(scope, replay, send)
                finally:
                    self._collect_garbage(len(body))
        finally:
            self._held_bytes -= held

    def _collect_garbage(self, size: int) -> None:
        """Free the parsed bodies that an exception's traceback has kept in a reference cycle.

        The collector counts containers and not bytes, so by itself it could wait for gigabytes.
        """
        self._uncollected_bytes += size
        if self._uncollected_bytes > _BYTES_PER_COLLECTION:
            self._uncollected_bytes = 0
            # The traceback is still in use until this task yields.
            asyncio.get_running_loop().call_soon(gc.collect)


async def _read_body(scope: Scope, receive: Receive, hold: Callable[[int], None]) -> bytes:
    """Read a whole body, or raise. While a large one arrives, `hold` is told its size so far."""
    declared = int(dict(scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    while max(declared, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise InputError("the connection closed before its end", field="body")
        body += message["body"]
        if not message["more_body"] and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
        if len(body) * _MEMORY_PER_BYTE > _SMALL_MEMORY:
            hold(len(body))
    raise TooLargeError(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")


def _peak_memory(scope: Scope, body: bytes) -> int:
    """An upper estimate, in bytes, of what parsing and answering the request will take."""
    entries = body.count(b"{", 1)
    results = min(entries * MAX_K, MAX_BATCH_ITEMS) if scope["path"] == "/recommend" else 0
    return (
        _MEMORY_PER_BYTE * (len(body) + len(scope["query_string"]))
        + _MEMORY_PER_OBJECT * entries
        + _MEMORY_PER_RESULT * results
    )


async def _replay(body: bytes) -> Message:
    return {"type": "http.request", "body": body}
