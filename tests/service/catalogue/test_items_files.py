"""Between a PUT and an items file, the latest real change wins."""

import random
import shutil
from pathlib import Path

import pytest

from kni.service.bundle_engine import BundleEngine
from kni.service.requests import Describe, Recommend, Similar
from kni.store import items_files
from kni.store.live.item_change import ItemChange
from kni.store.store import Store
from support.client import error, path, put
from support.processes import kni_server
from support.stored import with_manifest

FORMAT_1 = Path(__file__).parents[2] / "store" / "format-1"

either_way = pytest.mark.parametrize("on_archive", [False, True])


def hat(price, title="Hat"):
    return {"hat": {"title": title, "price": price}}


def in_bundle(site, bundle, item):
    return site.fields(*BundleEngine(bundle, "cpu").answer([Describe(item)]))


@either_way
def test_only_a_field_that_changed_in_the_file_overrides_a_put(site, on_archive):
    site.release(hat("10"))
    site.put("hat", "Cap", price="8", colour="red")
    site.release(hat("10.00"), on_archive=on_archive)
    assert site.shown("hat") == {"title": "Cap", "price": "8", "colour": "red"}
    for price in ("12", "10"):  # The PUT does not return with the file's first price.
        bundle = site.release(hat(price), on_archive=on_archive)
        assert site.shown("hat") == {"title": "Cap", "price": price, "colour": "red"}
        if on_archive:
            assert in_bundle(site, bundle, "hat") == site.shown("hat")
    site.put("hat", price="7")
    site.release(hat("10", "Beret"), on_archive=on_archive)
    assert site.shown("hat") == {"title": "Beret", "price": "7", "colour": "red"}


@either_way
def test_a_put_between_training_and_publishing_stands(site, on_archive):
    site.release(hat("10"))
    trained = site.train(hat("12"), on_archive=on_archive)
    site.put("hat", price="8")
    site.train(None, on_archive=on_archive)  # This archives the PUT beside the older file.
    site.publish(trained)
    assert site.shown("hat")["price"] == "8"
    bundle = site.release(hat("12"), on_archive=on_archive)
    assert site.shown("hat")["price"] == "8"
    assert in_bundle(site, bundle, "hat")["price"] == ("8" if on_archive else "12")


def test_each_release_sees_what_is_right_for_its_age(site):
    first = site.release(hat("10"))
    site.put("hat", price="8")
    site.publish(site.train(hat("12")), canary_percent=100)
    assert site.shown("hat")["price"] == "8"
    [on_canary] = site.ask(Recommend("u1", filter=["price:12"]))
    assert [entry["item"] for entry in on_canary["items"]] == ["hat"]
    site.store.releases.promote()
    assert site.shown("hat")["price"] == "12"
    site.store.catalogue.compact()
    site.store.releases.rollback()
    assert site.shown("hat")["price"] == "8"
    site.publish(first)
    assert site.shown("hat")["price"] == "8"


@either_way
def test_a_dropped_item_is_not_brought_back_and_an_added_one_stays(site, on_archive):
    site.release(hat("10"))
    site.put("hat", colour="red", hidden=False)
    site.put("kiln", "Kiln")
    for _ in range(2):
        bundle = site.release({}, on_archive=on_archive)
        assert (site.shown("hat"), site.shown("kiln")) == (None, {"title": "Kiln"})
        assert in_bundle(site, bundle, "hat") is None
    site.put("hat", price="5")
    assert site.shown("hat") == {"price": "5"}


@either_way
def test_no_items_file_undoes_a_hide(site, on_archive):
    site.release(hat("10"))
    site.put("hat", price="8", hidden=True)
    for items in (hat("12"), {}, hat("14")):
        bundle = site.release(items, on_archive=on_archive)
        assert site.shown("hat") is None
    assert (in_bundle(site, bundle, "hat") is None) == on_archive


def test_training_without_an_items_file_overrides_nothing(site):
    site.release(hat("10"))
    site.put("hat", price="8")
    site.release(None, on_archive=True)
    assert site.shown("hat") == {"price": "8"}
    site.release(hat("12"), on_archive=True)
    assert site.shown("hat")["price"] == "12"


def test_undoing_reaches_the_changes_that_a_release_was_trained_with(site):
    site.release(hat("10"))
    site.put("hat", "Cap", price="8", colour="red", hidden=True)
    site.put("kiln", "Kiln")
    site.release(hat("10"), on_archive=True)
    site.undo("hat")
    site.undo("kiln")
    assert (site.shown("hat"), site.shown("kiln")) == (hat("10")["hat"], None)
    bundle = site.train(hat("10"), on_archive=True)
    assert [in_bundle(site, bundle, item) for item in ("hat", "kiln")] == [hat("10")["hat"], None]


def test_a_put_during_publishing_is_not_lost(site, monkeypatch):
    def interrupted(changes, **files):
        site.put("hat", price="7", hidden=True)
        return revised(changes, **files)

    site.release(hat("10"))
    site.put("hat", "Cap", price="8")
    revised = items_files._revised
    monkeypatch.setattr(items_files, "_revised", interrupted)
    site.release(hat("12", "Beret"))
    assert site.shown("hat") is None
    site.put("hat", hidden=False)
    assert site.shown("hat") == {"title": "Beret", "price": "7"}


@pytest.mark.parametrize("archived", [False, True])
def test_a_release_of_the_first_version_is_compared_unless_it_may_hold_puts(site, archived):
    copy = shutil.copy(FORMAT_1 / "store.db", site.folder / "old.db")
    site.store = site.stack.enter_context(Store(f"sqlite:///{copy}"))
    old = site.shown("p1")
    if archived:
        site.store._backend.put([("archived", b'{"format": 1, "first": 1, "latest": 1}')])
    # The times follow the sample's, which may be later than this machine's clock.
    created = site.running.loaded.manifest.created.timestamp()
    site.store.change_items([ItemChange("p1", "Mine", {"price": ["1"]}, None, created + 1)])
    bundle = site.train({"p1": old | {"price": "2"}})
    site.publish(with_manifest(bundle, site.folder / "next", items_read=created + 2))
    assert site.shown("p1") == old | {"title": "Mine", "price": "1" if archived else "2"}
    assert site.shown("kiln") == {"title": "Kiln", "category": "Drawing"}


def test_the_route_undoes_changes_with_the_full_key_only(site):
    site.release(hat("10"))
    keys = {"KNI_API_KEY": "f" * 32, "KNI_READ_KEY": "r" * 32}
    with kni_server(KNI_STORE=f"sqlite:///{site.folder}/store.db", **keys) as server:
        server.http.headers["Authorization"] = f"Bearer {'f' * 32}"
        for item in ("hat", "a/changes"):
            put(server, item, title="Mine")
            route = f"{path('/items', item)}/changes"
            error(server.http.delete(route, headers={"Authorization": f"Bearer {'r' * 32}"}), 403)
            assert server.json("DELETE", route) == {"changed": 1}
        assert server.json("GET", "/items/hat")["title"] == "Hat"
        error(server.http.get("/items/a/changes"), 404)


@pytest.mark.parametrize("seed", range(3))
def test_replicas_and_training_follow_a_plain_model(site, seed):
    """In the model, a new file simply deletes the PUTs that it overrides."""
    rng, names = random.Random(seed), [f"x{n}" for n in range(6)]
    file, puts, hidden = {}, {}, set()

    def fields():
        return {name: rng.choice("12") for name in ("title", "kind", "size") if rng.random() < 0.6}

    def expected(item):
        if item not in hidden and (item in file or item in puts):
            return {name: v for name, v in (file.get(item, {}) | puts.get(item, {})).items() if v}
        return None

    site.release({"a1": {"kind": "1"}, "a2": {"kind": "1"}})
    for _ in range(40):
        item, action = rng.choice(names), rng.random()
        if action < 0.55:
            given, hide = fields() | rng.choice([{}, {"size": []}]), rng.choice([None, None, 0, 1])
            site.put(item, hidden=None if hide is None else bool(hide), **given)
            puts[item] = puts.get(item, {}) | given
            hidden = hidden if hide is None else hidden | {item} if hide else hidden - {item}
        elif action < 0.7:
            site.undo(item)
            puts.pop(item, None)
            hidden -= {item}
        elif action < 0.8:
            site.store.catalogue.compact()
        else:
            old, on_archive = file, rng.random() < 0.7
            file = {n: rng.choice([old.get(n, {}), fields()]) for n in names if rng.random() < 0.6}
            for name in list(puts):
                was, now = old.get(name, {}), file.get(name, {})
                kept = {k: v for k, v in puts[name].items() if was.get(k) == now.get(k)}
                puts[name] = kept
                if name in old and name not in file:
                    del puts[name]
            peers = {"a1": {"kind": "1"}, "a2": {"kind": "1"}}
            bundle = site.release(peers | file, on_archive=on_archive)
            if on_archive:
                alone = BundleEngine(bundle, "cpu").answer(list(map(Describe, names)))
                assert list(map(site.fields, alone)) == list(map(expected, names))
        lists = Recommend(k=20), Recommend("u1", 20), Recommend(history=names), Similar("a1", 20)
        replies = site.ask(*map(Describe, names), *lists)
        assert list(map(site.fields, replies[: len(names)])) == list(map(expected, names))
