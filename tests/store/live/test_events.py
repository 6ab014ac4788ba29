"""Properties of live events, over histories that Hypothesis makes up."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kni.common.errors import UnavailableError
from kni.store import store as store_module
from kni.store.formats import id_hashes, user_tag
from kni.store.live import events as events_module
from kni.store.live import records as records_module
from kni.store.live import removal as removal_module
from kni.store.live.records import CLICK, LIVE_ENTRY, MAX_LIVE_ENTRIES, live_key, read_pages
from kni.store.store import Store
from support.stored import DAY, event, exported, keys

USERS = ["a", "A", "{a}", "ü:*\n"]
_cases = itertools.count()

_events = st.builds(
    lambda user, item, feedback, **fields: event(user, item, **feedback, **fields),
    st.sampled_from(USERS),
    st.sampled_from(["1", "01", "x"]),
    st.sampled_from([{"label": 1}, {"label": 0}, {"label": None, "rating": 2.5}]),
    timestamp=st.integers(1, 5).map(float),
    received=st.integers(11, 19).map(float),
    id=st.sampled_from([None, "e1", "e2", "e3"]),
)
batches = st.lists(st.lists(_events, max_size=6), max_size=5)
few = settings(max_examples=25)


@pytest.fixture
def empty(place, monkeypatch):
    """Opens another empty store for each example, in which a few events fill a page."""
    monkeypatch.setattr(records_module, "_PAGE_BYTES", 2 * LIVE_ENTRY.itemsize)
    monkeypatch.setattr(events_module, "_EVENTS_PER_STEP", 3)
    monkeypatch.setattr(removal_module, "_EVENTS_PER_SWEEP", 3)
    url, namespace = place
    return lambda: Store(url, f"{namespace}.{next(_cases)}")


def without_repeats(batches):
    first = {}
    for number, one in enumerate(itertools.chain(*batches)):
        first.setdefault((one.user, one.id or number), one)
    return list(first.values())


def by_user(events):
    """Without the times of arrival, which the store moves to keep them in order."""
    fields = ("item", "label", "rating", "timestamp", "id")
    return {
        user: [[getattr(e, name) for name in fields] for e in events if e.user == user]
        for user in USERS
    }


def records(store):
    return list(itertools.chain(*store.events.record_pages()))


def history(store, record):
    """A record's (item hash, time, rating), in order of arrival."""
    assert read_pages(store._backend, [record])
    return [entry[:3] for entry in np.frombuffer(record.entries, LIVE_ENTRY)[::-1].tolist()]


def assert_holds(store, events):
    """The store has exactly these events, and the histories and pairs that follow from them."""
    held = [one for _, one in store.events.of(records(store))]
    assert by_user(held) == by_user(events)
    assert len(keys(store, "event:")) == len(events)
    feedback = [one for one in events if one.label != 0]
    assert len(keys(store, "pair:")) == len({(one.user, one.item) for one in feedback})
    assert len(keys(store, "history:")) == sum(len(r.page_keys()) for r in records(store))
    for record in records(store):
        assert history(store, record) == [
            (int(id_hashes([one.item])[0]), one.timestamp, one.rating or CLICK)
            for one in feedback
            if one.user == record.user
        ]
        arrivals = [one.received for one in held if one.user == record.user]
        assert arrivals == sorted(set(arrivals))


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
@given(batches, st.integers(11, 20))
def test_trimming_takes_only_old_events_and_leaves_the_rest_their_ids(empty, batches, cut):
    with empty() as store:
        for batch in batches:
            store.events.add(batch)
        before, events = exported(store), without_repeats(batches)
        kept = [
            one
            for user in USERS
            for one in itertools.dropwhile(
                lambda one: one.received < cut, (e for e in events if e.user == user)
            )
        ]
        assert store.removal.trim(cut) == len(events) - len(kept)
        assert_holds(store, kept)
        assert all(line in before for line in exported(store))


@few
@given(batches, st.integers(11, 20))
def test_overlapping_exports_agree_on_every_event(empty, batches, since):
    with empty() as store:
        lines, stored = [], []
        for batch in batches:
            stored += store.events.add(batch).stored
            lines += exported(store, since=since)
        recent = [one for one in stored if one.received >= since]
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
        assert store.removal.trim(time.time() - 500) == 20
        stored = list(itertools.chain(*writing))
    held = [one for _, one in store.events.of(records(store))]
    assert len(held) == len(stored) == 5 * 15
    assert set(held) == set(stored)
    assert_holds(store, held)


def test_trimming_everything_leaves_only_tombstones(store):
    store.events.add([event(user, "x", id="e1", age=10) for user in USERS])
    store.erase("a")
    store.removal.trim(time.time())
    assert [record.user for record in records(store)] == ["a"]
    assert len(keys(store)) == 1


def test_a_live_record_keeps_the_latest_entries(place_for):
    with Store(*place_for("sqlite")) as store:
        items = [str(number) for number in range(MAX_LIVE_ENTRIES + 500)]
        store.events.add([event("a", item) for item in items])
        [record] = records(store)
        kept = [item_hash for item_hash, _, _ in history(store, record)]
        assert MAX_LIVE_ENTRIES <= len(kept) < len(items)
        assert kept == id_hashes(items[-len(kept) :]).tolist()
        assert len(keys(store, "history:")) == len(record.page_keys())


def test_the_traffic_of_an_event_does_not_grow_with_the_history(own_redis):
    def traffic(user):
        def total():
            stats = own_redis.client.info("stats")
            return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

        before = total()
        for number in range(256):
            store.events.add([event(user, f"new-{number}")])
        return total() - before

    with Store(own_redis.url) as store:
        store.events.add([event("heavy", str(number)) for number in range(20_000)])
        assert traffic("heavy") < 1.1 * traffic("light")


def test_an_erasure_ends_in_small_steps_while_the_user_keeps_clicking(store, monkeypatch):
    store.events.add([event("a", str(number)) for number in range(3500)])
    backend, sizes, later = store._backend, [], []
    commit, delete = backend.commit, backend.delete

    def click_and_delete(doomed):
        assert [one for _, one in store.events.of(records(store))] == later
        later.extend(store.events.add([event("a", "0")]).stored)
        sizes.append(len(doomed))
        delete(doomed)

    def counted_commit(changes):
        sizes.extend(len(change.writes) for change in changes)
        return commit(changes)

    monkeypatch.setattr(backend, "delete", click_and_delete)
    monkeypatch.setattr(backend, "commit", counted_commit)
    store.erase("a")
    assert max(sizes) <= 1000
    assert_holds(store, later)


def test_an_interrupted_erasure_has_taken_effect_and_is_finished_by_a_server(
    store, shop_bundle, monkeypatch
):
    def fail(_):
        raise UnavailableError("down")

    release = store.releases.publish(shop_bundle)
    store.events.add([event("u1", str(number)) for number in range(300)])
    with monkeypatch.context() as patch:
        patch.setattr(store._backend, "delete", fail)
        with pytest.raises(UnavailableError):
            store.erase("u1")
    assert not store.read(release, ["u1"])[1][0].known
    assert exported(store) == []

    monkeypatch.setattr(store_module, "_ERASURE_SECONDS", -1)
    store.maintain()
    assert {key for key in keys(store) if user_tag("u1") in key or key == "erasing"} == {
        live_key(user_tag("u1"))
    }


def test_an_erasure_covers_events_from_a_clock_that_ran_fast(store):
    store.events.add([event("a", "before", age=-DAY)])
    [before] = exported(store)
    store.erase("a")
    store.events.add([event("a", "after")])
    [erasure], [after] = exported(store, "erasure"), exported(store)
    assert before["received"] < erasure["received"] < after["received"]


def test_a_lost_page_is_reported(store, shop_bundle):
    release = store.releases.publish(shop_bundle)
    store.events.add([event("u1", "p1") for _ in range(300)])
    store._backend.delete(sorted(keys(store, "history:"))[:1])
    with pytest.raises(UnavailableError, match="lost part of a user's history"):
        store.read(release, ["u1"])
