"""Events, catalogue changes and erasure, with two workers, on Redis and on SQLite."""

import json
import time

import pytest

from kni import Recommender
from kni.store.releases.registry import HEARTBEAT_SECONDS
from support.client import error, items_of, listed, path, put, recommend, request, score, send
from support.processes import eventually, kni, kni_server
from support.training import read_csv, train

TRIES = range(6)  # Each is a new connection, so that both workers are met.


def of_category(products, category):
    return [item for item, row in products.items() if row["category"] == category]


def history(server, user):
    return server.json("GET", path("/users", user), params={"limit": 1000})


def test_a_new_user_is_personal_from_the_first_event(live, products):
    baking = of_category(products, "Baking")
    assert recommend(live, "first")["source"] == "popular"
    assert send(live, {"user": "first", "item": baking[0]}) == {"accepted": 1, "duplicates": 0}
    for _ in TRIES:
        reply = recommend(live, "first", k=1000)
        assert reply["source"] == "personal"
        assert baking[0] not in items_of(reply)
        assert len(set(items_of(reply)[:10]) & set(baking)) >= 6
    assert score(live, "first", ["p1"])["unknown_users"] == []


def test_an_event_joins_a_trained_history(live, clicked):
    [item] = listed(live, "u10", k=1)
    send(live, {"user": "u10", "item": item}, {"user": "u10", "item": min(clicked["u10"])})
    for _ in TRIES:
        assert item not in listed(live, "u10", k=1000)
        rows = live.json("GET", "/explain?user=u10&item=p1")["rows"]
        assert sorted(r["item"] for r in rows if "item" in r) == sorted({item, *clicked["u10"]})


def test_what_each_kind_of_event_does(live):
    send(
        live,
        {"user": "kinds", "item": "p1", "label": 0},
        {"user": "kinds", "item": "p2", "rating": 1},
        {"user": "kinds", "item": "p3", "rating": 5},
        {"user": "kinds", "item": "p4", "timestamp": "2026-01-01T00:00:00Z"},
        {"user": "kinds", "item": "p4", "rating": 2, "timestamp": 1767225601000},
        {"user": "kinds", "item": "not yet in the catalogue"},
    )
    liked = {entry["item"]: entry["liked"] for entry in history(live, "kinds")["items"]}
    assert liked == {"p2": False, "p3": True, "p4": False}
    assert {"p1", "p2", "p3", "p4"} & set(listed(live, "kinds", k=1000)) == {"p1"}


def test_a_retry_changes_nothing(live):
    send(live, {"user": "retry", "item": "p1", "id": 1}, {"user": "retry", "item": "p2", "id": 2})
    again = send(live, {"user": "retry", "item": "p1", "id": "1"})
    assert again == {"accepted": 0, "duplicates": 1}
    assert items_of(history(live, "retry")) == ["p2", "p1"]


def test_a_bad_event_stores_none_of_its_batch(live):
    events = [{"user": "batch", "item": "p1"}, {"user": "batch", "item": "p2", "label": 3}]
    assert error(live.http.post("/events", json={"events": events}))["field"] == "events.1.label"
    assert history(live, "batch")["known"] is False


@pytest.mark.parametrize(
    "name", ["a/b//c/", "a b+c%20?#", "李雷 🙂", "line\nbreak\n", "{x}:*", "007"]
)
def test_any_text_is_an_id(live, name):
    put(live, name, title=name, attributes={f"kind:{name}": [name]})
    send(live, {"user": name, "item": name})
    reply = recommend(live, name, include_seen=True, filter=f"kind:{name}:{name}")
    assert (reply["user"], reply["source"], items_of(reply)) == (name, "personal", [name])
    assert live.json("GET", path("/similar", name))["item"] == name
    assert live.json("DELETE", path("/users", name)) == {"erased": name}


def test_trending_follows_live_clicks(live):
    *_, last = (item for item in listed(live, "stranger", k=1000) if item.startswith("p"))
    send(live, *({"user": f"fan-{n}", "item": last} for n in range(400)))
    eventually(lambda: all(listed(live, "stranger", k=1) == [last] for _ in TRIES))


def test_one_user_counts_once_towards_trending(live):
    def counted_alike():
        spammed, once, never = score(live, "stranger", names)["scores"]
        return once > never and spammed == pytest.approx(once, rel=0.01)

    names = ["spammed", "liked once", "never liked"]
    for name in names:
        put(live, name, title=name)
    for _ in range(5):
        send(live, *[{"user": "bot", "item": "spammed"}] * 20)
    send(live, {"user": "person", "item": "liked once"})
    time.sleep(2 * HEARTBEAT_SECONDS)  # So that any repeats would have been counted by now.
    eventually(counted_alike)
    assert live.json("GET", "/similar/spammed")["items"] == []


def test_a_new_item_is_recommended_at_once(live, products):
    put(live, "kiln", title="Kiln", attributes={"category": "Drawing", "price": 999, "fresh": True})
    artist, runner = (of_category(products, name)[:5] for name in ("Drawing", "Running"))
    for _ in TRIES:
        ranks = [
            items_of(request(live, history=own, k=1000)).index("kiln") for own in (artist, runner)
        ]
        assert ranks[0] < 40 < ranks[1]
        assert listed(live, "u11", filter=["fresh:TRUE", "price:900..1000"]) == ["kiln"]


def test_changes_merge(live):
    items = [
        {"item": f"bulk-{n}", "title": "Bulk", "attributes": {"lot": "a", "size": n}}
        for n in range(3)
    ]
    assert live.json("POST", "/items", json={"items": items}) == {"changed": 3}
    put(live, "bulk-0", attributes={"lot": ["b"]})
    put(live, "bulk-1", attributes={"lot": []})
    put(live, "p20", attributes={"lot": ["b"]})
    assert live.json("GET", "/items/bulk-0")["attributes"] == {"lot": ["b"], "size": ["0"]}
    assert listed(live, "stranger", filter="size:2.0") == ["bulk-2"]
    assert listed(live, "stranger", filter="lot:a") == ["bulk-2"]
    assert set(listed(live, "stranger", filter="lot:b")) == {"bulk-0", "p20"}
    assert [e["title"] for e in recommend(live, "stranger", filter="size:0")["items"]] == ["Bulk"]


def test_a_hidden_item_appears_on_no_route(live):
    send(live, {"user": "hider", "item": "p100"}, {"user": "hider", "item": "p101"})
    put(live, "p100", hidden=True)
    for _ in TRIES:
        replies = [
            recommend(live, "stranger", k=1000),
            recommend(live, "hider", k=1000, include_seen=True),
            request(live, user="u12", candidates=["p100"]),
            live.json("GET", "/similar/p101?k=1000"),
            live.json("GET", "/explain?user=hider&item=p102"),
            live.json("GET", "/items?q=p100"),
            history(live, "hider"),
        ]
        assert "'p100'" not in str(replies)
    assert score(live, "u12", ["p100"])["unknown_items"] == ["p100"]
    error(live.http.get("/similar/p100"), 404)
    error(live.http.get("/explain?user=u12&item=p100"), 404)
    put(live, "p100", hidden=False)
    assert "p100" in listed(live, "stranger", k=1000)


def test_erasure_leaves_nothing_and_the_user_may_start_again(live):
    send(live, {"user": "u13", "item": "p1", "id": "before"})
    live.json("DELETE", "/users/u13")
    send(live, {"user": "u13", "item": "p1", "id": "before"})
    for _ in TRIES:
        assert recommend(live, "u13")["source"] == "popular"
        assert history(live, "u13") == {"user": "u13", "known": False, "total": 0, "items": []}
    assert "u13" not in live.json("GET", "/users?q=u13")["users"]
    send(live, {"user": "u13", "item": "p2"})
    assert items_of(history(live, "u13")) == ["p2"]


def test_batch_output_is_what_the_service_answers(live, tmp_path):
    put(live, "=1+1", title="@SUM(A1)", attributes={"category": "Music"})
    send(live, {"user": "-live only", "item": "p3"})
    kni("recommend", "--out", tmp_path / "all.csv", "-k", 300, **live.env)
    rows = read_csv(tmp_path / "all.csv")
    assert not [c for row in rows for c in row.values() if c.startswith(("=", "+", "-", "@"))]
    own = [row for row in rows if row["user"] == "'-live only"]
    assert {row["item"].removeprefix("'") for row in own} == set(listed(live, "-live only", k=300))
    assert [row["title"] for row in own if row["item"] == "'=1+1"] == ["'@SUM(A1)"]


@pytest.mark.parametrize("kind", ["redis", "sqlite"])
def test_live_data_outlasts_retraining_rollback_and_restart(
    serve_shop, kind, shop, clicked, tmp_path
):
    def check(server):
        assert items_of(history(server, "visitor")) == ["kiln", "p1"]
        assert items_of(history(server, "u1")) == ["p2"]
        assert listed(server, "u2", filter="fresh:yes") == ["kiln"]
        assert "p3" not in listed(server, "stranger", k=1000)

    def wait_for(server, release):
        eventually(lambda: all(recommend(server, "u2")["release"] == release for _ in TRIES))

    with serve_shop(kind, KNI_WORKERS="2") as server:
        put(server, "kiln", attributes={"category": "Drawing", "fresh": "yes"})
        put(server, "p3", hidden=True)
        send(server, {"user": "u1", "item": "p9"}, {"user": "visitor", "item": "p1"})
        server.json("DELETE", "/users/u1")
        send(server, {"user": "u1", "item": "p2"}, {"user": "visitor", "item": "kiln"})
        check(server)

        export = tmp_path / "export.jsonl"
        export.write_text(kni("events", "export", **server.env).stdout)
        lines = [json.loads(line) for line in export.read_text().splitlines()]
        of_u1 = [(line["type"], line.get("item")) for line in lines if line.get("user") == "u1"]
        assert of_u1 == [("erasure", None), ("event", "p2")]

        bundle = train(tmp_path / "next", shop.clicks, export, items=shop.items, dim=32)
        wait_for(server, server.store.releases.publish(bundle).id)
        check(server)
        with Recommender.open(bundle.path) as offline:
            assert len(offline.recommend("u1", 1000)) == 241 - len(["p2", "p3"])
            # Equal scores show that no event is counted twice, in a history or in trending.
            for user in ("visitor", "stranger"):
                assert score(server, user, ["p1", "p7"])["scores"] == offline.score(
                    user, ["p1", "p7"]
                )

        wait_for(server, server.store.releases.rollback().live)
        check(server)
    with kni_server(**server.env) as restarted:
        check(restarted)


def test_seen_items_return_after_the_set_time(serve_shop, clicked):
    with serve_shop("sqlite", KNI_SEEN_DAYS="30") as server:
        long_ago = time.time() - 31 * 86_400
        send(
            server,
            {"user": "u1", "item": "p1", "timestamp": long_ago},
            {"user": "u1", "item": "p2"},
        )
        assert {f"p{n}" for n in range(1, 241)} - set(listed(server, "u1", k=1000)) == {"p2"}
