"""A replicated change is acknowledged only once a replica has it."""

import time
from contextlib import closing, contextmanager

import pytest
from redis import ResponseError
from redis.crc import key_slot

from kni.common.errors import UnavailableError
from kni.store.backends.base import Change, update
from kni.store.backends.connect import connect
from kni.store.store import Store
from support import redis_groups
from support.processes import eventually, running
from support.redis_groups import PASSWORD, command, frozen, kill, node_id
from support.stored import change, event

GROUPS = {
    "standalone": redis_groups.standalone,
    "sentinel": redis_groups.sentinels,
    "cluster": redis_groups.cluster,
}
KEY = "{b}"  # In a Cluster this belongs to the first primary, which has the replica.
OLD_ACL = (
    "+get +set +del +mget +mset +unlink +scan +eval +info +select +cluster|slots +command +asking"
)
UNCONFIRMED = r"no Redis replica has confirmed.*retry"


@pytest.fixture(scope="module", params=GROUPS)
def group(request, tmp_path_factory):
    with GROUPS[request.param](tmp_path_factory.mktemp("replicas"), replica=True) as started:
        with closing(connect(started.url)) as backend:
            confirmed(backend, b"first")
        if request.param == "cluster":
            # A Cluster lists a replica once it has heard that the replica holds data.
            eventually(lambda: len(command(started.servers[0], "CLUSTER SLOTS")[0]) == 4)
        yield started


def write(backend, value):
    """Store the value, and write nothing if it is there already, as a retry would."""
    update(backend, KEY, lambda old: {} if old == value else {KEY: value}, replicated=True)


def impatient(url):
    return closing(connect(url.replace("timeout=30", "timeout=2")))


@contextmanager
def cut_off(group):
    """The replica runs on, but cannot log in to its primary, which therefore lists no replica."""
    primary, replica = group.servers[0], group.servers[-1]
    replica.client.config_set("masterauth", "wrong")
    primary.client.client_kill_filter(_type="slave")
    try:
        yield
    finally:
        replica.client.config_set("masterauth", PASSWORD)


def confirmed(backend, value):
    eventually(lambda: write(backend, value) is None, ignoring=UnavailableError)


@pytest.mark.parametrize("value", [b"new", None])
def test_a_frozen_replica_fails_the_change_and_its_retry_but_nothing_else(group, value):
    with impatient(group.url) as backend:
        confirmed(backend, b"old")
        with frozen(group.servers[-1]):
            with pytest.raises(UnavailableError, match=UNCONFIRMED):
                write(backend, value)
            # A connection that has written nothing yet must not pass for confirmed.
            with impatient(group.url) as other, pytest.raises(UnavailableError, match=UNCONFIRMED):
                write(other, value)
            assert backend.commit([Change(KEY, value, {KEY: b"plain"})]) == [True]
            assert backend.get([KEY]) == [b"plain"]
        confirmed(backend, value)


def test_a_replica_that_is_cut_off_still_counts(group):
    with impatient(group.url) as backend:
        if group.url.startswith("redis://"):
            backend.capacity()  # A lone primary forgets its replica, so the client must see it.
        with cut_off(group), pytest.raises(UnavailableError, match=UNCONFIRMED):
            write(backend, b"unconfirmed")
        confirmed(backend, b"unconfirmed")


def test_a_user_without_wait_is_told_the_fix(group):
    for server in group.servers:
        command(server, f"ACL SETUSER shop reset on >{PASSWORD} ~kni:* {OLD_ACL}")
    with closing(connect(group.url.replace("//:", "//shop:"))) as backend:
        with pytest.raises(UnavailableError, match=r"ACL SETUSER name \+wait"):
            write(backend, b"1")
        for server in group.servers:
            command(server, "ACL SETUSER shop +wait")
        write(backend, b"1")


@pytest.mark.parametrize("kind", GROUPS)
def test_without_replicas_a_user_needs_no_wait(group_of, place_for, kind):
    for server in group_of(kind).servers:
        command(server, f"ACL SETUSER old reset on >{PASSWORD} ~kni:* {OLD_ACL}")
    url, namespace = place_for(kind)
    with closing(connect(url.replace("//:", "//old:"), namespace)) as backend:
        write(backend, b"1")
        assert backend.get([KEY]) == [b"1"]
        assert backend.now() > 0


def test_a_backup_is_not_taken_for_a_replica(own_redis, tmp_path):
    own_redis.client.config_set("repl-diskless-sync-delay", 600)  # The backup waits meanwhile.
    backup = ["redis-cli", "-p", str(own_redis.port), "--rdb", tmp_path / "backup.rdb"]
    with running(backup, tmp_path / "backup.log"), closing(connect(own_redis.url)) as backend:
        eventually(lambda: own_redis.client.info()["connected_slaves"])
        write(backend, b"1")
    assert "cmdstat_wait" not in own_redis.client.info("commandstats")


def test_a_replica_that_was_removed_stops_counting(tmp_path, monkeypatch):
    with redis_groups.standalone(tmp_path, replica=True) as group, impatient(group.url) as backend:
        confirmed(backend, b"1")
        kill(group.servers[1])
        with pytest.raises(UnavailableError, match=UNCONFIRMED):
            write(backend, b"2")
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 61)
        write(backend, b"2")


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_a_failover_loses_only_what_was_not_acknowledged(kind, tmp_path):
    with GROUPS[kind](tmp_path, replica=True) as group, impatient(group.url) as backend:
        primary, replica = group.servers[0], group.servers[-1]
        confirmed(backend, b"acknowledged")
        with cut_off(group):
            with pytest.raises(UnavailableError, match=UNCONFIRMED):
                write(backend, b"refused")
            kill(primary)
        if kind == "cluster":
            command(replica, "CLUSTER FAILOVER TAKEOVER")
        else:
            fail_over = "SENTINEL FAILOVER shop"
            eventually(lambda: command(group.sentinels[0], fail_over), ignoring=ResponseError)
        survivor = eventually(lambda: backend.get([KEY]), 60, ignoring=UnavailableError)
        assert survivor == [b"acknowledged"]


def test_a_change_to_a_slot_that_has_moved_is_refused_once(tmp_path):
    with redis_groups.cluster(tmp_path) as group, closing(connect(group.url)) as backend:
        backend.get(["{a}"])
        first, second, third = group.servers
        for server in (second, first, third):
            command(server, f"CLUSTER SETSLOT {key_slot(b'b')} NODE {node_id(second)}")
        change = Change(KEY, None, {KEY: b"1"}, replicated=True)
        with pytest.raises(UnavailableError, match="another shard; retry"):
            backend.commit([change])
        assert backend.commit([change]) == [True]


def test_erasures_and_hides_wait_for_a_replica_and_other_writes_do_not(tmp_path):
    with (
        redis_groups.standalone(tmp_path, replica=True) as group,
        Store(group.url.replace("timeout=30", "timeout=1")) as store,
    ):
        eventually(lambda: store.erase("first"), ignoring=UnavailableError)
        with frozen(group.servers[-1]):
            store.events.add([event("u1", "p1")])
            store.change_items([change("p1", title="Renamed")])
            with pytest.raises(UnavailableError, match=UNCONFIRMED):
                store.erase("u1")
            with pytest.raises(UnavailableError, match=UNCONFIRMED):
                store.change_items([change("p1", hidden=True)])
