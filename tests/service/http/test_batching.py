"""Requests that arrive together are answered together, from a bounded queue."""

import asyncio
import select
import socket
import socketserver
import threading

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.offline.evaluation.replay import scratch_engine
from kni.service.http.batcher import Batcher
from kni.service.requests import Recommend, Score
from kni.service.runtime import Session
from kni.service.store_engine import engine_on
from kni.store.store import Store


@pytest.fixture(scope="module")
def engine(shop_bundle):
    with scratch_engine(shop_bundle, "cpu") as engine:
        yield engine


class CountingProxy(socketserver.ThreadingTCPServer):
    """Forwards to Redis, and counts each time that Redis starts to reply to its client."""

    daemon_threads = True

    def __init__(self, redis_port):
        super().__init__(("127.0.0.1", 0), None)
        self.redis_port = redis_port
        self.round_trips = 0

    def finish_request(self, client, _address):
        with socket.create_connection(("127.0.0.1", self.redis_port)) as redis:
            previous = None
            while True:
                source = select.select([client, redis], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                self.round_trips += (previous, source) == (client, redis)
                previous = source
                (redis if source is client else client).sendall(data)


@pytest.fixture
def proxy(shared_redis):
    with CountingProxy(shared_redis.port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        yield proxy
        proxy.shutdown()


def test_concurrent_requests_share_one_round_trip_and_the_runs_of_one(
    shop_bundle, new_store, proxy, monkeypatch
):
    runs = []
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda *given: runs.append(1) or run(*given))

    async def ask(requests):
        """Return the replies, and the round trips and model runs that they took."""
        batcher = Batcher(engine.answer, max_queue=256)
        proxy.round_trips = 0
        runs.clear()
        replies = await asyncio.gather(*(batcher.submit([one], one.cost) for one in requests))
        return replies, proxy.round_trips, len(runs)

    _, namespace = new_store("redis")
    users = [f"u{n}" for n in range(1, 31)]
    requests = [*map(Recommend, users), Score(["u1"], ["p1"]), Recommend(filter=["bad"])]
    with Store(f"redis://127.0.0.1:{proxy.server_address[1]}/0", namespace) as store:
        store.releases.publish(shop_bundle)
        with engine_on(store, "cpu") as engine:
            _, trips_alone, runs_alone = asyncio.run(ask([Recommend("u1")]))
            replies, trips_together, runs_together = asyncio.run(ask(requests))
    assert (trips_alone, trips_together) == (1, 1)
    assert runs_together == runs_alone > 0
    assert [reply["user"] for [reply] in replies[: len(users)]] == users
    assert isinstance(replies[-1][0], InputError)


def test_a_full_queue_sheds_and_then_recovers(engine):
    busy = threading.Event()

    async def flood():
        batcher = Batcher(lambda requests: busy.wait() and engine.answer(requests), max_queue=3)
        queued = [batcher.submit([Recommend("u1")], 1) for _ in range(3)]
        with pytest.raises(UnavailableError, match="overloaded"):
            batcher.submit([Recommend("u1")], 1)
        busy.set()
        return [*await asyncio.gather(*queued), await batcher.submit([Recommend("u1")], 1)]

    assert [len(reply["items"]) for [reply] in asyncio.run(flood())] == [10] * 4


def test_256_connections_are_all_served(still):
    async def one(number):
        reader, writer = await asyncio.open_connection("127.0.0.1", still.http.base_url.port)
        k = 1000 if number % 2 else 10
        writer.write(f"GET /recommend/u{number}?k={k} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        status = await reader.readline()
        writer.close()
        return status

    async def all_at_once():
        return await asyncio.gather(*map(one, range(256)))

    assert set(asyncio.run(all_at_once())) == {b"HTTP/1.1 200 OK\r\n"}
