"""Releases change under load, and no client can tell but by the results."""

import re
from pathlib import Path

import pyarrow.parquet
import pytest

from kni.offline.batch import recommend_all
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.progress import Progress
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from support.load import Load
from support.processes import eventually, kni
from support.stored import stored_releases


def lists_of(bundle):
    with scratch_engine(bundle, "cpu") as engine:
        replies = engine.ask([Recommend(f"u{number}") for number in range(1, 41)])
    return {reply["user"]: scores_in(reply) for reply in replies}


def scores_in(reply):
    return [entry["score"] for entry in reply["items"]]


def test_a_batch_job_gives_each_user_the_release_that_serves_them(store, other_bundle, tmp_path):
    store.releases.publish(other_bundle, canary_percent=50, force=True)
    with engine_on(store, "cpu") as engine:
        users = recommend_all(
            engine, Recommend(k=3), tmp_path / "all.parquet", Progress(quiet=True)
        )
        rows = pyarrow.parquet.read_table(tmp_path / "all.parquet").to_pylist()
        replies = engine.ask([Recommend(row["user"], 3) for row in rows[::3]])
    assert len({reply["user"] for reply in replies}) == len(replies) == users
    assert len({reply["release"] for reply in replies}) == 2
    assert rows == [
        {"user": reply["user"], "rank": rank, **entry, "source": reply["source"]}
        for reply in replies
        for rank, entry in enumerate(reply["items"], 1)
    ]


def test_publish_canary_and_rollback_fail_no_request_and_mix_no_releases(
    redis, store, start_replica, shop_bundle, other_bundle
):
    first = store.releases.pointer().live
    expected = {first: lists_of(shop_bundle)}
    other_lists = lists_of(other_bundle)

    def run(*command):
        kni(*command, KNI_STORE=redis.url)
        pointer = store.releases.pointer()
        return pointer.canary or pointer.live

    def until_all_from(release):
        load.until(lambda outcome: outcome.body.get("release", release) == release)

    with Load(start_replica(KNI_WORKERS="2")) as load:
        load.until()
        second = run("publish", other_bundle.path, "--force")
        until_all_from(second)
        canary = run("publish", shop_bundle.path, "--force", "--canary", "50")
        eventually(lambda: any(o.body.get("release") == canary for o in load.outcomes), 120)
        assert run("releases", "rollback") == second
        until_all_from(second)
        assert run("releases", "rollback") == first
        until_all_from(first)

    assert load.failures == []
    expected |= {second: other_lists, canary: expected[first]}
    assert expected[first]["u1"] != pytest.approx(expected[second]["u1"], rel=1e-3)
    for reply in (outcome.body for outcome in load.outcomes if not outcome.event_id):
        wanted = expected[reply["release"]][reply["user"]]
        assert scores_in(reply) == pytest.approx(wanted, rel=1e-4)


def test_fifty_swaps_leave_nothing_behind(store, start_replica, shop_bundle):
    replica = start_replica()
    process = Path(f"/proc/{replica.process.pid}")

    def swap():
        release = store.releases.publish(shop_bundle, force=True).id
        eventually(lambda: replica.json("GET", "/readyz")["release"] == release, 120)
        return release

    def mapped_releases():
        return set(re.findall(r"/releases/([^/]+)/", (process / "maps").read_text()))

    with Load(replica, clients=1) as load:
        names = [swap() for _ in range(50)]
    assert load.failures == []
    # A release's tables are mapped files, which stay mapped while anything refers to it.
    eventually(lambda: mapped_releases() == {names[-1]})
    eventually(lambda: (store.releases.prune(3), stored_releases(store))[1] == set(names[-3:]))
    pointer = store.releases.pointer()
    assert (pointer.were_live, pointer.drafts, pointer.doomed) == (names[-3:-1], {}, [])
