import zipfile
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from kni.offline.read import read_dataset, read_interactions

FILES = {
    "logs/2026/a b.csv": "user,item\nu,a\n",
    "logs/2026/b.jsonl": '{"customer": "v", "sku": "b", "rating": 5}\n',
    "logs/": "",
    "logs/2026/": "",
    "logs/empty/": "",
    "lake/part-0.csv": "user,item\nu,a\n",
    "lake/_delta_log/0.json": "{}",
    "logs/README.md": "Logs",
    "logs/_SUCCESS": "",
    "logs/.cache/c.csv": "user,item\nw,c\n",
    "logs-old/d.csv": "user,item\nx,d\n",
}
BOTH = [("u", "a"), ("v", "b")]
PLACES = [
    (["logs"], BOTH),
    (["logs/"], BOTH),
    (["logs/*/*"], BOTH),
    (["logs/2026/*.csv"], BOTH[:1]),
    (["logs/2026/b.jsonl", "logs/2026/a b.csv"], BOTH[::-1]),
    (["logs", "logs/2026/b.jsonl"], BOTH),
]


class FakeS3Handler(BaseHTTPRequestHandler):
    """As much of S3 as reading needs. Only the bucket `shop` is open."""

    def do_GET(self):
        url = urlsplit(self.path)
        bucket, _, key = unquote(url.path).removeprefix("/").partition("/")
        if bucket != "shop":
            self.reply(403, "")
        elif key:
            self.reply(200 if key in FILES else 404, FILES.get(key, ""))
        else:
            prefix = parse_qs(url.query).get("prefix", [""])[0]
            entries = "".join(
                f"<Contents><Key>{name}</Key><Size>{len(text)}</Size>"
                "<LastModified>2026-03-01T00:00:00Z</LastModified></Contents>"
                for name, text in FILES.items()
                if name.startswith(prefix)
            )
            self.reply(200, f"<ListBucketResult>{entries}</ListBucketResult>")

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Last-Modified", "Sun, 01 Mar 2026 00:00:00 GMT")
        self.send_header("ETag", '"1"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body.encode())


@pytest.fixture
def local_files(write):
    for name, text in FILES.items():
        if not name.endswith("/"):
            write(name, text)


@pytest.fixture
def endpoint(serve, monkeypatch):
    address = serve(FakeS3Handler)
    settings = {
        "AWS_ENDPOINT_URL": address,
        "AWS_ENDPOINT_URL_S3": address,
        "AWS_ALLOW_HTTP": "true",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": address,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return address


@pytest.mark.parametrize(("places", "expected"), PLACES)
def test_files_folders_and_globs(places, expected, local_files, rows):
    assert rows(read_interactions(places)) == expected


@pytest.mark.parametrize(("places", "expected"), PLACES)
def test_the_same_in_object_storage(places, expected, endpoint, rows):
    assert rows(read_interactions([f"s3://shop/{place}" for place in places])) == expected


def test_a_signed_url_is_fetched_but_never_shown(endpoint, rows, refusal):
    assert rows(read_interactions([f"{endpoint}/shop/logs-old/d.csv?sig=secret"])) == [("x", "d")]
    message = refusal(read_interactions, [f"{endpoint}/shop/gone.csv?sig=secret"])
    assert "404" in message
    assert "secret" not in message
    assert "secret" not in refusal(read_interactions, [endpoint.replace("//", "//me:secret@")])


def test_places_with_nothing_to_read(endpoint, write, refusal):
    assert "no data file at gone.csv" in refusal(read_interactions, ["gone.csv"])
    assert "no data file at s3://shop/gone" in refusal(read_interactions, ["s3://shop/gone"])
    assert "name is empty" in refusal(read_interactions, [""])
    assert "credentials" in refusal(read_interactions, ["s3://private/log.csv"])
    assert "a URL starts with" in refusal(read_interactions, ["nonsense://shop/log.csv"])


def test_an_empty_part_among_others_is_harmless(write, rows):
    write("parts/0.csv", "user,item\n")
    write("parts/1.csv", "user,item\nu,a\n")
    assert rows(read_interactions(["parts"])) == [("u", "a")]


@pytest.mark.parametrize("place", ["lake", "lake/*.csv", ".", "s3://shop/lake"])
def test_a_delta_lake_table_is_refused(place, local_files, endpoint, refusal):
    assert "Delta Lake" in refusal(read_interactions, [place])


def test_a_zip_file_is_a_folder(write, rows, refusal):
    with zipfile.ZipFile("logs.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._a b.csv", "\0")
        for name in (name for name in FILES if name.startswith("logs/")):
            archive.writestr(name, FILES[name])
    assert rows(read_interactions(["logs.zip"])) == BOTH
    assert rows(read_interactions(["logs.zip#b.jsonl"])) == BOTH[1:]
    assert "has no file 'c.csv'" in refusal(read_interactions, ["logs.zip#c.csv"])


def test_alike_files_share_their_lines(write):
    for day in range(4):
        write(f"days/{day}.csv", "user,item,event\nu,a,view\nv,b,buy\nv,a,view\nv,,scroll\n")
    write("days/old.csv", "user,item\nw,a\n")
    assert read_dataset(["days"]).notes == [
        "days/0.csv and 3 more files: 12 rows (skipped: 4 with no item); "
        "user from column 'user', item from column 'item', event from column 'event'",
        "days/0.csv and 3 more files: events are 8 'view' (positive), 4 'buy' (positive); "
        "--event-labels changes what each means",
        "days/old.csv: 1 row; user from column 'user', item from column 'item'",
        "In all 5 logs: 13 rows (skipped: 4 with no item); 23.5% skipped",
    ]
