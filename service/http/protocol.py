"""Adds a limit on the size of the request line and headers to uvicorn's HTTP/1.1."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .responses import error_body

# The parser takes URLs of up to 64 KiB; the rest is for headers.
MAX_HEAD_BYTES = 96 << 10


class LimitedProtocol(HttpToolsProtocol):
    _head_bytes: int | None = 0
    """The bytes received of an unfinished request head, or None while a body is arriving."""

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("")
                return
            self._head_bytes += len(data)
        super().data_received(data)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head_bytes = 0
        super().on_message_complete()

    def send_400_response(self, msg: str) -> None:
        body = error_body(
            "the request is not valid HTTP, or its URL is over 64 KiB or its headers too long; "
            "percent-encode ids, and send long lists in the body of POST /recommend"
        )
        self.transport.write(
            b"HTTP/1.1 400 Bad Request\r\ncontent-type: application/json\r\n"
            b"content-length: %d\r\nconnection: close\r\n\r\n%s" % (len(body), body)
        )
        self.transport.close()
