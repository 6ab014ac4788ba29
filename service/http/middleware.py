"""Gives every request an id, checks its key, and records it in the metrics and the log."""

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
from .responses import error_response

UNCOUNTED = "uncounted-"
"""It starts the id of a request whose lists no user will see, such as the console's."""

_UNCOUNTED_HEADER = (b"x-kni-count", b"false")

log = logging.getLogger("kni.requests")


class Middleware:
    def __init__(self, app: ASGIApp, auth: Auth, access_log: bool) -> None:
        self._app = app
        self._auth = auth
        self._access_log = access_log
        self._request_ids = map(f"{secrets.token_hex(6)}{{:x}}".format, itertools.count())
        self._timer = functools.cache(REQUEST_SECONDS.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        prefix = UNCOUNTED if _UNCOUNTED_HEADER in scope["headers"] else ""
        request_id = scope["request_id"] = prefix + next(self._request_ids)
        status = 0

        def send_with_id(message: Message) -> Awaitable[None]:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"].append((b"x-request-id", request_id.encode()))
            return send(message)

        try:
            self._auth.check(scope)
            await self._app(scope, receive, send_with_id)
        except KniError as error:
            await error_response(error)(scope, receive, send_with_id)
        except Exception as error:
            log.exception("a request failed", extra={"fields": {"request_id": request_id}})
            if not status:
                await error_response(error)(scope, receive, send_with_id)

        seconds = time.perf_counter() - started
        route = scope.get("route_label") or getattr(scope.get("route"), "path_format", "other")
        self._timer(route, status).observe(seconds)
        # A 503 is not logged, because they come in floods and the watcher logs their cause once.
        if self._access_log or 400 <= status < 503:
            # Log the route template, because the path holds user ids.
            fields = {"request_id": request_id, "method": scope["method"], "route": route}
            fields |= {"status": status, "seconds": round(seconds, 6)}
            log.info("request", extra={"fields": fields})
