"""Encodes replies as JSON, and gives every error the same shape."""

import json
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ...common.errors import InputError, KniError
from .. import replies

_JSON = "application/json"
_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def encode(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    return Response(encode(content), media_type=_JSON)


def error_body(message: str, field: str | None = None) -> bytes:
    # The message may quote half a surrogate pair from the request, which orjson cannot encode.
    reply = replies.Error(error={"message": message, "field": field})
    return json.dumps(reply, separators=(",", ":")).encode()


def error_response(error: Exception) -> Response:
    if isinstance(error, HTTPException):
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
