"""What is particular to Redis: URLs, passwords, TLS, outages, and slots that move."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import pytest
from redis import ResponseError
from redis.crc import key_slot

from kni.common.errors import InputError, UnavailableError
from kni.store.backends.base import Change, update
from kni.store.backends.connect import connect
from kni.store.backends.redis_url import parse_url
from kni.store.store import Store
from support import redis_groups
from support.processes import eventually, free_port, redis_server
from support.redis_groups import PASSWORD, command, frozen, kill, node_id
from support.redis_proxy import RedisProxy


def failure(url):
    """Everything that a log could show of a read that fails."""
    with closing(connect(url)) as backend, pytest.raises(UnavailableError) as raised:
        backend.get(["key"])
    return "".join(traceback.format_exception(raised.value))


def test_a_url_is_read_whole(certificate):
    url = parse_url(
        "rediss+sentinel://me:p%40ss+@one,[::1]:5/my%20shop/2"
        f"?sentinel_password=a+b%26&ssl_ca_certs={certificate}&timeout=2.5"
    )
    assert (url.kind, url.name, url.db, url.timeout) == ("sentinel", "my shop", 2, 2.5)
    assert url.addresses == [("one", 26379), ("::1", 5)]
    assert url.login == {"username": "me", "password": "p@ss+"}
    assert url.sentinel_login == {"username": None, "password": "a+b&"}
    assert (url.tls["ssl_ca_certs"], url.tls["ssl_check_hostname"]) == (str(certificate), True)
    assert "p@ss" not in repr(url)


@pytest.mark.parametrize(
    "url",
    [
        "redis://:s3cret/x@localhost",
        "redis://:12/s3cret@localhost",
        "redis://:s3cret#x@localhost",
        "redis://localhost:s3cret",
        "redis://:s3cret@",
        "redis://:s3cret@local..host",
        "redis://:s3cret@localhost,localhost",
        "redis://:s3cret@localhost?timeout=0",
        "redis://:s3cret@localhost?ssl_ca_certs=/ca.pem",
        "redis://localhost?s3cret",
        "redis+sentinel://:s3cret@localhost",
        "redis+cluster://:s3cret@localhost/1",
        "redis+ring://:s3cret@localhost",
        "postgres://:s3cret@localhost",
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(url):
    with pytest.raises(InputError, match=r"^store: ") as raised:
        connect(url)
    assert "s3cret" not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize("kind", ["standalone", "sentinel", "cluster"])
def test_a_wrong_password_is_named_and_not_shown(group_of, kind):
    shown = failure(group_of(kind).url.replace(quote(PASSWORD, safe=""), "s3cret-typo"))
    assert "another user or password" in shown
    assert "s3cret" not in shown


@pytest.mark.parametrize("kind", ["standalone", "cluster"])
def test_a_user_needs_only_the_documented_commands(group_of, place_for, shop_bundle, kind):
    allowed = "+get +set +del +mget +mset +unlink +scan +eval +info +select"
    if kind == "cluster":
        allowed += " +cluster|slots +command +asking"
    for server in group_of(kind).servers:
        command(server, f"ACL SETUSER shop on >{PASSWORD} ~kni:shop:* {allowed}")
    url, namespace = place_for(kind)
    with Store(url.replace("//:", "//shop:"), namespace) as store:
        store.releases.publish(shop_bundle)
        release = store.releases.publish(shop_bundle, keep=1)
        store.erase("u1")
        assert [user.known for user in store.read(release, ["u1", "u2"])[1]] == [False, True]


def test_a_wrong_sentinel_password_is_named_and_not_shown(group_of):
    shown = failure(group_of("sentinel").url + "typo")
    assert "sentinel_password" in shown
    assert "s3cret" not in shown


def test_a_server_that_echoes_a_command_does_not_show_the_password(tmp_path):
    with redis_server(tmp_path, "--rename-command", "AUTH", "") as server:
        assert "s3cret" not in failure(server.url.replace("//", "//:s3cret@"))


@pytest.mark.parametrize("kind", ["standalone", "sentinel", "cluster"])
def test_an_unknown_certificate_is_not_trusted(group_of, kind):
    shown = failure(group_of(f"{kind}+tls").url.partition("&ssl_ca_certs")[0])
    assert ("no Sentinel" if kind == "sentinel" else "CERTIFICATE_VERIFY_FAILED") in shown


def test_the_host_name_is_checked_unless_the_url_says_not_to(group_of):
    url = group_of("standalone+tls").url.replace("127.0.0.1", "localhost")
    assert "Hostname mismatch" in failure(url)
    with closing(connect(url + "&ssl_check_hostname=false")) as backend:
        assert backend.get(["key"]) == [None]


def test_a_plain_url_for_a_cluster_names_the_fix(group_of):
    group = group_of("cluster")
    owner = key_slot(b"kni:default:key") * 3 // 16384
    port = group.servers[owner - 1].port
    assert "redis+cluster://" in failure(f"redis://:{quote(PASSWORD, safe='')}@127.0.0.1:{port}")


def test_a_unix_socket(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unix")
    with (
        redis_server(folder, "--unixsocket", str(folder / "s")) as server,
        closing(connect(f"unix://{folder}/s")) as backend,
    ):
        backend.put([("key", b"1")])
        assert server.client.get("kni:default:key") == b"1"


@pytest.mark.parametrize("form", ["redis://{}", "redis+sentinel://{}/shop", "redis+cluster://{}"])
def test_opening_needs_no_server(form):
    assert "check that" in failure(form.format(f":s3cret@127.0.0.1:{free_port()}"))


@pytest.mark.parametrize("kind", ["sentinel", "cluster"])
def test_one_working_host_in_the_url_is_enough(group_of, kind):
    url = group_of(kind).url.replace("@", f"@127.0.0.1:{free_port()},")
    with closing(connect(url)) as backend:
        assert backend.get(["key"]) == [None]


def test_a_connection_that_redis_closed_while_idle_fails_nothing(own_redis):
    with closing(connect(own_redis.url)) as backend:
        backend.put([("key", b"1")])
        assert backend.get(["key"]) == [b"1"]
        assert own_redis.client.client_kill_filter(_type="normal") == 2
        assert backend.get(["key"]) == [b"1"]
        own_redis.client.client_kill_filter(_type="normal")
        assert backend.commit([Change("key", b"1", {"key": b"2"})]) == [True]
        assert backend.get(["key"]) == [b"2"]
    eventually(lambda: own_redis.client.info()["connected_clients"] == 1)


@pytest.mark.parametrize("loss", ["closed", "silent"])
@pytest.mark.parametrize("kind", ["standalone", "sentinel", "cluster"])
def test_a_write_whose_reply_is_lost_is_not_sent_again(place_for, group_of, kind, loss):
    def add_one(value):
        return {"count": b"%d" % (int(value or 0) + 1)}

    _, namespace = place_for(kind)
    with closing(RedisProxy(group_of(kind))) as proxy:
        url = proxy.url.replace("timeout=30", "timeout=1") if loss == "silent" else proxy.url
        with closing(connect(url, namespace)) as backend:
            proxy.lose_reply_to(b"EVAL", close=loss == "closed")
            with pytest.raises(UnavailableError):
                update(backend, "count", add_one)
            assert eventually(lambda: backend.get(["count"]), ignoring=UnavailableError) == [b"1"]
        assert proxy.sent == 1


def test_during_an_outage_only_one_caller_waits(own_redis, tmp_path):
    with closing(connect(own_redis.url)) as backend, ThreadPoolExecutor(2) as threads:
        kill(own_redis)
        with pytest.raises(UnavailableError):
            backend.get(["key"])
        with redis_server(tmp_path, port=own_redis.port) as again:
            with frozen(again):
                calls = [threads.submit(backend.get, ["key"]) for _ in range(2)]
                [refused] = eventually(lambda: [call for call in calls if call.done()])
            assert isinstance(refused.exception(), UnavailableError)
            assert [call.result() for call in calls if call is not refused] == [[None]]


def test_a_job_outwaits_a_pause_that_a_server_does_not(own_redis):
    with (
        closing(connect(own_redis.url)) as job,
        closing(connect(own_redis.url, timeout=1.0)) as server,
        ThreadPoolExecutor(1) as threads,
    ):
        with frozen(own_redis):
            writing = threads.submit(job.put, ((f"{n}", bytes(1 << 19)) for n in range(40)))
            with pytest.raises(UnavailableError, match="Timeout"):
                server.get(["key"])
        assert eventually(lambda: server.get(["key"]), ignoring=UnavailableError) == [None]
        writing.result()
        assert own_redis.client.dbsize() == 40


def test_the_primary_serves_without_its_sentinels(tmp_path):
    with redis_groups.sentinels(tmp_path) as group, closing(connect(group.url)) as backend:
        backend.put([("key", b"1")])
        kill(group.sentinels[0])
        assert not backend.capacity().evicts
        group.servers[0].client.client_kill_filter(_type="normal")
        assert backend.get(["key"]) == [b"1"]


def test_a_planned_failover_is_followed_while_the_old_primary_still_answers(tmp_path):
    with (
        redis_groups.sentinels(tmp_path, replica=True) as group,
        closing(connect(group.url)) as backend,
    ):
        backend.put([("before", b"1")])
        assert backend.get(["before"]) == [b"1"]
        watcher, promoted = group.sentinels[0], group.servers[1]
        eventually(lambda: promoted.client.info("keyspace"))  # Replication is asynchronous.
        eventually(lambda: command(watcher, "SENTINEL FAILOVER shop"), ignoring=ResponseError)
        eventually(lambda: watcher.client.sentinel_masters()["shop"]["port"] == promoted.port, 90)
        backend.capacity()
        backend.put([("after", b"1")])
        assert promoted.client.info("keyspace")["db1"]["keys"] == 2
        assert backend.get(["after"]) == [b"1"]


def test_a_cluster_is_followed_through_a_failover_and_a_moving_slot(tmp_path):
    with (
        redis_groups.cluster(tmp_path, replica=True) as group,
        closing(connect(group.url)) as backend,
    ):
        first, second, third, replica = group.servers
        backend.put([("{b}", b"0"), ("{c}moved", b"1"), ("{c}stays", b"2")])
        eventually(replica.client.dbsize)
        kill(first)
        command(replica, "CLUSTER FAILOVER TAKEOVER")
        assert eventually(lambda: backend.get(["{b}"]), ignoring=UnavailableError) == [b"0"]

        def migrate(key):
            full = f"kni:default:{key}"
            second.client.migrate("127.0.0.1", third.port, full, 0, 30_000, auth=PASSWORD)

        slot, keys = key_slot(b"c"), ["{c}moved", "{c}stays", "{c}absent"]
        command(third, f"CLUSTER SETSLOT {slot} IMPORTING {node_id(second)}")
        command(second, f"CLUSTER SETSLOT {slot} MIGRATING {node_id(third)}")
        migrate("{c}moved")
        assert backend.get(keys) == [b"1", b"2", None]

        migrate("{c}stays")
        for server in (third, second, replica):
            command(server, f"CLUSTER SETSLOT {slot} NODE {node_id(third)}")
        assert backend.commit([Change("{c}moved", b"1", {"{c}moved": b"3"})]) == [True]
        assert backend.get(keys) == [b"3", b"2", None]


def test_a_read_reaches_every_shard_before_it_waits_for_any(group_of):
    group = group_of("cluster")

    def reads():
        stats = (server.client.info("commandstats") for server in group.servers[1:])
        return [own.get("cmdstat_mget", {}).get("calls", 0) for own in stats]

    keys = ["{b}1", "{b}2", "{c}1", "{c}2", "{a}1", "{a}2"]  # A tag on each shard, in order.
    with closing(connect(group.url)) as backend, ThreadPoolExecutor(1) as threads:
        backend.get(keys)
        before = reads()
        with frozen(group.servers[0]):
            reading = threads.submit(backend.get, keys)
            eventually(lambda: reads() == [count + 1 for count in before])
        assert reading.result() == [None] * 6
