"""A store that is full, evicts, was flushed, was restored, or was written by a newer kni."""

import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.service.release import loader
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.formats import user_tag
from kni.store.releases.release import Release, estimated_bytes
from kni.store.store import Store
from support.client import items_of
from support.processes import redis_server
from support.redis_groups import kill
from support.stored import change, event, exported, keys, stored_releases

USERS = [f"u{number}" for number in range(1, 601)]


@pytest.fixture
def own_store(own_redis, shop_bundle):
    with Store(own_redis.url) as store:
        store.releases.publish(shop_bundle)
        yield store


def leave_free(server, size):
    server.client.config_set("maxmemory", server.client.info()["used_memory"] + size)


def test_the_estimate_covers_what_redis_takes(own_redis, own_store, shop_bundle):
    release = own_store.releases.publish(shop_bundle)
    stored = own_redis.client.keys(f"*{release.prefix}*")
    taken = sum(map(own_redis.client.memory_usage, stored))
    assert 0 < taken < estimated_bytes(shop_bundle)


def test_a_release_that_would_not_fit_is_refused(own_redis, own_store, shop_bundle):
    before = keys(own_store)
    leave_free(own_redis, estimated_bytes(shop_bundle) // 4)
    with pytest.raises(InputError, match="needs about"):
        own_store.releases.publish(shop_bundle)
    assert keys(own_store) == before


def test_a_full_redis_refuses_events_and_can_still_be_emptied(own_redis, own_store, shop_bundle):
    first = own_store.releases.pointer().live
    second = own_store.releases.publish(shop_bundle).id
    own_store.events.add([event("u1", "p1", age=100), event("u1", "p2")])
    own_redis.client.config_set("maxmemory", 1)
    with pytest.raises(UnavailableError, match="is full"):
        own_store.events.add([event("u1", "p3")])
    assert own_store.removal.trim(time.time() - 50) == 1
    own_store.erase("u2")
    assert own_store.releases.rollback().live == first
    own_store.releases.promote(second)
    assert own_store.releases.prune(1) == [first]
    assert stored_releases(own_store) == {second}
    assert [line["item"] for line in exported(own_store)] == ["p2"]


def test_an_evicting_redis_is_refused_and_never_passes_for_unknown_users(
    own_redis, own_store, shop_bundle
):
    release = own_store.releases[own_store.releases.pointer().live]
    own_redis.client.config_set("maxmemory-policy", "allkeys-random")
    leave_free(own_redis, 1 << 30)
    with pytest.raises(InputError, match="noeviction"):
        own_store.releases.publish(shop_bundle)

    while own_redis.client.info()["evicted_keys"] < 20:
        leave_free(own_redis, -5000)
    outcomes = set()
    for user in USERS:
        try:
            outcomes.add(own_store.read(release, [user])[1][0].known)
        except UnavailableError as error:
            outcomes.add("eviction" in str(error) and "reported")
    assert outcomes - {True} == {"reported"}


def test_one_lost_user_is_told_from_an_unknown_one(store, shop_bundle):
    release = store.releases.publish(shop_bundle)
    store._backend.delete([release.user_key(user_tag("u1"))])
    assert [user.known for user in store.read(release, ["u2", "stranger"])[1]] == [True, False]
    with pytest.raises(UnavailableError, match="lost part of release"):
        store.read(release, ["u2", "u1"])


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("file:items/items.json:0", b"p1", b"p0", "lost part of release"),
        ("manifest", b'"format":', b'"format":9', "upgrade kni"),
        ("present", b"1", b"2", "upgrade kni"),
    ],
)
def test_a_release_that_cannot_be_loaded_leaves_the_old_one_serving(
    place_for, shop_bundle, key, old, new, message
):
    with Store(*place_for("standalone")) as store:
        first = store.releases.publish(shop_bundle)
        with engine_on(store, "cpu") as engine:
            key = store.releases.publish(shop_bundle).prefix + key
            store._backend.put([(key, store._backend.get([key])[0].replace(old, new, 1))])
            with pytest.raises((UnavailableError, InputError), match=message):
                engine.refresh()
            [reply] = engine.ask([Recommend("u1")])
        with engine_on(store, "cpu") as fresh:
            assert fresh.ask([Recommend("u1")]) == [reply]
    assert (reply["release"], reply["source"]) == (first.id, "personal")


def test_a_release_that_cannot_be_loaded_is_retried_ever_less_often_and_trending_goes_on(
    own_store, shop_bundle, monkeypatch
):
    downloads, download, clock = [], Release.download_item_side, SimpleNamespace(now=0.0)
    monkeypatch.setattr(loader, "time", SimpleNamespace(monotonic=lambda: clock.now))
    with engine_on(own_store, "cpu") as engine:
        monkeypatch.setattr(
            Release, "download_item_side", lambda *a: downloads.append(clock.now) or download(*a)
        )
        broken = own_store.releases.publish(shop_bundle)
        [intact] = own_store._backend.get([key := broken.prefix + "file:items/bias.npy:0"])
        own_store._backend.put([(key, intact[:-1])])
        engine.record([event(f"fan{n}", "p7") for n in range(1000)])
        engine.flush_usage()
        for quarter in range(4 * 60):
            clock.now = quarter / 4
            with pytest.raises(UnavailableError, match="lost part of release"):
                engine.refresh()
        assert downloads == [0, 1, 3, 7, 15, 31]
        assert items_of(engine.ask([Recommend(k=1)])[0]) == ["p7"]

        own_store._backend.put([(key, intact)])
        clock.now = 63
        engine.refresh()
        assert engine.loaded.release.id == broken.id


def test_a_lost_user_fails_only_their_own_request(own_store):
    with engine_on(own_store, "cpu") as engine:
        requests = [Recommend(user) for user in USERS[:9]]
        before = engine.ask(requests)
        own_store._backend.delete([engine.loaded.release.user_key(user_tag(USERS[4]))])
        after = engine.answer(requests)
    assert "lost part of release" in str(after.pop(4))
    assert after == before[:4] + before[5:]


def test_the_live_release_answers_for_a_damaged_canary(own_store, other_bundle):
    requests = [Recommend(user) for user in USERS[:20]]
    with engine_on(own_store, "cpu") as engine:
        before = engine.ask(requests)
        canary = own_store.releases.publish(other_bundle, canary_percent=50)
        engine.refresh()
        assert canary.id in {reply["release"] for reply in engine.ask(requests)}
        own_store._backend.delete([canary.present_key])
        assert engine.ask(requests) == before
        with pytest.raises(UnavailableError, match=canary.id):
            engine.refresh()
        assert (engine.active.canary, engine.ask(requests)) == (None, before)


@pytest.mark.parametrize(
    ("prefix", "old", "new"),
    [
        ("releases", b'"format":1', b'"format":2'),
        ("live:", b"\x03", b"\x04"),
        ("event:", b"[2", b"[3"),
        ("log:{catalogue}:entry:1", b"[2", b"[3"),
        ("log:{catalogue}:snapshot", b'"format":2', b'"format":3'),
    ],
)
def test_a_newer_format_asks_for_an_upgrade(place_for, shop_bundle, prefix, old, new):
    with Store(*place_for("standalone")) as store:
        store.releases.publish(shop_bundle)
        store.events.add([event("u1", "p1")])
        store.change_items([change("p1", title="In the snapshot")])
        store.catalogue.compact()
        store.change_items([change("p1", title="In the log")])
        [key] = keys(store, prefix)
        store._backend.put([(key, store._backend.get([key])[0].replace(old, new, 1))])
        with pytest.raises(UnavailableError, match="upgrade kni"):
            (store.releases.pointer(), exported(store))


def go_back_in_time(store, shop_bundle, back_up, restore):
    """A running replica answers after a restore as it did at the backup."""
    requests = [Recommend("u1", 300), Recommend("u2", 300), Recommend(k=300)]
    store.change_items([change("p1", hidden=True)])
    store.events.add([event("u1", "p2")])
    with engine_on(store, "cpu") as engine:
        engine.record([event("u3", "p3")])
        engine.flush_usage()
        engine.refresh()
        at_backup = engine.ask(requests)
        back_up()

        store.change_items([change("p4", hidden=True), change("new", title="New")])
        engine.record([event("u2", "p5")] * 50)
        engine.flush_usage()
        store.releases.publish(shop_bundle, canary_percent=0)
        engine.refresh()
        changed = engine.ask(requests)

        restore()
        # The log is then as long as the replica knows it, with other entries.
        store.change_items([change("p1", hidden=True)])
        # The catalogue is back at once, and popularity at the next refresh.
        for now, then in zip(engine.ask(requests), at_backup, strict=True):
            assert set(items_of(now)) == set(items_of(then))
        engine.refresh()
        after_restore = engine.ask(requests)
        assert engine.active.canary is None
    assert after_restore == at_backup != changed


def test_redis_is_restored_from_a_backup(own_redis, own_store, shop_bundle, tmp_path):
    backup = tmp_path / "backup"
    backup.mkdir()

    with ExitStack() as stack:

        def back_up():
            own_redis.client.config_set("repl-diskless-sync-delay", 0)
            command = ["redis-cli", "-p", str(own_redis.port), "--rdb", backup / "dump.rdb"]
            subprocess.run(command, check=True, capture_output=True)

        def restore():
            kill(own_redis)
            stack.enter_context(redis_server(backup, port=own_redis.port))

        go_back_in_time(own_store, shop_bundle, back_up, restore)


def test_sqlite_is_restored_from_a_backup(shop_bundle, tmp_path):
    with (
        Store(f"sqlite:///{tmp_path}/store.db") as store,
        closing(sqlite3.connect(tmp_path / "store.db")) as live,
        closing(sqlite3.connect(tmp_path / "backup.db")) as backup,
    ):
        store.releases.publish(shop_bundle)
        go_back_in_time(
            store, shop_bundle, lambda: live.backup(backup), lambda: backup.backup(live)
        )
