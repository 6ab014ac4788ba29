"""What the server does with raw connections: upgrades, stalls, cut bodies and address families."""

import contextlib
import http.client
import json
import select
import socket
import sys
import time

import pytest
import uvicorn

from kni.service.http.server import serve
from kni.service.http.settings import Settings
from support.processes import eventually, kni_server

UPGRADE = (
    b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABkAAQAAP__\r\n"
)
SCORE = b'{"user": "u1", "items": ["p1", "p2"]}'
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"


def post(path, body, headers=b"", length=None):
    framing = b"" if CHUNKED in headers else b"Content-Length: %d\r\n" % (length or len(body))
    return b"POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n%s\r\n%s" % (
        path,
        headers + framing,
        body,
    )


def connect(server, host="127.0.0.1"):
    return socket.create_connection((host, server.http.base_url.port), timeout=30)


def read_reply(stream):
    """Return the status and the JSON of the next reply, skipping any 100 Continue."""
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    if status == 100:
        return read_reply(stream)
    return status, json.loads(stream.read(int(headers["content-length"])))


def read_until_closed(link):
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while data := link.recv(1 << 20):
            received += data
    return received


def serve_after(code):
    """The command of a server that first runs some code in its own process."""
    return sys.executable, "-c", f"{code}\nfrom kni.cli.main import main\nmain()", "serve"


@pytest.fixture(scope="module")
def impatient(shop_bundle):
    """A server that waits a fraction of a second for a stalled client."""
    code = "import kni.service.http.protocol as protocol; protocol.STALL_SECONDS = 0.3"
    with kni_server(shop_bundle.path, command=serve_after(code)) as server:
        yield server


@pytest.mark.parametrize("piece", [1, 100, 1 << 20], ids=["bytewise", "split", "pipelined"])
@pytest.mark.parametrize(
    ("headers", "body"),
    [
        (b"", SCORE),
        (b"Expect: 100-continue\r\n", SCORE),
        (CHUNKED, b"%x\r\n%s\r\n0\r\n\r\n" % (len(SCORE), SCORE)),
    ],
    ids=["length", "expect", "chunked"],
)
def test_an_offer_to_upgrade_is_ignored(still, headers, body, piece):
    score = post(b"/score", body, UPGRADE + headers)
    sent = score + HEALTH[:-2] + UPGRADE + b"\r\n" + score + post(b"/score", SCORE)
    with connect(still) as link, link.makefile("rb") as stream:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(sent), piece):
            link.sendall(sent[start : start + piece])
        first, health, *rest = (read_reply(stream) for _ in range(4))
    assert health == (200, {"status": "ok"})
    for status, reply in (first, *rest):
        assert status == 200
        assert len(reply["scores"]) == 2


def test_a_large_body_may_follow_an_offer_to_upgrade(still):
    body = json.dumps({"user": "u1", "items": ["p" * 100] * 10_000}).encode()
    with connect(still) as link, link.makefile("rb") as stream:
        link.sendall(post(b"/score", body, UPGRADE))
        assert len(read_reply(stream)[1]["scores"]) == 10_000


@pytest.mark.parametrize(
    "sent",
    [
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
        b"CONNECT localhost:1 HTTP/1.1\r\n%s\r\n" % UPGRADE,
        HEALTH[:-2] + b"a:\r\n" * 2000 + b"\r\n",
        post(b"/score", b"0\r\n" + b"a:\r\n" * 2000, CHUNKED),
    ],
    ids=["connect", "connect and upgrade", "headers", "trailers"],
)
def test_a_tunnel_or_endless_headers_are_refused(still, sent):
    with connect(still) as link:
        link.sendall(sent)
        assert read_until_closed(link).startswith(b"HTTP/1.1 400")


def test_a_client_cannot_pipeline_without_limit(still):
    with connect(still) as link, link.makefile("rb") as stream:
        link.sendall(HEALTH * 100)
        assert {read_reply(stream)[0] for _ in range(100)} == {200}
        link.sendall(HEALTH * 1000)
        assert read_until_closed(link).count(b"200 OK") < 1000


def test_stalled_connections_are_closed_and_idle_ones_are_kept(impatient):
    stalls = [
        b"",
        b"\r\n",
        b"GET /healthz HTT",
        b"GET /healthz HTTP/1.1\r\nHost: loc",
        post(b"/score", SCORE[:9], length=100),
        post(b"/score", b"5\r\nab", CHUNKED),
        post(b"/score", b"", UPGRADE, length=100),
        post(b"/score", b"", length=9_000_000),
    ]
    with contextlib.ExitStack() as stack:
        idle, refused, reused, *links = (
            stack.enter_context(connect(impatient)) for _ in range(3 + len(stalls))
        )
        streams = {
            link: stack.enter_context(link.makefile("rb")) for link in (idle, refused, reused)
        }
        for link in (idle, reused):
            link.sendall(HEALTH)
            read_reply(streams[link])
        # This request is refused before its body comes.
        refused.sendall(post(b"/score", b"", b"Origin: http://elsewhere.example\r\n", length=2))
        assert read_reply(streams[refused])[0] == 403
        refused.sendall(b"{}")
        for link, sent in zip([reused, *links], [b"GET /he", *stalls], strict=True):
            link.sendall(sent)
        for link in (reused, *links[:-1]):
            assert read_until_closed(link) == b""
        links[-1].sendall(b" ")
        assert read_until_closed(links[-1]).startswith(b"HTTP/1.1 413")
        for link in (idle, refused):
            link.sendall(HEALTH)
            assert read_reply(streams[link])[0] == 200


def test_half_a_request_that_came_behind_a_whole_one_is_a_stall_too(impatient):
    with connect(impatient) as link:
        link.sendall(HEALTH + b"GET /hea")
        assert read_until_closed(link).startswith(b"HTTP/1.1 200")


def test_a_trickle_does_not_keep_a_connection_open(impatient):
    with connect(impatient) as link:
        link.sendall(post(b"/score", b"", length=100_000))

        def closed():
            link.sendall(b" ")
            return select.select([link], [], [], 0.05)[0]

        eventually(closed)


def test_a_client_that_stops_reading_is_dropped(impatient):
    titles = [{"item": f"p{n}", "title": "t" * 2000} for n in range(1, 241)]
    impatient.json("POST", "/items", json={"items": titles})
    with connect(impatient) as link:
        link.sendall(post(b"/recommend", json.dumps({"requests": [{"k": 200}] * 100}).encode()))
        # A write to a connection that the server has dropped brings an error.
        with pytest.raises(ConnectionError):  # noqa: PT012
            for _ in range(300):
                time.sleep(0.1)
                link.sendall(b"\r\n")


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_that_is_cut_short_is_not_stored(serve_shop, chunked):
    body = json.dumps({"events": [{"user": "cut", "item": "p1"}]}).encode()
    expect = b"Expect: 100-continue\r\n"
    sent = post(b"/events", b"", expect + CHUNKED * chunked, length=len(body) + 10)
    with serve_shop("sqlite", KNI_ACCESS_LOG="1") as server:
        with connect(server) as link:
            link.sendall(sent)
            assert link.recv(100).startswith(b"HTTP/1.1 100")
            link.sendall(b"%x\r\n%s\r\n" % (len(body), body) if chunked else body)
            server.json("GET", "/healthz")  # By now the server has read what was sent.
        eventually(lambda: '"POST"' in server.log.read_text())
        assert server.json("GET", "/users/cut")["total"] == 0


def loopback_addresses():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "::1"]


@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_host_of_two_colons_takes_ipv4_and_ipv6(serve_shop, workers):
    with serve_shop("sqlite", KNI_HOST="::", KNI_API_KEY="secret", KNI_WORKERS=workers) as server:
        for host in loopback_addresses():
            with connect(server, host) as link, link.makefile("rb") as stream:
                link.sendall(HEALTH)
                assert read_reply(stream)[0] == 200
        server.process.terminate()
        assert server.process.wait(30) == 0
        assert "Traceback" not in server.log.read_text()


WITHOUT_IPV6 = """
import errno, socket, sys

def refuse_ipv6(event, arguments):
    if event == "socket.__new__" and arguments[1] == socket.AF_INET6:
        raise OSError(errno.EAFNOSUPPORT, "Address family not supported by protocol")

sys.addaudithook(refuse_ipv6)
"""


def test_the_host_of_two_colons_works_on_a_kernel_without_ipv6():
    options = {"until": "/healthz", "KNI_HOST": "::", "KNI_API_KEY": "secret"}
    with kni_server(command=serve_after(WITHOUT_IPV6), **options) as server:
        assert server.json("GET", "/healthz") == {"status": "ok"}


def test_idle_connections_outlast_those_of_load_balancers(monkeypatch):
    given = {}
    monkeypatch.setattr(uvicorn, "run", lambda _app, **options: given.update(options))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("os.environ", {})
    serve(Settings())
    assert given["timeout_keep_alive"] > 600  # This is Google Cloud's fixed time-out.
