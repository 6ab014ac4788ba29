"""A call as a series of HTTP requests and pauses, with no input or output of its own.

`exchange` is a generator. It yields a request to send or the seconds to wait, and is sent each
request's response or its error. The blocking client and the asynchronous one both drive it.
"""

import itertools
import random
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import fields
from datetime import date
from decimal import Decimal
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import orjson

from ...common import errors
from ...common.errors import InputError, KniError, UnavailableError
from ...common.iterables import paged
from ..http.schemas.limits import MAX_BATCH, MAX_BATCH_ITEMS, MAX_BODY_BYTES
from ..requests import Explain, Recommend, Score, Similar
from .calls import Call, HttpRequest, Read

_T = TypeVar("_T")

Outcome = httpx.Response | httpx.RequestError
Steps = Generator[httpx.Request | float, Outcome | None, _T]

# A proxy in front of the server answers with all but 503.
_TRANSIENT = frozenset({408, 429, 502, 503, 504})
_FIRST_PAUSE, _MAX_PAUSE = 0.1, 10.0
_JSON = {"Content-Type": "application/json"}
_ERRORS = {
    kind.status: kind
    for kind in (errors.UnauthorizedError, errors.ForbiddenError, errors.TooLargeError)
}


def path(template: str, name: str) -> str:
    """Dots are escaped too, or httpx would take the ids `.` and `..` for steps between folders."""
    if not name:
        raise InputError("an id cannot be empty")
    return template.format(quote(name, safe="").replace(".", "%2E"))


def exchange(call: Call[_T], http: httpx.Client | httpx.AsyncClient, retries: int) -> Steps[_T]:
    if http.is_closed:
        raise InputError("this client is closed; make another")
    replies: list[Any] = []
    for method, target, query, body, first_row in _http_requests(call):
        content, headers = (None, None) if body is None else (_encode(body), _JSON)
        try:
            request = http.build_request(
                method, target, params=query, content=content, headers=headers
            )
        except httpx.InvalidURL as error:
            raise InputError(f"the request does not fit in a URL: {error}") from error
        reply = yield from _retrying(request, retries, first_row)
        replies += reply["results"] if target == "/recommend" else [reply]
    return call.result(replies)


def _retrying(request: httpx.Request, retries: int, first_row: int) -> Steps[Any]:
    for attempt in itertools.count():
        outcome = yield request
        assert outcome is not None
        pause = _FIRST_PAUSE * 2 ** min(attempt, 10)
        if isinstance(outcome, httpx.Response):
            if outcome.status_code not in _TRANSIENT or attempt >= retries:
                return _reply(outcome, first_row)
            asked = outcome.headers.get("retry-after", "")
            pause = max(pause, int(asked) if asked.isdecimal() else 0)
        elif attempt >= retries:
            address, cause = request.url.netloc.decode(), str(outcome) or type(outcome).__name__
            raise UnavailableError(f"there was no answer from {address}: {cause}") from outcome
        # Jitter keeps many clients from coming back at the same moment.
        yield min(pause, _MAX_PAUSE) * random.uniform(1, 1.5)


def _reply(response: httpx.Response, first_row: int) -> Any:
    """The body, or else the error that the server raised."""
    status = response.status_code
    try:
        body = orjson.loads(response.content)
        if response.is_success:
            return body
        message, field = body["error"]["message"], body["error"]["field"]
    except (ValueError, LookupError, TypeError):
        address = response.url.netloc.decode()
        message, field = f"{address} answered {status}, but not as kni does; check the URL", None
    if status in (InputError.status, errors.NotFoundError.status):
        kind = InputError if status == InputError.status else errors.NotFoundError
        argument = field and _as_argument(field, first_row)
        raise kind(message.removeprefix(f"{field}: "), field=argument)
    error = (UnavailableError if status in _TRANSIENT else _ERRORS.get(status, KniError))(message)
    error.status = status
    raise error


def _as_argument(field: str, first_row: int) -> str:
    """The caller knows only its own arguments, and not the batches that they were sent in."""
    if field.startswith("requests."):
        return field.split(".", 2)[-1]
    return re.sub(r"^(\w+)\.(\d+)", lambda at: f"{at[1]}.{first_row + int(at[2])}", field)


def _http_requests(call: Call[Any]) -> Iterator[HttpRequest]:
    requests = call.requests
    if isinstance(requests, Sequence) and requests and isinstance(requests[0], Recommend):
        return _batches(requests)
    return map(_single, requests)


def _batches(requests: Sequence[Any]) -> Iterator[HttpRequest]:
    """The requests of a call differ only in their user, so the first says how many will fit."""
    first = requests[0]
    by_size = MAX_BODY_BYTES // 2 // len(_encode(_given(first)))
    size = max(min(MAX_BATCH, MAX_BATCH_ITEMS // (first.k + first.offset), by_size), 1)
    for page in paged(map(_given, requests), size):
        yield HttpRequest("POST", "/recommend", body={"requests": page})


def _single(request: Read | HttpRequest) -> HttpRequest:
    if isinstance(request, Score):
        body = {"user": request.users[0], "items": request.items, "context": request.contexts[0]}
        return HttpRequest("POST", "/score", body=body)
    if isinstance(request, Similar):
        query = _given(request)
        return HttpRequest("GET", path("/similar/{}", query.pop("item")), query)
    if isinstance(request, Explain):
        context = [f"{name}:{value}" for name, value in (request.context or {}).items()]
        return HttpRequest("GET", "/explain", _given(request) | {"context": context})
    assert isinstance(request, HttpRequest)
    return request


def _given(request: Read) -> dict[str, Any]:
    """The fields that are not at their defaults."""
    values = ((field, getattr(request, field.name)) for field in fields(request))
    return {f.name: v for f, v in values if v != f.default and (v != [] or f.default is None)}


def _encode(body: Any) -> bytes:
    try:
        return orjson.dumps(body, _as_json, orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError as error:
        raise InputError(f"the request cannot be written as JSON: {error}") from error


def _as_json(value: Any) -> Any:
    """Types that databases and DataFrames give, such as `pandas.Timestamp`."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError
