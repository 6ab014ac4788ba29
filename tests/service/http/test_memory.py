"""The costliest requests, valid or not, leave a worker well inside the chart's memory limit."""

import contextlib
import http.client
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml

from support.client import error, send

VALUES = yaml.safe_load((Path(__file__).parents[3] / "k8s/kni/values.yaml").read_text())
# Half of the limit is left for the process and its release.
BUDGET_MIB = int(VALUES["resources"]["limits"]["memory"].removesuffix("Gi")) * 1024 // 2
JSON = {"Content-Type": "application/json"}


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()


def full_list(field, entry):
    """A body of almost 8 MiB, with one list of equal entries."""
    return b'{"%s":[%s]}' % (field, b",".join([entry] * (8_300_000 // (len(entry) + 1))))


def unknown_fields():
    return b"{%s}" % b",".join(b'"%x":1' % number for number in range(700_000))


@pytest.fixture(scope="module")
def worker(serve_shop):
    with serve_shop("sqlite", KNI_DEVICE="cpu") as server:
        yield server


@pytest.fixture
def server(worker):
    """The server, whose peak memory during the test is checked afterwards."""
    process = Path(f"/proc/{worker.process.pid}")

    def mebibytes(name):
        return int(re.search(rf"{name}:\s*(\d+)", (process / "status").read_text())[1]) >> 10

    (process / "clear_refs").write_text("5")  # This resets the peak.
    before = mebibytes("VmRSS")
    yield worker
    assert mebibytes("VmHWM") - before < BUDGET_MIB


REFUSED = {
    "unknown fields": ("/score", unknown_fields, "700,000 fields"),
    "nested unknown fields": ("/events", lambda: b'{"events":[%s]}' % unknown_fields(), "fields"),
    "attributes": ("/items", lambda: b'{"items":[{"attributes":%s}]}' % unknown_fields(), "fields"),
    "empty objects": ("/recommend", lambda: full_list(b"requests", b"{}"), "too many objects"),
    "nested arrays": ("/score", lambda: full_list(b"items", b"[" * 99 + b"]" * 99), "arrays"),
    "depth": ("/score", lambda: b"[" * 500_000, "nested too deeply"),
}


@pytest.mark.parametrize(("route", "body", "reason"), REFUSED.values(), ids=REFUSED)
def test_a_bloated_body_is_refused_cheaply(server, route, body, reason):
    assert reason in error(server.http.post(route, content=body(), headers=JSON))["message"]


def test_brackets_in_strings_are_not_arrays(server):
    items = ['\\"' + "[" * 500, "\\"] * 3000
    reply = server.json("POST", "/score", json={"user": "u1", "items": items})
    assert reply["unknown_items"] == items[:2]


def test_a_query_string_of_unknown_names_is_refused(server):
    reply = server.http.get("/similar/p1?" + "&".join(f"{n:x}" for n in range(13_000)))
    assert error(reply)["field"] == "query"
    assert server.json("GET", "/similar/p1", params={"exclude": range(3000)})["items"]


def test_large_bodies_take_turns_and_a_flood_of_them_is_shed(server):
    histories = [{"history": list(range(10_000))}] * 160
    body = compact({"requests": [*histories, {"filter": ["bad"]}]})

    def post(_):
        return server.http.post("/recommend", content=body, headers=JSON).status_code

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(post, range(16)))
    assert 422 in statuses
    assert set(statuses) <= {422, 503}
    assert post(None) == 422


def test_long_filters_are_not_all_kept(server):
    for batch in range(16):
        text = "\N{CAT}" + "x" * 1960
        filters = [[f"-brand:{batch}.{n}.{f}{text}" for f in range(100)] for n in range(40)]
        body = compact({"requests": [{"filter": own} for own in filters]})
        assert len(server.json("POST", "/recommend", content=body, headers=JSON)["results"]) == 40


def test_a_long_reply_is_the_same_as_short_ones(server):
    requests = [{"user": f"u{number}", "k": 100} for number in range(1, 31)]
    results = server.json("POST", "/recommend", json={"requests": requests})["results"]
    for request, result in zip(requests, results, strict=True):
        assert result["items"] == server.json("GET", f"/recommend/{request['user']}?k=100")["items"]


@pytest.fixture
def long_titles(server):
    items = [{"item": f"p{number}", "title": "\N{CAT}" * 1000} for number in range(1, 241)]
    server.json("POST", "/items", json={"items": items})


def test_a_reply_of_long_titles_is_not_held_whole(server, long_titles):
    with server.http.stream("POST", "/recommend", json={"requests": [{"k": 200}] * 700}) as reply:
        assert sum(map(len, reply.iter_raw())) > 700 * 200 * 4000


def test_replies_that_nobody_reads_do_not_pile_up(server, long_titles):
    with contextlib.ExitStack() as stack:
        for _ in range(150):
            link = http.client.HTTPConnection("127.0.0.1", server.http.base_url.port, timeout=30)
            stack.callback(link.close)
            link.request("POST", "/recommend", compact({"requests": [{"k": 200}] * 10}), JSON)
            with contextlib.suppress(ConnectionError):
                stack.enter_context(link.getresponse())
    assert "Traceback" not in server.log.read_text()


def test_many_requests_for_a_long_history(server):
    for start in range(0, 50_000, 10_000):
        send(server, *({"user": "busy", "item": n} for n in range(start, start + 10_000)))
    requests = [{"user": "busy", "history": [f"p{number}"]} for number in range(1, 241)]
    results = server.json("POST", "/recommend", json={"requests": requests})["results"]
    assert {result["source"] for result in results} == {"personal"}
