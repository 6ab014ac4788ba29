import io
from http.server import BaseHTTPRequestHandler
from zipfile import ZipFile

import pytest

from kni.offline.data.movielens import fetch_movielens
from kni.offline.read import read_dataset


def archive():
    content = io.BytesIO()
    with ZipFile(content, "w") as packed:
        packed.writestr("ml-latest-small/ratings.csv", "userId,movieId,rating\n1,7,4.0\n")
        packed.writestr("ml-latest-small/movies.csv", "movieId,title,genres\n7,Up,Comedy\n")
        packed.writestr("ml-latest-small/README.txt", "Terms")
    return content.getvalue()


@pytest.fixture
def host(serve):
    class Host(BaseHTTPRequestHandler):
        requests = 0

        def do_GET(self):
            Host.requests += 1
            body = b"<html>" if self.path == "/page" else archive()
            self.send_response(404 if self.path == "/gone" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:50] if self.path == "/cut" else body)

    Host.url = serve(Host)
    return Host


def test_downloads_once_and_names_the_terms_each_time(host, tmp_path, capsys):
    for _ in range(2):
        ratings, items = fetch_movielens(tmp_path, host.url)
        assert "ask GroupLens before any commercial use" in capsys.readouterr().err
    assert host.requests == 1
    assert read_dataset([str(ratings)], items=str(items)).catalogue.titles == {"7": "Up"}


@pytest.mark.parametrize(
    ("path", "message"),
    [("/gone", "404"), ("/cut", "closed early"), ("/page", "did not give the MovieLens archive")],
)
def test_a_failed_download_leaves_nothing_cached(path, message, host, tmp_path, refusal):
    assert message in refusal(fetch_movielens, tmp_path, host.url + path)
    assert not [file for file in tmp_path.rglob("*") if file.is_file()]
