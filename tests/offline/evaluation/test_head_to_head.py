"""A new model against the live release, on rows that neither was trained on."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from kni.common.errors import InputError
from kni.offline.evaluation.evaluate import evaluate
from kni.offline.evaluation.head_to_head import head_to_head
from kni.offline.evaluation.held_back import hold_back
from kni.offline.evaluation.rows import events_of
from kni.offline.job import Inputs, run_training
from kni.offline.progress import Progress
from kni.offline.read import ReadOptions, read_interactions
from kni.offline.training.train import TrainConfig
from kni.service.requests import Recommend
from kni.service.store_engine import engine_on
from kni.store.bundle.folder import HELD_BACK, check_destination
from kni.store.store import Store
from support.clicks import LOG_ENDS
from support.impressions import impressions
from support.processes import environment, kni, refusal
from support.stored import event, stored_releases, with_manifest
from support.training import read_csv, train, write_csv

HOURS = 7 * 24

# `kni`, where only the libraries of the serving image are installed.
WITHOUT_TRAINING = """
import sys
sys.modules.update(dict.fromkeys(["torch", "scipy", "sklearn", "duckdb", "matplotlib"]))
from kni.cli.main import main
main()
"""


def rows_of(path):
    return read_interactions([str(path)], ReadOptions())


@pytest.fixture(scope="module")
def tonight(shop, tmp_path_factory):
    inputs = Inputs([str(shop.clicks)], items=str(shop.items), hold_back_hours=HOURS)
    config = TrainConfig.of("kni", {"dim": 32, "order": False})
    return run_training(inputs, config, tmp_path_factory.mktemp("tonight") / "bundle", "cpu")


@pytest.fixture(scope="module")
def poor(shop, tonight, tmp_path_factory):
    """It was trained on the same period as `tonight`, with the items shuffled among the rows."""
    folder, until = tmp_path_factory.mktemp("poor"), tonight.manifest.cutoff
    rows = [row for row in read_csv(shop.clicks) if int(row["timestamp"]) <= until]
    items = np.random.default_rng(0).permutation([row["item"] for row in rows])
    shuffled = [(r["user"], item, r["timestamp"]) for r, item in zip(rows, items, strict=True)]
    log = write_csv(folder / "log.csv", "user,item,timestamp", shuffled)
    return train(folder / "bundle", log, dim=8, epochs=1, order=False)


@pytest.fixture
def env(new_store):
    return dict(zip(("KNI_STORE", "KNI_NAMESPACE"), new_store("redis"), strict=True))


@pytest.fixture
def store(env):
    with Store(*env.values()) as opened:
        yield opened


def judged(store, bundle, live):
    return head_to_head(store, bundle, store.releases.publish(bundle, force=True), live)


def test_held_back_rows_are_in_the_bundle_and_not_in_the_model(shop, tonight):
    rows = [(r["user"], r["item"], int(r["timestamp"])) for r in read_csv(shop.clicks)]
    start = max(time for *_, time in rows) - 3600 * HOURS
    lines = map(json.loads, (tonight.path / HELD_BACK).read_text().splitlines())
    held = {(line["user"], line["item"], line["timestamp"]) for line in lines}
    assert held == {row for row in rows if row[2] > start}
    assert tonight.manifest.cutoff <= start
    assert tonight.manifest.counts["likes"] == len(rows) - len(held)
    check_destination(tonight.path)


def test_at_most_a_tenth_is_held_back_and_no_row_without_a_time(shop):
    log = rows_of(shop.clicks)
    kept, held = hold_back(log, 1e9, LOG_ENDS)
    assert len(held.time) == pytest.approx(len(log.time) / 10, abs=1)
    assert kept.time.max() < held.time.min()
    kept, held = hold_back(replace(log, time=log.time * np.nan), 12, LOG_ENDS)
    assert (len(kept.time), len(held.time)) == (len(log.time), 0)


def test_publishing_shows_a_better_model_without_the_training_libraries(store, env, tonight, poor):
    live = store.releases.publish(poor)
    command = [sys.executable, "-c", WITHOUT_TRAINING, "publish", tonight.path]
    done = subprocess.run(command, env=environment(**env), capture_output=True, text=True)
    assert "The new model is better than the live release." in done.stderr
    result = store.releases[store.releases.pointer().live].head_to_head()
    assert f"is {result.candidate:.4f} for the new model and {result.live:.4f}" in done.stderr
    heading, new, old = kni("releases", "list", **env).stdout.splitlines()
    assert new.endswith(f"better (vs {live.id})")
    assert "validation" not in heading
    assert old.split() == [live.id, "kni"]


def test_the_store_s_events_give_the_figures_of_evaluate_and_leak_nothing(
    store, shop, tonight, tmp_path
):
    plain = with_manifest(tonight, tmp_path / "plain")
    (plain.path / HELD_BACK).unlink()
    live, log = store.releases.publish(plain), rows_of(shop.clicks)
    later = log.where(log.time > plain.manifest.cutoff)
    with engine_on(store, "cpu") as engine:
        # `evaluate` leaves out users with no history.
        replies = engine.ask([Recommend(user) for user in log.user.values])
        later = later.where(
            np.array([r["source"] == "personal" for r in replies])[later.user.codes]
        )
        expected = evaluate(engine, later, [10], Progress(quiet=True))["model"]["ndcg@10"]
        engine.record(events_of(later, np.arange(len(later.time)), store.now()))
        engine.flush_usage()
    result = judged(store, plain, live)
    assert result.candidate == result.live == pytest.approx(expected)
    assert (result.users, result.verdict) == (len(set(later.user.codes)), "no_clear_difference")


def test_the_live_release_is_given_the_events_since_its_training(store, shop, tonight, tmp_path):
    """It must not lose only because the new model knows newer histories."""
    log, until = rows_of(shop.clicks), tonight.manifest.cutoff
    serving = tonight.manifest.serving.model_copy(update={"trained_until": until - 86_400})
    live = store.releases.publish(with_manifest(tonight, tmp_path / "older", serving=serving))
    before = judged(store, tonight, live)
    # Items that a user has had are not recommended, so these events take away every hit.
    earlier = log.where(log.time > until)
    earlier = replace(earlier, time=np.full(len(earlier.time), until - 60))
    store.events.add(events_of(earlier, np.arange(len(earlier.time)), store.now()))
    assert before.live > 0.05
    assert judged(store, tonight, live).live == 0


def test_a_worse_model_is_refused_on_request(store, env, tonight, poor, tmp_path):
    live = store.releases.publish(tonight).id
    passing = {name: getattr(tonight.manifest, name) for name in ("metrics", "data_ends")}
    worse = with_manifest(poor, tmp_path / "worse", **passing)
    (worse.path / HELD_BACK).write_bytes((tonight.path / HELD_BACK).read_bytes())
    assert "is worse than the live" in refusal("publish", worse.path, "--unless-worse", **env)
    assert (store.releases.pointer().live, stored_releases(store)) == (live, {live})
    assert "is worse than the live" in kni("publish", worse.path, **env).stderr


def test_rows_that_either_was_trained_on_are_never_used(store, env, tonight, shop_bundle):
    live = store.releases.publish(shop_bundle)
    store.events.add([event(f"u{n}", "p1", timestamp=LOG_ENDS - 86_400) for n in range(50)])
    store.events.add([event(f"u{n}", "p2") for n in range(7)])
    said = kni("publish", tonight.path, "--force", **env).stderr
    assert "was not compared" in said
    assert "only 7 of the 30 users needed had a later like; `kni train --hold-back HOURS`" in said
    assert store.releases.pointer().live != live.id


def test_a_damaged_live_release_can_be_replaced(store, env, tonight):
    live = store.releases.publish(tonight)
    store._backend.put([(live.prefix + "chunks", b"{}")])
    assert "was not compared" in kni("publish", tonight.path, "--force", **env).stderr
    assert store.releases.pointer().live != live.id


def test_a_damaged_file_of_rows_is_named(store, tonight, tmp_path):
    damaged = with_manifest(tonight, tmp_path / "damaged")
    (damaged.path / HELD_BACK).write_text('{"user": "u1"')
    with pytest.raises(InputError, match=r"held-back\.jsonl is damaged"):
        judged(store, damaged, store.releases.publish(tonight))


def test_a_click_model_is_judged_by_each_user_s_auc(store, ranker_bundle):
    live = store.releases.publish(ranker_bundle)
    later = [row for row in impressions(4600) if row.timestamp > ranker_bundle.manifest.cutoff]
    with engine_on(store, "cpu") as engine:
        engine.record([event(r.user, r.item, label=r.label, timestamp=r.timestamp) for r in later])
        engine.flush_usage()
    result = judged(store, ranker_bundle, live)
    assert (result.metric, result.verdict) == ("user_auc", "no_clear_difference")
    assert 0.55 < result.live < 0.95
