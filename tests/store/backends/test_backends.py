"""The contract that every backend keeps."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from kni.store.backends.base import Capacity, Change, update
from kni.store.backends.connect import connect
from support.processes import eventually

KINDS = [kind + tls for kind in ("standalone", "sentinel", "cluster") for tls in ("", "+tls")]


@pytest.fixture(params=["sqlite", *KINDS])
def place(request, place_for):
    return place_for(request.param)


def listed(backend, prefix):
    return {key for page in backend.keys(prefix) for key in page}


def test_values_come_back_in_the_order_asked(backend):
    entries = {"a": b"\x00\xff\r\n", "empty": b"", "ü {b} *": b"2", "large": bytes(3 << 20)}
    backend.put(entries.items())
    asked = ["large", "absent", "a", "ü {b} *", "a", "empty"]
    assert backend.get(asked) == [entries.get(key) for key in asked]


def test_thousands_of_keys_are_written_listed_and_deleted(backend):
    entries = {f"many:{number}": b"%d" % number for number in range(2500)}
    backend.put(iter(entries.items()))
    assert backend.get(list(entries)) == list(entries.values())
    assert listed(backend, "many:") == entries.keys()
    backend.delete([*list(entries)[1:], "absent"])
    assert listed(backend, "") == {"many:0"}


def test_nothing_to_do_is_no_error(backend):
    backend.put([])
    backend.delete([])
    assert (backend.get([]), backend.commit([]), listed(backend, "")) == ([], [], set())


def test_a_prefix_is_not_a_pattern(backend):
    backend.put((key, b"") for key in ("a*", "ab", "[a]", "a", "\\?", "%"))
    for key in ("a*", "[a]", "\\?", "%"):
        assert listed(backend, key) == {key}


@pytest.mark.parametrize("flags", [{}, {"even_if_full": True}, {"replicated": True}])
def test_a_change_is_whole_and_needs_its_guard(backend, flags):
    backend.put([("{a}", b"1"), ("{a}old", b"x"), ("{b}", b"1"), ("{c}", b""), ("{d}", b"")])
    changes = [
        ("{a}", b"1", {"{a}": b"2", "{a}new": b"", "{a}old": None}),
        ("{b}", b"0", {"{b}": b"2", "{b}new": b"x"}),
        ("{c}", None, {"{c}": b"2"}),
        ("{d}", b"", {"{d}": None}),
        ("{e}", b"", {"{e}": b"2"}),
        ("{f}", None, {"{f}": b"2"}),
        ("{f}", b"2", {}),
        ("{g}", None, {}),
    ]
    applied = backend.commit([Change(*change, **flags) for change in changes])
    assert applied == [True, False, False, True, False, True, True, True]
    left = {"{a}": b"2", "{a}new": b"", "{b}": b"1", "{c}": b"", "{f}": b"2"}
    assert listed(backend, "") == left.keys()
    assert backend.get(list(left)) == list(left.values())


def test_concurrent_updates_are_all_kept(backend):
    def add_one(_):
        update(backend, "count", lambda value: {"count": b"%d" % (int(value or 0) + 1)})

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add_one, range(60)))
    assert backend.get(["count"]) == [b"60"]


def test_the_time_is_in_unix_seconds(backend):
    before = time.time()
    now = backend.now()
    assert before - 0.01 <= now <= time.time() + 0.01


def test_namespaces_do_not_meet(backend, place):
    url, namespace = place
    backend.put([("key", b"ours")])
    with closing(connect(url, namespace + ".other")) as other:
        assert (other.get(["key"]), listed(other, "")) == ([None], set())
        other.delete(["key"])
    assert backend.get(["key"]) == [b"ours"]


@pytest.mark.parametrize("place", ["standalone", "sentinel", "cluster"], indirect=True)
def test_redis_without_a_limit_reports_none(backend):
    assert backend.capacity() == Capacity(None, evicts=False)


@pytest.mark.parametrize("kind", ["standalone", "cluster"])
def test_the_fullest_shard_sets_the_free_memory(kind, place_for, group_of):
    servers, limit, stored = group_of(kind).servers, 200_000_000, 20_000_000
    with closing(connect(*place_for(kind))) as backend, ExitStack() as undo:
        for server in servers:
            server.client.config_set("maxmemory", limit)
            undo.callback(server.client.config_set, "maxmemory", 0)
        backend.put((f"{{one-shard}}{number}", bytes(stored // 200)) for number in range(200))
        used = max(server.client.info()["used_memory"] for server in servers)
        assert used > stored
        free = backend.capacity().free_bytes
        assert free == pytest.approx((limit - used) * len(servers), rel=0.01)


def test_sqlite_reports_the_free_space_of_its_disk(tmp_path):
    with closing(connect(f"sqlite:///{tmp_path}/store.db")) as backend:
        # Other tests write to this disk too, so look for a moment at which nothing changed.
        eventually(lambda: backend.capacity() == Capacity(shutil.disk_usage(tmp_path).free))
