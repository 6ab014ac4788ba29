"""The contract that every back end keeps."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kni.store.backends.base import Change, update
from kni.store.backends.connect import connect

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


@pytest.mark.parametrize("even_if_full", [False, True])
def test_a_change_is_whole_and_needs_its_guard(backend, even_if_full):
    backend.put([("{a}", b"1"), ("{a}old", b"x"), ("{b}", b"1"), ("{c}", b""), ("{d}", b"")])
    changes = [
        ("{a}", b"1", {"{a}": b"2", "{a}new": b"", "{a}old": None}),
        ("{b}", b"0", {"{b}": b"2", "{b}new": b"x"}),
        ("{c}", None, {"{c}": b"2"}),
        ("{d}", b"", {"{d}": None}),
        ("{e}", b"", {"{e}": b"2"}),
        ("{f}", None, {"{f}": b"2"}),
    ]
    applied = backend.commit([Change(*change, even_if_full) for change in changes])
    assert applied == [True, False, False, True, False, True]
    left = {"{a}": b"2", "{a}new": b"", "{b}": b"1", "{c}": b"", "{f}": b"2"}
    assert listed(backend, "") == left.keys()
    assert backend.get(list(left)) == list(left.values())


def test_concurrent_updates_are_all_kept(backend):
    def add_one(_):
        update(backend, "count", lambda value: {"count": b"%d" % (int(value or 0) + 1)})

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(add_one, range(60)))
    assert backend.get(["count"]) == [b"60"]


def test_namespaces_do_not_meet(backend, place):
    url, namespace = place
    backend.put([("key", b"ours")])
    with closing(connect(url, namespace + ".other")) as other:
        assert (other.get(["key"]), listed(other, "")) == ([None], set())
        other.delete(["key"])
    assert backend.get(["key"]) == [b"ours"]


def test_a_store_without_a_limit_has_room(backend):
    room = backend.room()
    assert not room.evicts
    assert room.free_bytes is None or room.free_bytes > 0
