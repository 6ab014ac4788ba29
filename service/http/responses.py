"""JSON responses, and the one shape of every error."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ...common.errors import InputError, KniError

_ERROR_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}


def encode(content: Any) -> bytes:
    return orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)


def json_response(content: Any) -> Response:
    return Response(encode(content), media_type="application/json")


def error_body(message: str, field: str | None = None) -> bytes:
    # The standard encoder, as the text may quote a request that holds half a surrogate pair.
    error = {"message": message, "field": field}
    return json.dumps({"error": error}, separators=(",", ":")).encode()


def error_response(
    status: int, message: str, field: str | None = None, headers: Mapping[str, str] | None = None
) -> Response:
    headers = headers or _ERROR_HEADERS.get(status)
    return Response(error_body(message, field), status, headers, "application/json")


def internal_error() -> Response:
    return error_response(500, "an internal error; the server's log has the cause")


def refusal(error: KniError) -> Response:
    field = error.field if isinstance(error, InputError) else None
    return error_response(error.status, str(error), field)


async def handle_error(_: Request, error: Exception) -> Response:
    match error:
        case KniError():
            return refusal(error)
        case RequestValidationError():
            return refusal(_first_problem(error.errors()))
        case HTTPException():
            return error_response(error.status_code, error.detail, headers=error.headers)
        case _:
            return internal_error()


def _first_problem(problems: Sequence[Any]) -> InputError:
    problem = problems[0]
    if problem["type"] == "json_invalid":
        return InputError(f"is not JSON: {problem['ctx']['error']}", field="body")
    if isinstance(problem.get("input"), bytes):
        return InputError("send it with the header Content-Type: application/json", field="body")
    where, *path = problem["loc"]
    return InputError.from_pydantic(problem | {"loc": path or [where]})
