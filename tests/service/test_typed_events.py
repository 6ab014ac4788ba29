"""An event means the same in a live history, in an export and in a file."""

import itertools
import json
import math
import time

import numpy as np
import pytest

from kni.common.event_types import model_type
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.read import ReadOptions, read_interactions
from kni.service.http.schemas.events import EventIn
from kni.service.requests import History
from kni.store.archive import export_to_file
from kni.store.formats import id_hashes, name_hash
from kni.store.live.event import LikeRule
from kni.store.live.records import CLICK, LIVE_ENTRY, read_pages
from kni.store.store import Store
from support.client import error, items_of, send
from support.stored import exported, with_manifest
from support.training import write_csv


def events(*bodies):
    return [EventIn(**{"user": "new"} | body).to_event(time.time()) for body in bodies]


def table(found):
    ids = [[c.values[code] for code in c.codes] for c in (found.item, found.event)]
    arrays = found.positive, found.rated, found.time, found.quantity, found.basket
    return list(zip(*ids, *(array.tolist() for array in arrays), strict=True))


@pytest.mark.parametrize(
    "labels",
    [
        {"view": True, "shown": False, "odd": True},
        {"view": False, "shown": None, "odd": True, "orderrefunded": False},
        {"view": True, "*": None},
    ],
)
def test_histories_exports_and_files_agree(labels, new_store, tmp_path):
    choices = {
        "event": [None, "View", "shown", "Order Refunded", "odd"],
        "feedback": [{}, {"label": 0}, {"label": 1}, {"rating": 1}, {"rating": 5}],
        "quantity": [None, 0, 2.5, -3],
        "basket": [None, 17],
    }
    bodies = [
        {"user": "u", "item": f"p{n}", "timestamp": 10**9 + n, "event": name, **feedback}
        | {"quantity": quantity, "basket": basket}
        for n, (name, feedback, quantity, basket) in enumerate(itertools.product(*choices.values()))
    ]
    with Store(*new_store("sqlite")) as store:
        store.events.add(events(*bodies), LikeRule(event_labels=labels))
        export_to_file(store, tmp_path / "export.jsonl")
        [[record]] = store.events.record_pages()
        assert read_pages(store._backend, [record])

    # A file needs a label or a type in every row, or else in none.
    files = {}
    for body in bodies:
        given = {name: value for name, value in body.items() if value is not None}
        files.setdefault(",".join(given), []).append(given)
    for number, (header, rows) in enumerate(files.items()):
        write_csv(tmp_path / f"{number}.csv", header, [list(row.values()) for row in rows])
    options = ReadOptions(event_labels=labels, positive_rating=3.5)
    trained = table(read_interactions([str(tmp_path / "export.jsonl")], options))
    assert sorted(table(read_interactions([str(tmp_path / "*.csv")], options))) == sorted(trained)

    entries = np.frombuffer(record.entries, LIVE_ENTRY)[::-1].tolist()
    assert [
        (item, kind, rating >= 3.5 and quantity >= 0, rating != CLICK, at, quantity, basket)
        for item, at, rating, _, kind, quantity, basket in entries
    ] == [
        (
            id_hashes([item])[0],
            name_hash(model_type(name or "buy")) * bool(name or rest[2]),
            liked,
            rated,
            *rest,
        )
        for item, name, liked, rated, *rest in trained
        if liked or rated or rest[1] < 0
    ]


def test_an_export_trains_with_no_flag_whatever_its_types(new_store, tmp_path):
    names = "purchase", "impression", "refund", "it's \0 new"
    with Store(*new_store("sqlite")) as store:
        store.events.add(events(*({"item": "p1", "event": name} for name in names)))
        export_to_file(store, tmp_path / "export.jsonl")
    found = read_interactions([str(tmp_path / "export.jsonl")])
    assert found.positive.tolist() == [True, False, False, True]
    assert found.quantity.tolist() == [1, 1, -math.inf, 1]


def test_the_release_says_what_a_type_means(shop_bundle, tmp_path):
    labels = {"view": False, "shown": True, "ping": None}
    serving = shop_bundle.manifest.serving.model_copy(update={"event_labels": labels})
    names = "View", "shown", "ping", "impression", "novel"
    with scratch_engine(
        with_manifest(shop_bundle, tmp_path / "b", serving=serving), "cpu"
    ) as engine:
        sent = events(*({"item": f"p{n}", "event": name} for n, name in enumerate(names, 1)))
        stored, likes = engine.record(sent)
        assert (stored, [like.item for like in likes]) == (5, ["p2", "p5"])
        assert items_of(engine.ask([History("new", 9)])[0]) == ["p5", "p2"]
        assert [line["event"] for line in exported(engine.store)] == list(names)


@pytest.mark.parametrize("returned", [{"event": "refund"}, {"quantity": -1, "rating": 5}])
def test_a_return_is_no_like_and_withdraws_one(returned, new_store):
    with Store(*new_store("sqlite")) as store:
        added = store.events.add(events({"item": "p", "event": "buy"}, {"item": "p"} | returned))
    assert [like.event for like in added.likes] == ["buy"]
    assert [likes for *_, likes in added.count_changes] == [1, -1]


def test_every_field_reaches_the_export(live):
    context = {"device": "phone", "position": 3, "price": 2.5, "member": True, "page": None}
    typed = {"event": "Order Completed", "quantity": 2, "basket": 17, "context": context}
    send(live, {"user": "typist", "item": "p1"} | typed, {"user": "typist", "item": "p2"})
    full, plain = (line for line in exported(live.store) if line["user"] == "typist")
    assert {name: full[name] for name in full.keys() - plain.keys()} == typed | {
        "basket": "17",
        "context": {"device": "phone", "position": 3, "price": 2.5, "member": "true"},
    }
    assert (full["label"], plain["label"]) == (None, 1)


@pytest.mark.parametrize(
    ("fields", "field", "message"),
    [
        ({"event": ""}, "event", "at least 1"),
        ({"event": "x" * 101}, "event", "at most 100"),
        ({"quantity": 1e10}, "quantity", "1000000000"),
        ({"quantity": -1e-60}, "quantity", "must be 0, or at least"),
        ({"basket": 1.5}, "basket", "An id is"),
        ({"context": ["phone"]}, "context", "dictionary"),
        ({"context": {"device": {"os": "ios"}}}, "context.device", "must be text"),
        ({"context": {"page": "\ud800"}}, "context.page", "surrogate"),
        ({"context": {"n": math.nan}}, "context.n", "a number within"),
        ({"context": {"n": 10**30}}, "context.n", "a number within"),
        ({"context": {"page": "x" * 513}}, "context.page", "at most 512"),
        ({"context": {str(n): n for n in range(51)}}, "context", "at most 50"),
    ],
)
def test_a_bad_field_is_named(still, fields, field, message):
    body = {"events": [{"user": "u", "item": "p"} | fields]}
    headers = {"Content-Type": "application/json"}
    problem = error(still.http.post("/events", content=json.dumps(body), headers=headers))
    assert problem["field"] == f"events.0.{field}"
    assert message in problem["message"]
