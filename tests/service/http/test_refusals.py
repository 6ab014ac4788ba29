"""Bad requests get a 4xx of one shape that names the field, and nothing gets a 500."""

import select
import socket

import pytest
import schemathesis
from hypothesis import given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import response_schema_conformance

from support.client import error

BAD_URLS = {
    "/recommend/u1?k=0": "k",
    "/recommend/u1?k=1001": "k",
    "/recommend/u1?k=ten": "k",
    "/recommend/u1?offset=-1": "offset",
    "/recommend/u1?diversity=nan": "diversity",
    "/recommend/u1?filters=category:Coffee": "filters",
    "/recommend/" + "u" * 513: "user",
    "/recommend/u1?filter=price:>100": "filter",
    "/recommend/u1?filter=price:100..10": "filter",
    "/recommend/u1?filter=category:": "filter",
    "/similar/p1?k=1001": "k",
    "/explain?user=u1": "item",
}
BAD_BODIES = [
    ("/score", {"items": ["p1"]}, "user"),
    ("/score", {"user": "u1"}, "items"),
    ("/score", {"user": "", "items": []}, "user"),
    ("/score", {"user": "u1", "items": ["p1", 1.5]}, "items.1"),
    ("/score", {"user": True, "items": []}, "user"),
    ("/score", {"user": "u1", "items": ["p1"] * 10_001}, "items"),
    ("/score", {"user": "u1", "items": [], "pairs": []}, "pairs"),
    ("/score", {"pairs": [{"user": "u1"}]}, "pairs.0.item"),
    ("/score", [], "body"),
    ("/recommend", {"requests": [{"k": 0}]}, "requests.0.k"),
    ("/recommend", {"requests": [{"k": 1000}] * 201}, "body"),
    ("/events", {"events": [{"user": "u", "item": "p", "lable": 0}]}, "events.0.lable"),
    ("/events", {"events": [{"user": "u", "item": "p", "label": 1, "rating": 2}]}, "events.0"),
    ("/events", {"events": [{"user": "u", "item": "p", "timestamp": 9e9}]}, "events.0.timestamp"),
    (
        "/events",
        {"events": [{"user": "u", "item": "p", "timestamp": 20260301}]},
        "events.0.timestamp",
    ),
    ("/events", {"events": [{"user": "u", "item": "p", "rating": 1e308}]}, "events.0.rating"),
    ("/items", {"items": [{"item": "p", "attributes": {"a": {}}}]}, "items.0.attributes.a.0"),
]
JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("url", BAD_URLS, ids=lambda url: url[:40])
def test_a_bad_url_names_the_field(still, url):
    assert error(still.http.get(url))["field"] == BAD_URLS[url]


@pytest.mark.parametrize(("route", "body", "field"), BAD_BODIES)
def test_a_bad_body_names_the_field(still, route, body, field):
    problem = error(still.http.post(route, json=body))
    assert problem["field"] == field
    assert problem["message"].startswith(f"{field}: ")


@pytest.mark.parametrize("route", ["/score", "/events"])
@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"\xff\xfe\xfd", b"[" * 100_000, rb'{"user": "\ud800", "\udc00": 1}'],
    ids=len,
)
def test_a_body_that_is_not_json(still, route, body):
    reply = still.http.post(route, content=body, headers=JSON)
    assert reply.status_code in (400, 422)
    assert reply.json()["error"]["message"]


def test_a_missing_content_type_is_pointed_out(still):
    reply = still.http.post("/score", data={"user": "u1"})
    assert "Content-Type: application/json" in error(reply)["message"]


def test_unknown_routes_and_methods(still):
    assert error(still.http.get("/nowhere"), 404)["message"] == "Not Found"
    assert error(still.http.get("/score"), 405)["message"] == "Method Not Allowed"


def test_the_stated_limits_are_served(still):
    reply = still.json("POST", "/score", json={"user": "u" * 512, "items": ["p1"] * 10_000})
    assert len(reply["scores"]) == 10_000


@pytest.mark.parametrize(
    ("head", "endless", "status"),
    [
        (
            b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000\r\n\r\n",
            b"",
            b"413",
        ),
        (
            b"POST /score HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n",
            b"10000\r\n" + b" " * 0x10000 + b"\r\n",
            b"413",
        ),
        (b"GET /healthz HTTP/1.1\r\nX-Filler: ", b"x" * 0x10000, b"400"),
    ],
    ids=["declared", "chunked", "header"],
)
def test_an_oversized_request_is_refused_before_it_ends(still, head, endless, status):
    with socket.create_connection(("127.0.0.1", still.http.base_url.port), timeout=30) as link:
        link.sendall(head)
        for _ in range(200):
            if select.select([link], [], [], 0.01)[0]:
                break
            link.sendall(endless)
        assert link.recv(12) == b"HTTP/1.1 " + status


def test_generated_requests_find_no_server_error(serve_shop):
    with serve_shop("sqlite") as server:
        schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
        checks = [schemathesis.checks.not_a_server_error, response_schema_conformance]
        operations = [result.ok() for result in schema.get_all_operations()]
        assert len(operations) == sum(map(len, schema.raw_schema["paths"].values())) > 15
        for operation in operations:
            modes = (operation.as_strategy(generation_mode=m) for m in schemathesis.GenerationMode)

            @settings(max_examples=15)
            @given(case=st.one_of(*modes))
            def call(case):
                case.call_and_validate(checks=checks)

            call()


def test_an_attribute_cannot_be_nan(still):
    body, headers = b'{"attributes": {"price": NaN}}', {"Content-Type": "application/json"}
    assert still.http.put("/items/p1", content=body, headers=headers).status_code == 422
