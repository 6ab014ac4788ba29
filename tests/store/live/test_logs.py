"""The logs that replicas follow: catalogue changes, and recent clicks."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.live.log import Log, LogGapError
from kni.store.store import Store
from support.stored import change, keys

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


def test_a_limited_log_keeps_its_latest_entries(backend):
    log = Log(backend, "test", keep=3)
    log.append(0)
    behind = log.position()
    log.append(*range(1, 6))
    assert log.since(0).entries == [3, 4, 5]
    assert sum(map(len, backend.keys(log.entry_prefix))) == 3
    with pytest.raises(LogGapError):
        log.since(behind)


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
            tail = store.catalogue.since(version)
            followed, version = followed + tail.entries, tail.position
        assert followed == list(itertools.chain(*filter(None, steps)))
        anew = store.catalogue.since(0)
        assert (outcome(anew.entries), anew.position) == (outcome(followed), version)


def test_compacting_bounds_the_log_by_the_number_of_items(store):
    for number in range(5):
        store.change_items([change(f"p{item}", title=f"{number}") for item in range(600)])
        store.catalogue.compact()
    store.catalogue.compact()
    assert [one.title for one in store.catalogue.since(0).entries] == ["4"] * 600
    assert len(keys(store)) == 4  # The position, the snapshot and its two pages.


def test_a_replica_that_was_compacted_past_starts_again(store, shop_bundle):
    store.releases.publish(shop_bundle)
    store.change_items([change("p1", title="First")])
    with engine_on(store, "cpu") as engine:
        store.change_items([change("p2", hidden=True), change("new", title="New")])
        store.catalogue.compact()
        store.catalogue.compact()
        [reply] = engine.ask([Recommend(candidates=["p1", "p2", "new"])])
    assert {entry["title"] for entry in reply["items"]} == {"First", "New"}
