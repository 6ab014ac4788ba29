"""`Recommender`, `Client` and `AsyncClient`."""

import asyncio
import inspect
import json
import pickle
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal

import httpx
import numpy as np
import pandas
import pytest

from kni import AsyncClient, Client, KniError, Recommender
from kni.service.python import protocol, writes
from support.client import items_of, recommend
from support.processes import free_port
from support.stored import exported


class Awaited:
    """An `AsyncClient` that a test can call as it does a `Client`."""

    def __init__(self, runner, client):
        self._runner, self._client = runner, client

    def __getattr__(self, name):
        return lambda *a, **options: self._runner.run(getattr(self._client, name)(*a, **options))


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner())

        def make(url, *arguments, **options):
            kind = Client if request.param == "blocking" else AsyncClient
            client = kind(url, *arguments, trust_env=False, **options)
            client = client if kind is Client else Awaited(runner, client)
            stack.callback(client.close)
            return client

        yield make


@pytest.fixture(scope="module")
def local(shop_bundle):
    with Recommender.open(shop_bundle.path) as recommender:
        yield recommender


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that the client would have waited."""
    waited = []

    async def sleep(seconds):
        waited.append(seconds)

    monkeypatch.setattr(time, "sleep", waited.append)
    monkeypatch.setattr(asyncio, "sleep", sleep)
    return waited


def methods(kind):
    return {
        n: inspect.signature(m)
        for n, m in vars(kind).items()
        if inspect.isfunction(m) and n[0] != "_"
    }


def test_the_three_classes_have_the_same_methods():
    assert methods(Client) == methods(AsyncClient)
    assert methods(Recommender).items() < methods(Client).items()
    assert list(methods(Client)["similar"].parameters)[:3] == ["self", "item", "k"]


def test_a_client_loads_no_model_runtime():
    check = (
        "import sys; from kni import Client; assert not {'onnxruntime', 'fastapi'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", check], check=True)


@pytest.mark.parametrize(
    "options",
    [
        {"user": "u1", "k": np.int64(3), "offset": 2, "filters": ["-style:Pro"], "diversity": 0.5},
        {"user": "u1", "boost": ["category:Music*9"], "pin": ["p9"], "at_most": ["category:2"]},
        {"history": ("p1", "p2"), "cart": ["p3"], "exclude": {"p4"}},
        {"user": "u2", "only_seen": True},
        {"user": "u2", "include_seen": False, "candidates": np.array(["p1", "p200"])},
        {"user": 7, "candidates": []},
    ],
)
def test_a_client_recommends_as_a_bundle_does(connect, still, local, options):
    remote, own = connect(still.url).recommend(**options), local.recommend(**options)
    assert (remote, remote.user, remote.source) == (own, own.user, own.source)
    assert remote.request_id.startswith(remote.release)


def test_a_client_scores_and_explains_as_a_bundle_does(connect, still, local):
    client, items = connect(still.url), [f"p{n % 300}" for n in range(10_050)]
    assert client.score("u1", items) == local.score("u1", items)
    assert client.score("u1", []) == local.score("u1", []) == []
    asked = {"k": 4, "offset": 1, "exclude": ["p2"], "filters": ["price:10.."]}
    assert client.similar("p1", **asked) == local.similar("p1", **asked)
    assert len(local.similar("p1", **asked)) == 4
    for user in "u1", None:
        remote, own = (
            api.explain(user, "p9", history=["p7"], cart=["p8"]) for api in (client, local)
        )
        assert remote | {"release": "unpublished"} == own
    assert own["reasons"]


def test_many_users_get_their_own_lists_in_order(connect, still, local, monkeypatch):
    monkeypatch.setattr(protocol, "MAX_BATCH", 60)
    users = [f"u{n}" for n in range(150, 0, -1)] + ["stranger", "u1"]
    lists = local.recommend_many(iter(users), 3, pin=iter(["p5"]))
    assert connect(still.url).recommend_many(users, 3, pin=["p5"]) == lists
    assert [own.user for own in lists] == users
    assert [own.source for own in lists[-3:]] == ["personal", "popular", "personal"]
    assert [e.item for e in lists[0]] == items_of(recommend(still, "u150", k=3, pin="p5"))
    assert pickle.loads(pickle.dumps(lists))[-2].source == "popular"


@pytest.mark.parametrize(
    "mistake",
    [
        lambda api: api.recommend("u1", filters=["colour:red"]),
        lambda api: api.recommend_many(["u1", "u2"], at_most=["category"]),
        lambda api: api.recommend_many("u1"),
        lambda api: api.recommend("u1", pin="p1"),
        lambda api: api.score("u1", ["p1"], context={"device": "phone"}),
        lambda api: api.similar("typo"),
        lambda api: api.explain("u1", "typo"),
    ],
)
def test_a_client_raises_what_a_bundle_does(connect, still, local, mistake):
    def raised(api):
        with pytest.raises(KniError) as caught:
            mistake(api)
        return type(caught.value), str(caught.value), caught.value.field

    assert raised(connect(still.url)) == raised(local)


@pytest.mark.parametrize("name", ["a/b?c#d %2F é", "..", "."])
def test_writes_take_any_id(connect, live, name):
    client, when = connect(live.url), datetime(2026, 3, 1, tzinfo=UTC)
    client.change_item(name, title="Kettle", attributes={"category": "Coffee"})
    client.change_items({"item": item, "attributes": {"price": Decimal("9.50")}} for item in [name])
    events = [{"user": "guest", "item": name, "timestamp": when, "quantity": np.int64(2)}]
    assert client.send_events(events) == {"accepted": 1, "duplicates": 0}
    assert "id" not in events[0]
    client.merge_user(name, visitor="guest")
    [line] = client.history(name)["items"]
    assert (line["item"], line["title"], line["time"]) == (name, "Kettle", "2026-03-01T00:00:00Z")
    assert name in [e.item for e in client.recommend(k=99, filters=["price:9.5"])]
    assert client.similar(name).item == name
    client.erase_user(name)
    client.undo_changes(name)
    assert not client.history(name)["known"]
    with pytest.raises(KniError, match="unknown or hidden"):
        client.similar(name)


@pytest.mark.parametrize("missing", [None, np.nan, pandas.NA, b"u1"])
def test_a_missing_id_is_nobody_s_id(connect, live, local, missing):
    client = connect(live.url)
    for mistake in (
        lambda: client.merge_user(missing, visitor="u1"),
        lambda: client.erase_user(missing),
        lambda: local.recommend_many(["u1", missing]),
    ):
        with pytest.raises(KniError, match=r"^users?: must be text or an integer, not "):
            mistake()
    assert client.history("u1")["known"]


def test_a_table_s_empty_cells_are_fields_that_were_not_given(connect):
    sent = []

    def answer(request):
        sent.extend(json.loads(request.content)["events"])
        return httpx.Response(200, json={"accepted": 2, "duplicates": 0})

    full = {"user": "u", "item": "a", "id": "e1", "timestamp": pandas.Timestamp("2026-03-01")}
    rows = pandas.DataFrame([full, {"user": "u", "item": "b"}]).to_dict("records")
    connect("http://localhost", transport=httpx.MockTransport(answer)).send_events(rows)
    assert sent[0] == full | {"timestamp": "2026-03-01T00:00:00"}
    # With no id, a retry would store the event twice.
    assert sent[1] == {"user": "u", "item": "b", "id": sent[1]["id"]}
    assert len(sent[1]["id"]) == 32


def test_an_error_names_the_row_in_the_caller_s_list(connect, live, monkeypatch):
    monkeypatch.setattr(writes, "_ROWS_PER_REQUEST", 2)
    client, good = connect(live.url), {"user": "rows", "item": "p1", "label": 0}
    with pytest.raises(KniError, match=r"^events\.5\.item: Field required"):
        client.send_events([good] * 5 + [{"user": "rows"}])
    client.erase_user("rows")


def test_an_event_whose_reply_was_lost_is_stored_once(connect, live, pauses):
    user, faults = f"lossy-{time.time_ns()}", [httpx.ReadTimeout(""), httpx.Response(502)]

    def lossy(request):
        reply = live.http.post("/events", content=request.content, headers=request.headers)
        if faults and isinstance(fault := faults.pop(), Exception):
            raise fault
        return fault if faults else httpx.Response(200, json=reply.json())

    client = connect(live.url, transport=httpx.MockTransport(lossy))
    stored = client.send_events({"user": user, "item": "p1", "label": 0} for _ in range(1003))
    assert (stored, len(pauses)) == ({"accepted": 3, "duplicates": 1000}, 2)
    assert sum(line["user"] == user for line in exported(live.store)) == 1003
    connect(live.url).erase_user(user)


@pytest.mark.parametrize(
    ("response", "least_pauses", "message"),
    [
        (httpx.Response(503, headers={"Retry-After": "1"}), [1, 1, 1], "not as kni does"),
        (
            httpx.Response(504, json={"error": {"message": "slow", "field": None}}),
            [0.1, 0.2, 0.4],
            "slow",
        ),
        (httpx.Response(401, json={"error": {"message": "a key", "field": None}}), [], "a key"),
        (httpx.Response(500, json=["?"]), [], "answered 500"),
        (httpx.Response(200, text="<html>"), [], "check the URL"),
    ],
)
def test_only_passing_faults_are_retried(connect, pauses, response, least_pauses, message):
    def answer(request):
        assert request.headers["authorization"] == "Bearer secret"
        assert request.url.path == "/behind/proxy/recommend"
        return httpx.Response(response.status_code, headers=response.headers, text=response.text)

    client = connect(
        "http://localhost/behind/proxy", "secret\n", transport=httpx.MockTransport(answer)
    )
    with pytest.raises(KniError, match=message) as caught:
        client.recommend("u1")
    assert caught.value.status == response.status_code
    assert all(
        least <= pause <= 1.5 * least for least, pause in zip(least_pauses, pauses, strict=True)
    )


def test_a_wrong_address_or_argument_is_a_kni_error(connect, pauses):
    client = connect(f"http://127.0.0.1:{free_port()}", retries=1)
    for mistake, message in [
        (lambda: client.recommend("u1"), "no answer from 127.0.0.1"),
        (lambda: connect("localhost:8000"), "such as http://"),
        (lambda: connect("http://localhost", "a\nb"), "^key: must be one line of text$"),
        (lambda: client.send_events({"user": "u1", "item": "p1"}), "list of dictionaries"),
        (lambda: client.change_item("p1", title=object()), "JSON"),
        (lambda: client.erase_user(""), "empty"),
        (lambda: client.explain(None, "p1", history=["p" * 500] * 200), "URL"),
        (lambda: (client.close(), client.recommend()), "closed"),
    ]:
        with pytest.raises(KniError, match=message):
            mistake()
    assert len(pauses) == 1
