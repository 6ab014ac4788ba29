"""Encodes replies as JSON, and gives every error the same shape."""

import asyncio
import json
from collections.abc import Iterator
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from ...common.errors import InputError, KniError
from .. import replies

_JSON = "application/json"
_MAX_ITEMS_ENCODED_AT_ONCE = 2000
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def encode(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    return Response(encode(content), media_type=_JSON)


def batch_response(batch: replies.RecommendationBatch) -> Response:
    items = sum(len(result["items"]) for result in batch["results"])
    return json_response(batch) if items <= _MAX_ITEMS_ENCODED_AT_ONCE else _StreamedBatch(batch)


class _StreamedBatch(Response):
    """Encodes one list at a time, because with long titles the whole can be hundreds of megabytes.

    A first pass measures the length, since proxies that speak HTTP/1.0 cannot read chunks.
    """

    def __init__(self, batch: replies.RecommendationBatch) -> None:
        super().__init__(media_type=_JSON)
        self._results = batch["results"]

    def _parts(self) -> Iterator[bytes]:
        for number, result in enumerate(self._results):
            yield (b"," if number else b'{"results":[') + encode(result)
        yield b"]}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        length = 0
        for part in self._parts():
            length += len(part)
            await asyncio.sleep(0)
        self.headers["content-length"] = str(length)
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        for part in self._parts():
            await send({"type": "http.response.body", "body": part, "more_body": True})
            await asyncio.sleep(0)
        await send({"type": "http.response.body", "body": b""})


def error_body(message: str, field: str | None = None) -> bytes:
    # The message may quote half a surrogate pair from the request, which orjson cannot encode.
    reply = replies.Error(error={"message": message, "field": field})
    return json.dumps(reply, separators=(",", ":")).encode()


def error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        if isinstance(error.__cause__, KniError):  # FastAPI wraps what `bodies` raises.
            return error_response(error.__cause__)
        return Response(error_body(error.detail), error.status_code, error.headers, _JSON)
    if isinstance(error, RequestValidationError):
        error = _input_error(error.errors()[0])
    elif not isinstance(error, KniError):
        error = KniError("an internal error; the server's log has the cause")
    body = error_body(str(error), error.field if isinstance(error, InputError) else None)
    return Response(body, error.status, _ERROR_HEADERS.get(error.status), _JSON)


async def handle_error(_: Request, error: Exception) -> Response:
    return error_response(error)


def _input_error(problem: dict[str, Any]) -> InputError:
    if problem["type"] == "json_invalid":
        return InputError(f"is not JSON: {problem['ctx']['error']}", field="body")
    if isinstance(problem.get("input"), bytes):
        return InputError("send it with the header Content-Type: application/json", field="body")
    where, *path = problem["loc"]
    return InputError.from_pydantic(problem | {"loc": path or [where]})
