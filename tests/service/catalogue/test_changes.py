"""A change costs about its own size, and leaves a replica as if it had started afresh."""

import random
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni.service.catalogue import attribute_index as column
from kni.service.catalogue import vectors
from kni.service.release import popular_items
from kni.service.requests import FindItems, Recommend, Similar
from kni.service.search import exact
from kni.service.search.mask import Mask
from kni.service.store_engine import engine_on
from support.stored import change

KINDS = {f"a{n}": {"kind": f"k{n % 4}", "price": str(n)} for n in range(8)}


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_small_changes_give_what_one_large_one_does(site, monkeypatch):
    monkeypatch.setattr(column, "_MAX_RECENT", 5)
    monkeypatch.setattr(exact, "_ADDED_PER_PREFILTER", 8)
    monkeypatch.setattr(popular_items, "_MAX_ITEMS", 6)
    monkeypatch.setattr(vectors, "_ROWS_PER_STEP", 4)
    rng, names = random.Random(0), [*KINDS, *(f"n{n}" for n in range(30))]
    site.release(KINDS)
    requests = [Similar("a1", 40), FindItems("n", 40), Recommend(history=names[6:20], k=40)]
    for filters in ([], ["kind:k1"], ["price:2..5", "-kind:k2"]):
        requests += [Recommend(k=40, filter=filters), Recommend("u1", 40, filter=filters)]
    for _ in range(120):
        item, kinds = rng.choice(names), rng.sample(["k0", "k1", "k2", "k3"], rng.randrange(3))
        fields = [{"kind": kinds}, {"price": str(rng.randrange(8))}, {"hidden": rng.random() < 0.4}]
        if rng.random() < 0.1:
            site.undo(item)
        else:
            site.put(item, **rng.choice(fields))
        site.ask(*requests)


def test_a_request_under_way_keeps_its_catalogue(site):
    site.release(KINDS)
    site.put("new", kind="k1")
    site.ask(Recommend())
    before = site.running.loaded
    vector = before.catalogue.vectors[np.array([8])]
    site.put("new", kind="k2", hidden=True)
    site.put("newer", kind="k1")
    site.ask(Recommend())
    assert sorted(before.most_popular(("kind:k1",))) == [1, 5, 8]
    assert (before.catalogue.vectors[np.array([8])] == vector).all()


def test_a_change_rebuilds_only_the_part_of_the_search_that_it_moves(site, monkeypatch):
    monkeypatch.setattr(exact, "_ADDED_PER_PREFILTER", 100)
    site.release(KINDS)
    site.store.change_items([change(f"n{n}", attributes={"kind": ["k1"]}) for n in range(450)])
    site.ask(Recommend())
    for item, fields, rebuilt in [
        ("a1", {"kind": "k2"}, 0),
        ("n1", {"price": "9", "hidden": True}, 0),
        ("n2", {"kind": "K1"}, 0),
        ("n3", {"kind": "k2"}, 1),
        ("new", {"kind": "k2"}, 1),
    ]:
        before = site.running.loaded.search._added
        site.put(item, **fields)
        site.running.refresh()
        assert len(set(site.running.loaded.search._added) - set(before)) == rebuilt


@pytest.mark.parametrize("job", ["start", "compact"])
def test_memory_does_not_grow_with_the_log(site, monkeypatch, job):
    def start():
        with engine_on(site.store, "cpu"):
            pass

    monkeypatch.setattr("kni.service.release.loaded._CHANGES_PER_STEP", 1000)
    site.release(KINDS)
    peaks = []
    for items, feeds in [(10_000, 1), (10_000, 4) if job == "start" else (40_000, 1)]:
        for feed in range(feeds):
            prices = {"price": [str(feed)]}
            site.store.change_items([change(f"n{n}", attributes=prices) for n in range(items)])
        peaks.append(peak_bytes(start if job == "start" else site.store.catalogue.compact))
    assert peaks[1] < 1.5 * peaks[0]


@given(
    popularity=st.lists(st.integers(0, 3), min_size=12, max_size=12),
    steps=st.lists(st.lists(st.booleans(), min_size=8, max_size=12), max_size=8),
)
def test_popular_items_stay_the_start_of_the_ranking(popularity, steps):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(popular_items, "_MAX_ITEMS", 4)
        popular = popular_items.PopularItems(12)
        for allowed in steps:
            found = popular.among(Mask(np.array(allowed)), np.float32(popularity[: len(allowed)]))
            ranking = sorted(np.flatnonzero(allowed), key=lambda item: -popularity[item])
            assert found.tolist() == ranking[: max(len(found), 2)]
