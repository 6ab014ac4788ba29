import threading
from http.server import ThreadingHTTPServer

import pytest

from kni.common.errors import InputError
from kni.offline.read import ReadOptions, read_dataset


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file in the working folder, which is empty at first, and returns its name."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    return write


@pytest.fixture
def read(write):
    """Reads a dataset from the contents of its files. Other keywords are options."""

    def read(log="user,item\nu,a\nv,b\n", *, kg=None, items=None, social=None, **options):
        sides = {"kg": kg, "items": items, "social": social}
        paths = {name: write(f"{name}.csv", text) for name, text in sides.items() if text}
        return read_dataset([write("log.csv", log)], **paths, options=ReadOptions(**options))

    return read


@pytest.fixture
def refusal():
    """The message with which a call is refused, checked to be one line."""

    def refusal(call, *arguments, **named):
        with pytest.raises(InputError) as caught:
            call(*arguments, **named)
        assert "\n" not in str(caught.value)
        return str(caught.value)

    return refusal


@pytest.fixture(scope="session")
def rows():
    """The rows of a table of text columns, as tuples. Types of event are left out."""

    def rows(table):
        columns = [c for name, c in vars(table).items() if hasattr(c, "codes") and name != "event"]
        texts = [[column.values[code] for code in column.codes] for column in columns]
        return list(zip(*texts, strict=True))

    return rows


@pytest.fixture
def serve(monkeypatch):
    """Starts a loopback server with a request handler, and returns its address."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    servers = []

    def serve(handler):
        server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()
