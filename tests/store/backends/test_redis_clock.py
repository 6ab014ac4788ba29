"""`now` gives Redis's time, whatever this machine's clock says."""

import time
from contextlib import closing

import pytest

from kni.common.errors import UnavailableError
from kni.store.backends.connect import connect
from kni.store.backends.redis_clock import Clock
from support.redis_groups import kill
from support.redis_proxy import RedisProxy

YEAR = 365 * 86400


def shift(monkeypatch, name, seconds):
    clock = getattr(time, name)
    monkeypatch.setattr(time, name, lambda: clock() + seconds)


def is_true_time(backend):
    before = time.time_ns() / 1e9
    return before - 5 < backend.now() < time.time_ns() / 1e9 + 5


@pytest.mark.parametrize("error", [YEAR, -YEAR])
@pytest.mark.parametrize("kind", ["standalone", "sentinel", "cluster"])
def test_a_wrong_local_clock_does_not_count(place_for, monkeypatch, kind, error):
    with closing(connect(*place_for(kind))) as backend:
        shift(monkeypatch, "time", error)
        assert is_true_time(backend)
        shift(monkeypatch, "time", error)
        assert is_true_time(backend)


def test_redis_is_asked_once_a_minute_and_may_be_down_after_the_first(own_redis, monkeypatch):
    with closing(connect(own_redis.url)) as backend:
        times = [backend.now() for _ in range(1000)]
        assert times == sorted(times)
        assert own_redis.client.info("commandstats")["cmdstat_info"]["calls"] == 1
        shift(monkeypatch, "monotonic", 61)
        assert is_true_time(backend)

        kill(own_redis)
        before = backend.now()
        shift(monkeypatch, "monotonic", 61)
        assert backend.now() >= before + 61
    with closing(connect(own_redis.url)) as backend, pytest.raises(UnavailableError):
        backend.now()


def test_the_local_clock_serves_where_redis_does_not_tell(group_of, monkeypatch):
    with closing(RedisProxy(group_of("standalone"))) as proxy:
        proxy.reword = lambda reply: reply.replace(b"server_time_usec", b"some_other_field")
        with closing(connect(proxy.url)) as backend:
            monkeypatch.setattr(time, "time", lambda: 1234.5)
            assert backend.now() == 1234.5


def test_neither_a_slow_reply_nor_one_wrong_shard_moves_the_clock(monkeypatch):
    def infos(*seconds):
        return [{"server_time_usec": second * 10**6} for second in seconds]

    clock = Clock()
    monkeypatch.setattr(time, "monotonic", lambda: 10)
    clock.observe(infos(1010), asked=10)
    monkeypatch.setattr(time, "monotonic", lambda: 30)
    clock.observe(infos(1021), asked=20)
    assert clock.now() == 1030
    clock.observe(infos(1030, 1030 + YEAR, 1030), asked=30)
    assert clock.now() == 1030
