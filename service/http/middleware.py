"""What every request meets first: an id, the guard, and a place in the metrics and the log."""

import functools
import itertools
import logging
import secrets
import time
from collections.abc import Awaitable

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ...common.errors import KniError
from .auth import Auth
from .metrics import REQUEST_SECONDS
from .responses import internal_error, refusal

log = logging.getLogger("kni.requests")


class Middleware:
    def __init__(self, app: ASGIApp, guard: Auth, access_log: bool) -> None:
        self._app = app
        self._auth = guard
        self._access_log = access_log
        self._tokens = map(f"{secrets.token_hex(6)}{{:x}}".format, itertools.count())
        self._timer = functools.cache(REQUEST_SECONDS.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        token = scope["token"] = next(self._tokens)
        status = 0

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"].append((b"x-request-id", token.encode()))
            return send(message)

        try:
            self._auth.check(scope)
            await self._app(scope, receive, send_with_id)
        except KniError as error:
            await refusal(error)(scope, receive, send_with_id)
        except Exception:
            log.exception("a request failed", extra={"fields": {"request_id": token}})
            if not status:
                await internal_error()(scope, receive, send_with_id)

        seconds = time.perf_counter() - started
        route = scope.get("label") or _route(scope)
        self._timer(route, status).observe(seconds)
        # A 503 comes in floods, and the watcher logs its cause once.
        if self._access_log or 400 <= status < 503:
            # The route and not the path, which holds users' ids.
            fields = {"request_id": token, "method": scope["method"], "route": route}
            log.info(
                "request",
                extra={"fields": fields | {"status": status, "seconds": round(seconds, 6)}},
            )


def _route(scope: Scope) -> str:
    return getattr(scope.get("route"), "path_format", "other")
