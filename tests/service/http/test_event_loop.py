"""Long work stays off the event loop, so that probes are answered whatever the batch."""

import asyncio
import contextlib
import threading

import pytest

from kni.service.http.batcher import Batcher
from kni.service.http.settings import Settings
from kni.service.http.worker import Worker
from kni.service.release.loaded import LoadedRelease
from kni.service.requests import Recommend, Score
from kni.service.scoring.scorer import Scorer
from kni.store.live.event import Event
from support.training import train


def on_loop():
    return threading.current_thread() is threading.main_thread()


@pytest.fixture
def worker_of(new_store, tmp_path):
    def make(bundle):
        url, namespace = new_store("sqlite")
        worker = Worker(Settings(store=url, namespace=namespace, device="cpu"), tmp_path)
        stack.enter_context(worker.store).releases.publish(bundle)
        worker.engine.refresh()
        return worker

    with contextlib.ExitStack() as stack:
        yield make


def ask_together(worker, requests):
    async def ask():
        return await asyncio.gather(*map(worker.ask, requests))

    return asyncio.run(ask())


@pytest.fixture(scope="module")
def two_stage_bundle(shop, tmp_path_factory):
    out = tmp_path_factory.mktemp("bundles") / "two-stage"
    return train(out, shop.clicks, items=shop.items, model="kni-paper", epochs=1)


@pytest.mark.parametrize(
    "requests",
    [
        [Recommend(f"u{number}") for number in range(1, 65)],
        [Recommend(f"u{number}", candidates=[f"p{n}" for n in range(200)]) for number in range(64)],
        [Score([f"u{number}"], [f"p{n}" for n in range(1, 201)]) for number in range(1, 65)],
    ],
    ids=["lists", "candidates", "scores"],
)
def test_a_second_stage_does_not_run_on_the_loop(
    worker_of, two_stage_bundle, requests, monkeypatch
):
    worker, runs, run = worker_of(two_stage_bundle), [], LoadedRelease.run_reranker
    monkeypatch.setattr(
        LoadedRelease, "run_reranker", lambda *given: runs.append(on_loop()) or run(*given)
    )
    assert len(ask_together(worker, requests)) == 64
    assert set(runs) == {False}


def test_long_histories_are_not_scored_on_the_loop(worker_of, shop_bundle, monkeypatch):
    worker, runs, build = worker_of(shop_bundle), [], Scorer.__init__
    worker.engine.record(
        [Event("busy", str(n), 1, None, 1e9, None, None, 1e9) for n in range(9000)]
    )
    monkeypatch.setattr(Scorer, "__init__", lambda *given: runs.append(on_loop()) or build(*given))
    ask_together(worker, [Recommend("busy", history=[f"p{number}"]) for number in range(1, 21)])
    assert set(runs) == {False}


def run_queue(jobs, cost):
    """For each batch of a full queue, return whether it ran on the loop, and in which turn."""
    batches, turn = [], 0

    def answer(requests):
        batches.append((on_loop(), turn))
        return [None] * len(requests)

    async def probe():
        nonlocal turn
        batcher = Batcher(answer, max_queue=jobs, inline=True)
        queued = asyncio.gather(*(batcher.submit([Recommend()], cost) for _ in range(jobs)))
        while not queued.done():
            turn += 1
            await asyncio.sleep(0)

    asyncio.run(probe())
    return batches


def test_the_loop_gets_a_turn_between_batches():
    turns = [turn for _, turn in run_queue(jobs=1024, cost=1)]
    assert len(set(turns)) == len(turns) == 4


def test_many_cheap_requests_that_add_up_leave_the_loop():
    assert [inline for inline, _ in run_queue(jobs=1, cost=2000)] == [True]
    assert [inline for inline, _ in run_queue(jobs=100, cost=2000)] == [False]
