"""Properties of live events, over histories that Hypothesis makes up."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kni.store.formats import id_hashes
from kni.store.live.records import CLICK, LIVE_ENTRY, MAX_LIVE_ITEMS
from kni.store.store import Store
from support.stored import event, exported, keys

USERS = ["a", "A", "{a}", "ü:*\n"]
_cases = itertools.count()

_events = st.builds(
    lambda user, item, feedback, **fields: event(user, item, **feedback, **fields),
    st.sampled_from(USERS),
    st.sampled_from(["1", "01", "x"]),
    st.sampled_from([{"label": 1}, {"label": 0}, {"label": None, "rating": 2.5}]),
    timestamp=st.integers(1, 5).map(float),
    received=st.integers(1, 9).map(float),
    id=st.sampled_from([None, "e1", "e2", "e3"]),
)
batches = st.lists(st.lists(_events, max_size=6), max_size=5)
few = settings(max_examples=25)


@pytest.fixture
def empty(place):
    """Opens another empty store for each example."""
    url, namespace = place
    return lambda: Store(url, f"{namespace}.{next(_cases)}")


def without_repeats(batches):
    first = {}
    for number, one in enumerate(itertools.chain(*batches)):
        first.setdefault((one.user, one.id or number), one)
    return list(first.values())


def by_user(events):
    return {user: own for user in USERS if (own := [e for e in events if e.user == user])}


def records(store):
    return list(itertools.chain(*store.events.record_pages()))


def assert_holds(store, events):
    """The store has exactly these events, and each item's latest feedback sums them up."""
    assert by_user([one for _, one in store.events.of(records(store))]) == by_user(events)
    assert len(keys(store, "event:")) == len(events)
    expected = {
        (one.user, int(id_hashes([one.item])[0])): (one.timestamp, one.rating or CLICK)
        for one in sorted(events, key=lambda one: one.timestamp)
        if one.label != 0
    }
    summaries = {}
    for record in records(store):
        entries = np.frombuffer(record.entries, LIVE_ENTRY)
        assert list(entries["time"]) == sorted(entries["time"], reverse=True)
        summaries |= {
            (record.user, item_hash): (at, rating) for item_hash, at, rating in entries.tolist()
        }
    assert summaries == expected


@few
@given(batches)
def test_events_are_kept_in_order_and_a_retry_changes_nothing(empty, batches):
    with empty() as store:
        stored = [one for batch in batches for one in store.events.add(batch).stored]
        assert by_user(stored) == by_user(without_repeats(batches))
        for batch in batches:
            assert store.events.add([replace(e, received=99.0) for e in batch if e.id]).stored == []
        assert_holds(store, without_repeats(batches))


@few
@given(batches, st.sampled_from(USERS))
def test_an_erasure_removes_one_user_for_good(empty, batches, user):
    with empty() as store:
        for batch in batches:
            store.events.add(batch)
        store.erase(user)
        for batch in batches:
            store.events.add([one for one in batch if one.id])
        later = event(user, "x")
        store.events.add([later])
        assert_holds(store, [e for e in without_repeats(batches) if e.user != user] + [later])
        assert [line["user"] for line in exported(store, "erasure")] == [user]


@few
@given(batches, st.integers(1, 10))
def test_trimming_takes_only_old_events_and_leaves_the_rest_their_ids(empty, batches, cut):
    with empty() as store:
        for batch in batches:
            store.events.add(batch)
        before, events = exported(store), without_repeats(batches)
        kept = [
            one
            for own in by_user(events).values()
            for one in itertools.dropwhile(lambda one: one.received < cut, own)
        ]
        assert store.events.trim(cut) == len(events) - len(kept)
        assert_holds(store, kept)
        assert all(line in before for line in exported(store))


@few
@given(batches, st.integers(1, 10))
def test_overlapping_exports_agree_on_every_event(empty, batches, since):
    with empty() as store:
        lines = []
        for batch in batches:
            store.events.add(batch)
            lines += exported(store, since=since)
        recent = [one for one in without_repeats(batches) if one.received >= since]
        distinct = {(line["user"], line["id"]): line for line in lines}
        assert len(distinct) == len(recent)
        assert all(distinct[line["user"], line["id"]] == line for line in lines)


def test_concurrent_writers_and_a_trimmer_lose_and_repeat_nothing(store, place):
    shared = [event("a", "x", id=f"shared-{number}") for number in range(15)]
    store.events.add([event("a", "old", age=1000)] * 20)

    def write(writer):
        with Store(*place) as own:
            stored = []
            for number, repeat in enumerate(shared):
                stored += own.events.add([event("a", f"{writer}-{number}"), repeat]).stored
            return stored

    with ThreadPoolExecutor(4) as threads:
        writing = threads.map(write, range(4))
        assert store.events.trim(time.time() - 500) == 20
        stored = list(itertools.chain(*writing))
    held = [one for _, one in store.events.of(records(store))]
    assert len(held) == len(stored) == 5 * 15
    assert set(held) == set(stored)
    assert_holds(store, held)


def test_trimming_everything_leaves_only_the_marks_of_erasures(store):
    store.events.add([event(user, "x", id="e1", age=10) for user in USERS])
    store.erase("a")
    store.events.trim(time.time())
    assert [record.user for record in records(store)] == ["a"]
    assert len(keys(store)) == 1


def test_a_live_record_keeps_the_latest_items(place_for):
    with Store(*place_for("sqlite")) as store:
        count = MAX_LIVE_ITEMS + 2
        store.events.add([event("a", f"{n}", timestamp=float(n)) for n in range(count)])
        [record] = records(store)
        assert record.hashes() == id_hashes(map(str, range(count - 1, 1, -1))).tolist()
        assert record.next_event == count
