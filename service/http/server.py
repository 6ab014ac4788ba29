"""Runs the HTTP API on uvicorn."""

import contextlib
import http.client
import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Generator
from pathlib import Path
from typing import Any

import uvicorn
from filelock import FileLock

from ...common.errors import InputError
from ...store.store import Store
from ..runtime import Runtime
from .logs import log_config
from .settings import Settings

_DRAIN_SECONDS = 20
# This must exceed the idle time-out of load balancers, so that they close a connection first.
# Google Cloud's is 600 seconds.
KEEP_ALIVE_SECONDS = 620


def check(settings: Settings) -> None:
    """Raise a one-line error now for any setting on which every worker would fail."""
    Runtime(settings.device)
    Store(settings.store.get_secret_value(), settings.namespace).close()
    _listen(settings).close()


def _listen(settings: Settings) -> socket.socket:
    """The host `::` means every address: IPv4 and IPv6, or IPv4 alone if there is no IPv6."""
    host = settings.host
    if host == "::" and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, settings.port), family=family, dualstack_ipv6=host == "::"
        )
    except OSError as error:
        raise InputError(
            f"cannot listen on {settings.host}:{settings.port} ({os.strerror(error.errno or 0)}); "
            "give another --port or --host"
        ) from error


@contextlib.contextmanager
def _address(settings: Settings) -> Generator[dict[str, Any]]:
    """Give the arguments that tell uvicorn where to listen."""
    if settings.host != "::":
        yield {"host": settings.host, "port": settings.port}
        return
    # uvicorn would make `::` IPv6 only with one worker, and leave it to the kernel with several.
    with _listen(settings) as listener:
        # uvicorn takes any given socket for a Unix one, so it would not set this on connections.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield {"fd": listener.fileno()}


def announce_when_ready(settings: Settings, message: str) -> None:
    """Print a message once the server, which is yet to start, can answer."""

    def announce() -> None:
        while True:
            connection = http.client.HTTPConnection(settings.host, settings.port)
            with contextlib.closing(connection), contextlib.suppress(OSError):
                connection.request("GET", "/readyz")
                if connection.getresponse().status == http.HTTPStatus.OK:
                    return print(message, flush=True)
            time.sleep(0.05)

    threading.Thread(target=announce, daemon=True).start()


@contextlib.contextmanager
def _scratch_folder() -> Generator[Path]:
    """Make a private folder. Remove those of killed servers, or a crash loop fills the disk."""
    for marker in Path(tempfile.gettempdir()).glob("kni-serve-*/held"):
        with contextlib.suppress(OSError), FileLock(marker.with_name("lock"), timeout=0):
            shutil.rmtree(marker.parent)
    with (
        tempfile.TemporaryDirectory(prefix="kni-serve-") as folder,
        FileLock(Path(folder, "lock")),
    ):
        Path(folder, "held").touch()
        yield Path(folder)


def serve(settings: Settings) -> None:
    # uvicorn raises the signal again once it has drained. Leaving by an exception cleans up.
    signal.signal(signal.SIGTERM, lambda _number, _frame: sys.exit(0))
    with _scratch_folder() as scratch, _address(settings) as address:
        shared = {"KNI_RELEASE_CACHE": "releases", "PROMETHEUS_MULTIPROC_DIR": "metrics"}
        for variable, name in shared.items():
            Path(scratch, name).mkdir()
            os.environ[variable] = str(Path(scratch, name))
        os.environ.update(settings.as_environment())
        uvicorn.run(
            f"{__package__}.app:create_app",
            factory=True,
            interface="asgi3",
            http=f"{__package__}.protocol:LimitedProtocol",
            ws="none",
            **address,
            workers=settings.workers,
            log_config=log_config(),
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_DRAIN_SECONDS,
        )
