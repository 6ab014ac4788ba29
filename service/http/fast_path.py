"""Serves valid `GET /recommend/{user}` and `POST /score` requests without FastAPI.

FastAPI's routing and dependency injection cost more than the model does. Both paths use the same
schemas and worker. An invalid request goes on to FastAPI, which builds the error message.
"""

import functools
from urllib.parse import parse_qs

from pydantic import ValidationError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...common.errors import TooLargeError
from ..engine import Reply
from .responses import encode
from .schemas import MAX_BODY_BYTES, MAX_ID_LENGTH, RecommendParams, ScoreRequest
from .worker import Worker

_RECOMMEND = "/recommend/"
_REPEATABLE = ("exclude", "filter")
_JSON = (b"content-type", b"application/json")


class FastPath:
    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self._app = app
        self._worker = worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        if method == "GET" and path.startswith(_RECOMMEND):
            user, params = path[len(_RECOMMEND) :], _params(scope["query_string"])
            if params and 0 < len(user) <= MAX_ID_LENGTH:
                scope["route_label"] = "/recommend/{user}"
                reply = await self._worker.recommend(params.to_request(user), scope["request_id"])
                return await _send(send, reply)
        elif method in ("POST", "PUT"):
            body = await _body(scope, receive)
            receive = functools.partial(_replay, body)
            if (method, path) == ("POST", "/score") and (request := _score_request(scope, body)):
                scope["route_label"] = path
                return await _send(send, await self._worker.ask(request.to_request()))
        return await self._app(scope, receive, send)


@functools.lru_cache(256)
def _params(query: bytes) -> RecommendParams | None:
    fields = parse_qs(query.decode("latin-1"), keep_blank_values=True)
    try:
        return RecommendParams.model_validate(
            {name: values if name in _REPEATABLE else values[-1] for name, values in fields.items()}
        )
    except ValidationError:
        return None


def _score_request(scope: Scope, body: bytes) -> ScoreRequest | None:
    try:
        return ScoreRequest.model_validate_json(body) if _JSON in scope["headers"] else None
    except ValidationError:
        return None


async def _body(scope: Scope, receive: Receive) -> bytes:
    """Read the body of any route, and stop as soon as it is known to be too long."""
    size = int(dict(scope["headers"]).get(b"content-length", 0))
    body = bytearray()
    while max(size, len(body)) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    raise TooLargeError(f"the body is over the limit of {MAX_BODY_BYTES >> 20} MiB")


async def _replay(body: bytes) -> Message:
    return {"type": "http.request", "body": body}


async def _send(send: Send, reply: Reply) -> None:
    body = encode(reply)
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
