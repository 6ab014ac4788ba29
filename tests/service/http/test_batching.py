"""Requests that arrive together are answered together, from a bounded queue."""

import asyncio
import threading

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.service.http.batcher import Batcher
from kni.service.requests import Recommend, Score
from kni.service.runtime import Session
from support.engines import engine_for


@pytest.fixture(scope="module")
def engine(shop_bundle):
    with engine_for(shop_bundle, "cpu") as engine:
        yield engine


def test_concurrent_requests_cost_the_reads_and_runs_of_one(engine, monkeypatch):
    calls = []
    run = Session.run
    monkeypatch.setattr(Session, "run", lambda *given: calls.append("run") or run(*given))
    monkeypatch.setattr(engine, "time_read", lambda _: calls.append("read"))

    async def ask(questions):
        batcher = Batcher(engine.answer, max_queue=256)
        calls.clear()
        return await asyncio.gather(
            *(batcher.submit([question], question.cost) for question in questions)
        )

    asyncio.run(ask([Recommend("u1")]))
    alone = list(calls)
    questions = [Recommend(f"u{n}") for n in range(1, 63)]
    replies = asyncio.run(ask([*questions, Score(["u1"], ["p1"]), Recommend(filter=["bad"])]))
    assert calls == alone
    assert alone.count("read") == 1
    assert [reply["user"] for [reply] in replies[:62]] == [q.user for q in questions]
    assert isinstance(replies[-1][0], InputError)


def test_a_full_queue_sheds_and_then_recovers(engine):
    busy = threading.Event()

    async def flood():
        batcher = Batcher(lambda asked: busy.wait() and engine.answer(asked), max_queue=3)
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
