"""Builds the ASGI application of one worker process."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import AsyncGenerator, Awaitable
from contextlib import asynccontextmanager
from importlib.metadata import version
from importlib.resources import files
from multiprocessing.process import BaseProcess
from pathlib import Path

from fastapi import Depends, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from ...common.errors import KniError
from ...common.memory import keep_freed_memory
from .admission import Admission
from .auth import Auth
from .fast_path import FastPath
from .middleware import Middleware
from .responses import handle_error
from .routes import ROUTERS
from .settings import Settings
from .worker import Worker

_OBJECTS_PER_COLLECTION = 10_000
_CONSOLE = Path(__file__).parent.parent / "console"
_SWAGGER_UI = str(files("fastapi_offline") / "static")
_PAGES = {"/": "index.html", "/docs": "docs.html"}
_CONSOLE_POLICY = "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'"


class _Console(StaticFiles):
    def get_path(self, scope: Scope) -> str:
        return _PAGES.get(scope["path"]) or super().get_path(scope)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Content-Security-Policy"] = _CONSOLE_POLICY
        return response


def create_app() -> ASGIApp:
    """uvicorn calls this in each worker, whose environment holds the server's settings."""
    settings = Settings()
    worker = Worker(settings, Path(os.environ["KNI_RELEASE_CACHE"]))
    api = _api(worker, settings)
    http = Middleware(Admission(FastPath(api, worker)), Auth(settings), settings.access_log)

    def dispatch(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return (http if scope["type"] == "http" else api)(scope, receive, send)

    return dispatch


def _stop_with_parent() -> None:
    """Exit when the supervisor is killed, or this worker would keep the port in use."""

    def watch(parent: BaseProcess) -> None:
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    if parent := multiprocessing.parent_process():
        threading.Thread(target=watch, args=[parent], daemon=True).start()


def _api(worker: Worker, settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncGenerator[None]:
        # Replies allocate thousands of short-lived containers. At its defaults, the garbage
        # collector would then scan every module and every item id several times a second.
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        keep_freed_memory(mebibytes=16)
        worker.watcher.start()
        _stop_with_parent()
        yield
        logging.getLogger("kni").info("drained, and stopping")
        worker.watcher.stop()
        worker.store.close()

    api = FastAPI(
        title="kni",
        summary="Recommendations from a click log and a catalogue.",
        version=version("kni"),
        lifespan=lifespan,
        docs_url=None,  # FastAPI's own page loads its script from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        exception_handlers=dict.fromkeys(
            (KniError, RequestValidationError, HTTPException, Exception), handle_error
        ),
    )
    api.state.worker = worker
    # `Auth` checks the keys. This only gives the docs page its Authorize button.
    security = [Depends(HTTPBearer(auto_error=False))] if settings.has_key else []
    for router in ROUTERS:
        api.include_router(router, dependencies=security)
    console = _Console(directory=_CONSOLE, html=True)
    api.mount("/console/swagger-ui", _Console(directory=_SWAGGER_UI))
    api.mount("/console", console)
    for path in _PAGES:
        api.add_route(path, console, ["GET"], include_in_schema=False)  # pyright: ignore[reportArgumentType]
    return api
