"""The logs that replicas follow: catalogue changes, and counts."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.common.errors import UnavailableError
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.live.log import Log, LogGapError
from kni.store.store import Store
from support.stored import change, changes_since, keys

_changes = st.builds(
    change,
    st.sampled_from("abc"),
    st.sampled_from([None, "", "Title"]),
    st.none() | st.dictionaries(st.sampled_from("xy"), st.lists(st.sampled_from("12"), max_size=2)),
    st.sampled_from([None, True, False]),
)


def outcome(changes):
    """Each item's fields, with the items in order of first mention."""
    items = {}
    for one in changes:
        fields = {"title": one.title, "hidden": one.hidden, **(one.attributes or {})}
        given = {name: value for name, value in fields.items() if value is not None}
        items.setdefault(one.item, {}).update(given)
    return list(items.items())


def test_a_reader_gets_each_entry_of_concurrent_writers_once(backend):
    log = Log(backend, "test")
    seen, position = [], 0
    with ThreadPoolExecutor(3) as threads:
        for _ in threads.map(lambda number: log.append(number, -number), range(1, 61)):
            tail = log.since(position)
            seen, position = seen + tail.entries, tail.position
    assert sorted(seen[::2]) == list(range(1, 61))
    assert seen[1::2] == [-number for number in seen[::2]]


@pytest.mark.parametrize("regrown", [0, 1, 2])
def test_a_log_that_went_back_is_noticed_however_it_grew_since(backend, regrown):
    log = Log(backend, "test")
    log.append("kept")
    backup = [(log.position_key, b"%d" % log.position())]
    log.append("lost")
    followed = log.position()
    backend.put(backup)
    log.append(*["new"] * regrown)
    with pytest.raises(LogGapError):
        log.since(followed)
    assert log.since(0).entries == ["kept", *["new"] * regrown]


@given(st.lists(st.none() | st.lists(_changes, max_size=3), max_size=10))
def test_compacting_changes_nothing_for_new_or_running_replicas(place_for, steps):
    with Store(*place_for("standalone")) as store:
        followed, version = [], 0
        for step in steps:
            if step is None:
                store.catalogue.compact()
            else:
                store.change_items(step)
            tail = changes_since(store, version)
            followed, version = followed + tail.entries, tail.position
        assert followed == list(itertools.chain(*filter(None, steps)))
        anew = changes_since(store, 0)
        assert (outcome(anew.entries), anew.position) == (outcome(followed), version)


def test_compacting_bounds_the_log_by_the_number_of_items(store):
    for number in range(5):
        store.change_items([change(f"p{item}", title=f"{number}") for item in range(600)])
        store.catalogue.compact()
    store.catalogue.compact()
    assert [one.title for one in changes_since(store, 0).entries] == ["4"] * 600
    assert len(keys(store)) == 5  # The position, the byte count, the snapshot and its two pages.


def test_a_replica_that_was_compacted_past_starts_again(store, shop_bundle):
    store.releases.publish(shop_bundle)
    store.change_items([change("p1", title="First")])
    with engine_on(store, "cpu") as engine:
        store.change_items([change("p2", hidden=True), change("new", title="New")])
        store.catalogue.compact()
        store.catalogue.compact()
        [reply] = engine.ask([Recommend(candidates=["p1", "p2", "new"])])
    assert {entry["title"] for entry in reply["items"]} == {"First", "New"}


def test_a_log_is_compacted_only_when_its_entries_outweigh_the_snapshot(store):
    def feed(price):
        store.change_items([change(f"p{n}", attributes={"price": [price]}) for n in range(4000)])

    sizes = []
    for hour in range(12):
        feed(f"{hour:02}")
        store.maintain()
        sizes.append(len(changes_since(store, 0).entries))
    assert max(sizes) <= 2 * 4000
    assert len(keys(store)) <= 3 + 4 * 8
    before = keys(store)
    store.change_items([change("p1", title="Small")])
    store.maintain()
    assert len(keys(store) - before) == 1


@pytest.mark.parametrize("fatal_call", range(5))
def test_a_compaction_that_dies_at_any_step_loses_and_leaks_nothing(
    place_for, monkeypatch, fatal_call
):
    with Store(*place_for("standalone")) as store:
        log = Log(backend := store._backend, "test", merge=lambda entries: [sum(entries)])
        log.append(1, 2)
        log.compact()
        log.append(3)
        calls, commit = itertools.count(), backend.commit

        def dying(changes):
            if next(calls) >= fatal_call:
                raise UnavailableError("killed")
            return commit(changes)

        with monkeypatch.context() as patch:
            patch.setattr(backend, "commit", dying)
            with pytest.raises(UnavailableError):
                log.compact()
        log.append(4)
        assert sum(log.since(0).entries) == 10

        monkeypatch.setattr(backend, "now", lambda: time.time() + 3600)
        log.compact()
        log.compact()
        assert (log.since(0).entries, len(keys(store))) == ([10], 4)
