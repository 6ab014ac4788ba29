"""Live popularity counts each user once, agrees across replicas, and survives wrong clocks."""

import time
from contextlib import ExitStack

import numpy as np
import pytest

from kni.service.requests import History, Recommend, Score
from kni.service.store_engine import engine_on
from kni.store.bundle.folder import Bundle, _checksum
from kni.store.store import Store
from support.client import items_of
from support.stored import DAY, change, event, with_manifest
from support.training import read_csv, train, write_csv

ITEMS = [f"p{number}" for number in range(1, 241)]


@pytest.fixture
def serve(new_store):
    with ExitStack() as stack:

        def start(bundle):
            store = stack.enter_context(Store(*new_store("redis")))
            store.releases.publish(bundle)
            return stack.enter_context(engine_on(store, "cpu"))

        yield start


@pytest.fixture
def engine(serve, shop_bundle):
    return serve(shop_bundle)


def send(engine, events):
    engine.record(list(events))
    engine.flush_usage()
    engine.refresh()


def popularity(engine, items=ITEMS):
    return engine.ask([Score(["stranger"], items)])[0]["scores"]


def fans(item, count, **fields):
    return [event(f"fan{number}", item, **fields) for number in range(count)]


def stars(user, item, rating):
    return event(user, item, label=None, rating=rating)


def buyers(shop, item):
    return [row["user"] for row in read_csv(shop.clicks) if row["item"] == item]


def test_repeat_clicks_count_once_for_trained_and_live_users(engine, shop):
    send(engine, fans("p1", 20))
    before = popularity(engine)
    send(engine, [*fans("p1", 20), *(event(user, "p1") for user in buyers(shop, "p1"))])
    assert popularity(engine).tolist() == before.tolist()


@pytest.mark.parametrize("together", [False, True])
def test_five_stars_and_then_one_star_is_no_like(engine, together):
    before = popularity(engine)
    high, low = ([stars(f"fan{n}", "p1", rating) for n in range(50)] for rating in (5, 1))
    for batch in [high + low] if together else [high, low]:
        send(engine, batch)
    assert popularity(engine) == pytest.approx(before, abs=1e-6)
    send(engine, [stars(f"fan{n}", "p1", 5) for n in range(50)])
    assert popularity(engine)[0] > before[0] + 0.01


def test_low_ratings_withdraw_the_likes_of_the_training_log(engine, shop):
    send(engine, [stars(user, "p1", 1) for user in buyers(shop, "p1")])
    liked_by_nobody, unknown = popularity(engine, ["p1", "unknown"])
    assert liked_by_nobody == pytest.approx(unknown, abs=0.005)


def test_a_fresh_replica_agrees_after_many_flushes_and_on_clicks_before_the_item(engine):
    send(engine, fans("launch", 300))
    for number in range(1200):
        engine.record([event(f"visitor{number}", ITEMS[number % 7])])
        engine.store.counts.append(engine.usage._count_changes)
        engine.usage._count_changes.clear()
    engine.store.change_items([change("launch", title="Launch")])
    requests = [Recommend(k=300), Recommend("u1", 300)]
    for _ in ("before compaction", "after it"):
        engine.refresh()
        with engine_on(engine.store, "cpu") as fresh:
            assert fresh.ask(requests) == engine.ask(requests)
        assert "launch" in items_of(engine.ask([Recommend()])[0])
        engine.store.maintain()
    assert len(engine._counts.rows) < 300


@pytest.mark.parametrize("ahead", [8 * 3600, 45 * 365 * DAY], ids=["UTC+8", "2072"])
def test_a_log_that_ends_in_the_future_does_not_switch_trending_off(
    serve, shop_bundle, tmp_path, ahead
):
    serving = shop_bundle.manifest.serving.model_copy(update={"trained_until": time.time() + ahead})
    engine = serve(with_manifest(shop_bundle, tmp_path / "bundle", serving=serving))
    send(engine, fans("p1", 500))
    assert items_of(engine.ask([Recommend(k=1)])[0]) == ["p1"]


def test_a_fast_clock_neither_switches_trending_off_nor_outranks_a_later_rating(engine):
    send(engine, [event("early", "p2", age=-3650 * DAY), event("early", "p3")])
    send(engine, [stars("early", "p2", 1), *fans("p1", 500)])
    assert items_of(engine.ask([Recommend(k=1)])[0]) == ["p1"]
    [history] = engine.ask([History("early", 10)])
    assert [(e["item"], e["liked"]) for e in history["items"]] == [("p2", False), ("p3", True)]


def test_a_trained_click_from_the_future_does_not_outrank_a_later_rating(
    serve, shop_bundle, tmp_path
):
    bundle = with_manifest(shop_bundle, tmp_path / "bundle")
    entries = np.load(bundle.path / "users/entries.npy")
    entries["time"] = 3_220_000_000
    np.save(bundle.path / "users/entries.npy", entries)
    engine = serve(bundle)
    item = engine.ask([History("u1", 1)])[0]["items"][0]["item"]
    send(engine, [stars("u1", item, 1)])
    [latest] = engine.ask([History("u1", 1)])[0]["items"]
    assert (latest["item"], latest["liked"]) == (item, False)


def test_a_handful_of_events_never_outweighs_an_old_log(serve, tmp_path):
    rng, end = np.random.default_rng(0), time.time() - 5 * 365 * DAY
    chances = 1 / (np.arange(4000) + 50)
    items = rng.choice(4000, 150_000, p=chances / chances.sum())
    rows = zip(
        rng.integers(3000, size=len(items)),
        items,
        end - rng.integers(365 * DAY, size=len(items)),
        strict=True,
    )
    log = write_csv(tmp_path / "log.csv", "user,item,timestamp", rows)
    engine = serve(train(tmp_path / "bundle", log, dim=8, epochs=1))
    requests = [Recommend(k=100), *(Recommend(str(user), 100) for user in range(50))]
    [junk] = items_of(engine.ask([Recommend(k=1, offset=3900)])[0])
    send(engine, fans(junk, 10))
    assert not any(junk in items_of(reply) for reply in engine.ask(requests))
    send(engine, fans(junk, 3000))
    assert all(junk in items_of(reply) for reply in engine.ask(requests))


def test_nor_a_log_whose_trends_are_so_quick_that_few_of_its_likes_still_count(
    serve, shop_bundle, tmp_path
):
    bundle = with_manifest(shop_bundle, tmp_path / "bundle")
    clicks = np.load(bundle.path / "items/clicks.npy")
    np.save(bundle.path / "items/clicks.npy", clicks * (5 / np.sort(clicks)[-3]))
    checksums = bundle.manifest.checksums | {
        "items/clicks.npy": _checksum(bundle.path / "items/clicks.npy")
    }
    engine = serve(Bundle(bundle.path, bundle.manifest.model_copy(update={"checksums": checksums})))
    junk = items_of(engine.ask([Recommend(k=240)])[0])[-1]
    send(engine, fans(junk, 5))
    assert junk not in items_of(engine.ask([Recommend(k=20)])[0])
    send(engine, fans(junk, 25))
    assert items_of(engine.ask([Recommend(k=1)])[0]) == [junk]
