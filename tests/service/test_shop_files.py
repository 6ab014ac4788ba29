"""A shop's files as pandas saves them: ids are floats, guests have none, an item is archived."""

import random

import pytest

from kni.service.bundle_engine import BundleEngine
from kni.service.requests import History, Recommend, Score
from kni.service.store_engine import engine_on
from kni.store.live.item_change import ItemChange
from kni.store.store import Store
from tests.support.stored import change, event, exported
from tests.support.training import train, write_csv


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    rng, folder = random.Random(0), tmp_path_factory.mktemp("floats")
    orders = [(n, float(1 + n % 30), rng.sample(range(1, 20), 3)) for n in range(60)]
    orders += ((n, "", [99, rng.randrange(1, 20)]) for n in range(60, 120))
    rows = [(n, user, float(item)) for n, user, items in orders for item in items]
    log = write_csv(folder / "log.csv", "order_id,user,item", rows)
    listed = write_csv(folder / "items.csv", "item,status", [(1, "active"), (19, "archived")])
    return train(folder / "bundle", log, items=listed, epochs=1)


@pytest.fixture(params=["redis", "sqlite"])
def store(request, new_store, bundle):
    with Store(*new_store(request.param)) as store:
        store.releases.publish(bundle, force=True)
        yield store


def items(reply):
    return [entry["item"] for entry in reply["items"]]


def test_guests_count_for_popularity_and_stay_out_of_the_bundle(bundle):
    assert sorted(bundle.users().ids, key=int) == [str(n) for n in range(1, 31)]
    assert bundle.manifest.counts["users"] == 30
    assert items(BundleEngine(bundle).ask([Recommend(k=1)])[0]) == ["99"]


def test_an_undo_hides_again_what_the_items_file_hides(store):
    with engine_on(store, "cpu") as engine:
        shown = []
        for changes in ([], [change("19", hidden=False)], [ItemChange.undo("19", store.now())]):
            for one in changes:
                store.change_items([one])
            engine.refresh()
            shown.append("19" in items(engine.ask([Recommend(k=50)])[0]))
    assert shown == [False, True, False]


def test_both_spellings_reach_an_item(store):
    store.change_items([change("99.0", hidden=True), change("1.10", "New"), change("500", "New")])
    with engine_on(store, "cpu") as engine:
        engine.record([event("new", "5.0"), event("new", "1.10"), event("new", "500")])
        scored, listed, history = engine.ask(
            [
                Score(["1"], ["5", "5.0", "5.00"]),
                Recommend(k=50, exclude=["5.0"]),
                History("new", 9),
            ]
        )
    assert scored["scores"][0] == scored["scores"][1]
    assert scored["unknown_items"] == ["5.00"]
    assert not {"5", "99", "99.0"} & set(items(listed))
    assert (
        sorted(items(history)) == sorted(e["item"] for e in exported(store)) == ["1.10", "5", "500"]
    )


def test_both_spellings_reach_a_user(store, bundle):
    asked = [History("7", 50), History("7.0", 50), History("7.00", 50)]
    plain, as_float, other = map(items, BundleEngine(bundle).ask(asked))
    assert (plain == as_float, bool(plain), other) == (True, True, [])
    with engine_on(store, "cpu") as engine:
        engine.record([event("7.0", "99")])
        assert [items(reply) for reply in engine.ask(asked)] == [["99", *plain]] * 2 + [[]]
        store.erase("7.0")
        assert not any(map(items, engine.ask(asked)))
    assert [line["user"] for line in exported(store, "erasure")] == ["7"]


@pytest.mark.parametrize("erased", ["7", "7.0"])
def test_events_that_an_earlier_version_stored_under_a_float_stay(erased, store, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr("kni.store.live.appending.respelled", lambda *_: {})
        store.events.add([event("7.0", "99", age=5)])
    with engine_on(store, "cpu") as engine:
        engine.record([event("7.0", "1")])
        plain, as_float = map(items, engine.ask([History("7", 50), History("7.0", 50)]))
        assert as_float[:2] == ["1", "99"]
        assert set(as_float) >= set(plain) != set()
        store.erase(erased)
        assert not any(map(items, engine.ask([History("7", 50), History("7.0", 50)])))
    assert exported(store) == []
