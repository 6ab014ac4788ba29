"""Merging a visitor's history into a user's."""

from contextlib import contextmanager

import pytest

from kni.common.errors import UnavailableError
from kni.offline.evaluation.replay import scratch_engine
from kni.service.bundle_engine import BundleEngine
from kni.service.merging import merge
from kni.service.requests import History, Recommend
from kni.store.archive import export_to_file
from support.client import error, items_of, recommend, send
from support.stored import DAY, event, exported
from support.training import train, write_csv

START = 1_700_000_000
# Each is an item, a type, a quantity and a basket. The first purchase is returned.
VISIT = [
    ("i1", "view", 1, ""),
    ("i2", "purchase", 1, "b1"),
    ("i3", "purchase", 2, "b1"),
    ("i1", "view", 1, ""),
    ("i2", "refund", "", ""),
    ("i4", "cart", 1, ""),
]


def log_of(kind):
    """A header and rows, with a visitor `v` and a user `u` among other users."""
    crowd = [(f"c{n}", f"i{(n + step) % 9}", step) for n in range(30) for step in range(4)]
    own = [("v", "i1", 0), ("v", "i2", 1), ("v", "i3", 2), ("u", "i5", 3)]
    if kind == "untimed":
        return "user,item", [row[:2] for row in crowd + own]
    if kind == "rated":
        return "user,item,timestamp,rating", [
            (u, i, START + n * DAY, 2 + n) for u, i, n in crowd + own
        ]
    rows = [(u, i, START + n * DAY, "purchase", 1, f"{u}-{n}") for u, i, n in crowd + own[3:]]
    rows += [("v", item, START + 99 * n, *rest) for n, (item, *rest) in enumerate(VISIT)]
    return "user,item,timestamp,event,quantity,basket", rows


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    def make(kind):
        log = write_csv(tmp_path_factory.mktemp(kind) / "log.csv", *log_of(kind))
        return log, train(log.with_name("bundle"), log, dim=8, epochs=1, order=kind == "typed")

    return {kind: make(kind) for kind in ("typed", "rated", "untimed")}


@pytest.fixture
def engine(trained):
    with scratch_engine(trained["typed"][1], "cpu") as opened:
        yield opened


def merged(engine, visitor="v", into="u"):
    return merge(engine.store, engine.active.syncs, engine.like_rule(), visitor, into=into)


def history(engine, user):
    return {entry["item"]: entry for entry in engine.ask([History(user, 99)])[0]["items"]}


def undated(entries):
    return {item: entry | {"time": None} for item, entry in entries.items()}


@contextmanager
def before_erasing(engine, action):
    """Runs the action once, when the copies are stored and the visitor is about to be erased."""

    def erase(*arguments, **options):
        patch.undo()
        action()
        return engine.store.erase(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine.store, "erase", erase)
        yield


@pytest.mark.parametrize("kind", ["typed", "rated", "untimed"])
@pytest.mark.parametrize("retrained_first", [False, True])
def test_a_merge_is_kept_through_export_and_training(trained, kind, retrained_first, tmp_path):
    log, bundle = trained[kind]

    def retrain(name):
        export_to_file(engine.store, tmp_path / f"{name}.jsonl")
        files = sorted(tmp_path.glob("*.jsonl"))
        return train(tmp_path / name, log, *files, dim=8, epochs=1, order=kind == "typed")

    with scratch_engine(bundle, "cpu") as engine:
        engine.record([event("v", "i7", age=DAY), event("u", "i8", age=2 * DAY)])
        if retrained_first:
            engine.store.releases.publish(retrain("first"), force=True)
            engine.refresh()
        expected = history(engine, "u") | history(engine, "v")
        assert {"i1", "i3", "i5", "i7", "i8"} <= expected.keys()
        assert expected["i7"]["count"] == 1
        assert (merged(engine) > 3, merged(engine)) == (True, 0)
        later = retrain("later")
        served = [history(engine, "u"), history(BundleEngine(later, "cpu"), "u")]
        engine.store.releases.publish(later, force=True)
        engine.refresh()
        for found in *served, history(engine, "u"):
            assert undated(found) == undated(expected)
            assert found == expected or kind == "untimed"
        assert not engine.ask([History("v", 9)])[0]["known"]
    assert "v" not in later.users().ids


def test_a_new_user_gets_the_list_that_the_visitor_had(engine):
    engine.record([event("v", "i7", age=DAY, event="view", label=None)])
    [before] = engine.ask([Recommend("v", include_seen=True)])
    merged(engine, into="new")
    assert engine.ask([Recommend("new", include_seen=True)]) == [before | {"user": "new"}]


def test_an_interrupted_merge_is_finished_by_a_retry(engine):
    def fail():
        raise UnavailableError("down")

    engine.record([event("v", "i7")])
    expected = history(engine, "u") | history(engine, "v")
    with before_erasing(engine, fail), pytest.raises(UnavailableError):
        merged(engine)
    assert (merged(engine), history(engine, "u"), history(engine, "v")) == (0, expected, {})


def test_an_event_that_arrives_during_a_merge_is_moved_too(engine):
    with before_erasing(engine, lambda: engine.record([event("v", "i8")])):
        assert merged(engine) == len(VISIT) + 1
    assert (history(engine, "u")["i8"]["count"], history(engine, "v")) == (1, {})


def test_a_history_survives_being_merged_back_and_forth(engine):
    engine.record([event("v", "i7", id="1"), event("u", "i8", id="1")])
    expected = history(engine, "u") | history(engine, "v")
    for visitor, user in "vu", "uv", "vu":
        merged(engine, visitor, user)
        assert history(engine, user) == expected


def test_a_merge_adds_nothing_to_popularity(engine):
    engine.record([event("v", "i7")])
    engine.flush_usage()
    engine.refresh()
    before = engine.ask([Recommend()])
    merged(engine)
    engine.flush_usage()
    engine.refresh()
    assert engine.ask([Recommend()]) == before


def test_erasing_the_user_erases_what_was_merged(engine, trained, tmp_path):
    engine.record([event("v", "i7")])
    export_to_file(engine.store, tmp_path / "1.jsonl")
    merged(engine)
    export_to_file(engine.store, tmp_path / "2.jsonl")
    engine.store.erase("u")
    assert exported(engine.store) == []
    export_to_file(engine.store, tmp_path / "3.jsonl")
    later = train(tmp_path / "b", trained["typed"][0], *tmp_path.glob("*.jsonl"), dim=8, epochs=1)
    assert not {"u", "v"} & set(later.users().ids)


def test_logging_in_over_http(live):
    visit = {"item": "p1", "event": "cart", "context": {"device": "phone"}, "timestamp": START}
    send(live, {"user": "cookie/1"} | visit, {"user": "cookie/1", "item": "p2", "label": 0})
    replies = [live.json("POST", "/users/new/one/merge", json={"from": "cookie/1"}) for _ in "12"]
    assert replies == [{"user": "new/one", "from": "cookie/1", "moved": n} for n in (2, 0)]
    first, second = (line for line in exported(live.store) if line["user"] == "new/one")
    assert ({name: first[name] for name in visit}, second["label"]) == (visit, 0)
    assert items_of(live.json("GET", "/users/new/one")) == ["p1"]
    sources = [recommend(live, user)["source"] for user in ("new/one", "cookie/1")]
    assert sources == ["personal", "popular"]


def test_an_unknown_visitor_leaves_no_trace_and_a_user_is_not_their_own(still):
    assert still.json("POST", "/users/u1/merge", json={"from": 7})["moved"] == 0
    assert exported(still.store, "erasure") == []
    for body in {"from": "u1"}, {"from": ""}, {}:
        assert error(still.http.post("/users/u1/merge", json=body))["field"] == "from"
