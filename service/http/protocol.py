"""Adds to uvicorn's HTTP/1.1 what it lacks: size limits, time-outs, and declining an upgrade."""

import asyncio

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .responses import error_body

# The parser takes URLs of up to 64 KiB; the rest is for headers.
MAX_HEAD_BYTES = 96 << 10
MAX_HEADERS = 1000
MAX_PIPELINED = 128
MAX_UNSENT_BYTES = 128 << 20
"""Past this much of replies that clients have not read, the next slow reader is dropped."""
STALL_SECONDS = 30.0
"""A connection that waits for its client is closed if two checks this far apart see no progress."""
# Progress is a whole head, a whole request, or this much of a body, so a trickle does not count.
_BYTES_PER_STEP = 16 << 10


class LimitedProtocol(HttpToolsProtocol):
    _head_bytes = 0
    """The bytes received of an unfinished request head, chunk header or trailer."""
    _body_bytes = 0
    _mid_request = False
    _steps = 0
    """This grows whenever the client makes progress, in sending or in reading."""
    _stall_timer: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._check_progress(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stall_timer.cancel()
        self._unset_keepalive_if_required()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        self._unset_keepalive_if_required()
        self._head_bytes += len(data)
        try:
            while data:
                try:
                    self.parser.feed_data(data)
                    break
                except httptools.HttpParserUpgrade as upgrade:
                    data = self._restart_without_upgrade() + data[upgrade.args[0] :]
            self._check_limits()
        except httptools.HttpParserError:
            self._refuse()

    def on_message_begin(self) -> None:
        self._mid_request = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = 0
        self._check_limits()
        if not self.parser.should_upgrade():
            self._steps += 1
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        self._body_bytes += len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes, self._mid_request = 0, False
        self._steps += 1
        super().on_message_complete()
        if self.cycle.response_complete:
            # The reply went out before the body ended, and the body's rest cancelled this timer.
            self.timeout_keep_alive_task = self.loop.call_later(
                self.timeout_keep_alive, self.timeout_keep_alive_handler
            )

    def pause_writing(self) -> None:
        super().pause_writing()
        unsent = sum(other.transport.get_write_buffer_size() for other in self.connections)
        if unsent > MAX_UNSENT_BYTES:
            self.transport.abort()

    def resume_writing(self) -> None:
        self._steps += 1
        super().resume_writing()

    def _restart_without_upgrade(self) -> bytes:
        """Make a new parser, and return the request's head without its Upgrade header.

        The parser takes all that follows such a head, even the body, for another protocol.
        """
        headers = [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            raise httptools.HttpParserError("CONNECT is not supported")
        version = self.parser.get_http_version().encode()
        line = b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        return b"\r\n".join([line, *headers, b"", b""])

    def _check_limits(self) -> None:
        too_long = self._head_bytes > MAX_HEAD_BYTES or len(self.headers or ()) > MAX_HEADERS
        if too_long or len(self.pipeline) > MAX_PIPELINED:
            raise httptools.HttpParserError("the request is over a limit")

    def _check_progress(self, before: tuple[int, ...] | None) -> None:
        unsent = self.transport.get_write_buffer_size()
        now = self._steps, self._body_bytes // _BYTES_PER_STEP, unsent
        idle = self.timeout_keep_alive_task and not self._mid_request
        waits_for_client = unsent or not (idle or self._answering())
        if waits_for_client and now == before:
            self.transport.abort()
            return
        self._stall_timer = self.loop.call_later(
            STALL_SECONDS, self._check_progress, now if waits_for_client else None
        )

    def _answering(self) -> bool:
        """Whether a whole request has arrived and is not yet answered."""
        cycle = self.cycle
        return bool(self.pipeline or (cycle and not (cycle.more_body or cycle.response_complete)))

    def _refuse(self) -> None:
        # If a reply to an earlier request is still due, the client would take this one for it.
        if not self._answering():
            body = error_body(
                "the request is not valid HTTP, has no Host header, or its URL is over 64 KiB or "
                "its headers too long; "
                "percent-encode ids, and send long lists in the body of POST /recommend"
            )
            self.transport.write(
                b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
                b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
            )
        self.transport.close()
