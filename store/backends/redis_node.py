"""Exchanges with one Redis server, on redis-py's connections.

Its client and its pool cost more CPU time than the exchange itself, on every batch of requests.
"""

import contextlib
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import hiredis
import redis

from .redis_url import Address, RedisUrl

Command = tuple[Any, ...]

# The time-out holds for each piece, so a long write fails only if it stops making progress.
_PIECE_BYTES = 1 << 18
_MAX_CONNECT_SECONDS = 5.0
# A connection that was in use this recently is not asked whether the server has closed it.
_FRESH_SECONDS = 0.01


def socket_options(url: RedisUrl, timeout: float) -> dict[str, Any]:
    return {
        "protocol": 2,
        "socket_timeout": timeout,
        "socket_connect_timeout": min(timeout, _MAX_CONNECT_SECONDS),
        **(url.tls or {}),
    }


class Node:
    """Nothing is sent twice: a write whose reply was lost may have been applied."""

    def __init__(self, url: RedisUrl, address: Address | None, timeout: float) -> None:
        """No address means the URL's Unix socket."""
        self.address = address
        self._idle: deque[tuple[Any, float]] = deque()
        self._options = socket_options(url, timeout) | url.login | {"db": url.db}
        self._connection_class: Any = redis.SSLConnection if url.tls else redis.Connection
        if address:
            self._options |= {"host": address[0], "port": address[1]}
        else:
            self._connection_class = redis.UnixDomainSocketConnection
            self._options["path"] = url.name

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """One round trip. A command that the server refused has its error for a reply."""
        return self.receive(self.send(commands), len(commands))

    def send(self, commands: Sequence[Command]) -> Any:
        """The connection to `receive` the replies from."""
        data = b"".join(map(hiredis.pack_command, commands))
        pieces = [data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)]
        connection = self._borrow()
        connection.send_packed_command(pieces, check_health=False)
        return connection

    def receive(self, connection: Any, count: int) -> list[Any]:
        replies: list[Any] = []
        for _ in range(count):
            try:
                replies.append(connection.read_response())
            except redis.ResponseError as refusal:
                replies.append(refusal)
        self._idle.append((connection, time.monotonic()))
        return replies

    def disconnect(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].disconnect()

    def _borrow(self) -> Any:
        while True:
            try:
                connection, used_at = self._idle.pop()
            except IndexError:
                return self._connection_class(**self._options)
            if time.monotonic() - used_at < _FRESH_SECONDS or _is_open(connection):
                return connection
            connection.disconnect()


def _is_open(connection: Any) -> bool:
    try:
        return not connection.can_read()
    except redis.ConnectionError:
        return False
