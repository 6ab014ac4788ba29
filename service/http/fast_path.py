"""Serves valid `GET /recommend/{user}` and `POST /score` requests without FastAPI.

FastAPI's routing and dependency injection cost more than the model does. Both paths use the same
schemas and worker. An invalid request goes on to FastAPI, which builds the error message.
"""

import functools
from urllib.parse import parse_qs

from pydantic import ValidationError
from starlette.types import ASGIApp, Receive, Scope, Send

from ..engine import Reply
from .admission import SHORT_QUERY_BYTES
from .bodies import MAX_INLINE_BYTES
from .responses import encode
from .schemas.limits import MAX_ID_LENGTH
from .schemas.lists import RecommendParams, ScoreRequest
from .worker import Worker

_RECOMMEND = "/recommend/"
_REPEATABLE = {
    name for name, field in RecommendParams.model_fields.items() if field.default_factory
}
_JSON = (b"content-type", b"application/json")


class FastPath:
    def __init__(self, app: ASGIApp, worker: Worker) -> None:
        self._app = app
        self._worker = worker

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        method, path = scope["method"], scope["path"]
        if method == "GET" and path.startswith(_RECOMMEND):
            user, query = path[len(_RECOMMEND) :], scope["query_string"]
            params = (_cached_params if len(query) <= SHORT_QUERY_BYTES else _params)(query)
            if params and 0 < len(user) <= MAX_ID_LENGTH:
                scope["route_label"] = "/recommend/{user}"
                reply = await self._worker.recommend(params.to_request(user), scope["request_id"])
                return await _send(send, reply)
        elif method == "POST" and path == "/score":
            # `Admission` gives the whole body at each call, so FastAPI can still read it.
            request = _score_request(scope, (await receive())["body"])
            if request:
                scope["route_label"] = path
                return await _send(send, await self._worker.ask(request.to_request()))
        return await self._app(scope, receive, send)


def _params(query: bytes) -> RecommendParams | None:
    fields = parse_qs(query.decode("latin-1"), keep_blank_values=True)
    try:
        return RecommendParams.model_validate(
            {name: values if name in _REPEATABLE else values[-1] for name, values in fields.items()}
        )
    except ValidationError:
        return None


_cached_params = functools.lru_cache(256)(_params)


def _score_request(scope: Scope, body: bytes) -> ScoreRequest | None:
    if len(body) > MAX_INLINE_BYTES or _JSON not in scope["headers"]:
        return None
    try:
        return ScoreRequest.model_validate_json(body)
    except ValidationError:
        return None


async def _send(send: Send, reply: Reply) -> None:
    body = encode(reply)
    headers = [_JSON, (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})
