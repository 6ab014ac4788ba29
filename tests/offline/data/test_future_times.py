"""Rows dated in the future distort neither training nor the bundle."""

import json
import time
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kni import Recommender
from kni.offline import job
from kni.offline.data.future_times import corrected_times
from kni.offline.read.parsed import Column, Interactions
from kni.offline.training import checkpoint
from kni.offline.training.train import TrainConfig, train_on_split
from support.training import read_csv, train, write_csv

HOUR, DAY, YEAR_2072 = 3600, 86_400, 3_218_832_000
QUICK = {"dim": 8, "epochs": 2}


def shop_log(shop, folder, end, extra=()):
    """The shop's log with its last row at `end`, and some more rows."""
    clicks = read_csv(shop.clicks)
    shift = int(end) - int(clicks[-1]["timestamp"])
    rows = [(row["user"], row["item"], int(row["timestamp"]) + shift) for row in clicks]
    return write_csv(folder / "log.csv", "user,item,timestamp", [*rows, *extra])


def one_star_export(folder, user, item, at):
    event = {"user": user, "item": item, "rating": 1, "timestamp": at, "received": at}
    lines = [{"type": "kni-export", "version": 1}, {"type": "event", **event}]
    (folder / "export.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return folder / "export.jsonl"


def clicks_of(bundle):
    return np.load(bundle.path / "items" / "clicks.npy")


@pytest.mark.parametrize("ahead", [2 * HOUR, 30 * DAY, YEAR_2072 - 1_800_000_000])
def test_one_stray_row_moves_neither_the_logs_end_nor_its_trends(shop, tmp_path, capsys, ahead):
    end = int(time.time()) - 3 * DAY
    clean = train(tmp_path / "clean", shop_log(shop, tmp_path, end), **QUICK)
    assert "future" not in capsys.readouterr().err
    stray = ("u1", "p200", int(time.time()) + ahead)
    bundle = train(tmp_path / "bundle", shop_log(shop, tmp_path, end, [stray]), **QUICK)
    assert "Moved 1 row dated in the future" in capsys.readouterr().err
    assert bundle.manifest.serving.trained_until == bundle.users().entries["time"].max() == end
    assert clicks_of(bundle).sum() == pytest.approx(clicks_of(clean).sum(), rel=0.1)


@pytest.mark.parametrize("ahead", [8 * HOUR, 400 * DAY])
def test_a_log_whose_clock_runs_ahead_trains_as_if_it_were_right(shop, tmp_path, ahead):
    now = int(time.time())
    right = train(tmp_path / "right", shop_log(shop, tmp_path, now), **QUICK)
    bundle = train(tmp_path / "bundle", shop_log(shop, tmp_path, now + ahead), **QUICK)
    until = bundle.manifest.serving.trained_until
    assert now - 1 <= until <= bundle.manifest.created.timestamp()
    entries, expected = bundle.users().entries, right.users().entries
    assert (entries["item"] == expected["item"]).all()
    assert (entries["time"] - until == expected["time"] - float(now)).all()
    assert bundle.manifest.metrics["model"] == pytest.approx(right.manifest.metrics["model"])


@pytest.mark.parametrize(
    ("log_ahead", "click_ahead"), [(-DAY, 2 * HOUR), (-DAY, 20_000 * DAY), (8 * HOUR, 7 * HOUR)]
)
def test_a_future_click_loses_to_an_exported_low_rating(shop, tmp_path, log_ahead, click_ahead):
    now = int(time.time())
    clicks = [("x", "p1", now - 5 * DAY), ("x", "p200", now + click_ahead)]
    log = shop_log(shop, tmp_path, now + log_ahead, clicks)
    bundle = train(tmp_path / "b", log, one_star_export(tmp_path, "x", "p200", now - 600), **QUICK)
    # The service counts live likes from here on, so this must be where the export ends.
    assert now - 601 <= bundle.manifest.serving.trained_until <= now - 600
    with Recommender.open(bundle.path) as recommender:
        found = recommender.recommend("x", 5)
        expected = recommender.recommend(history=["p1"], exclude=["p200"], k=5)
    assert [entry.item for entry in found] == [entry.item for entry in expected]


def test_a_run_resumes_although_the_clock_has_passed_some_rows(shop, tmp_path, monkeypatch, capsys):
    now = int(time.time())
    log = shop_log(shop, tmp_path, now + 8 * HOUR, [("u1", "p200", YEAR_2072)])
    monkeypatch.setattr(checkpoint, "_MIN_SECONDS_BETWEEN", 0)
    monkeypatch.setattr(job, "time", SimpleNamespace(time=lambda: now - HOUR))
    progress, config = job.Progress(), TrainConfig.of("kni", QUICK)
    with job.distributed_context("cpu") as context:
        corpus = job.Inputs([str(log)]).read(1, progress)
        train_on_split(corpus, config, context, progress, tmp_path / "bundle")
    monkeypatch.undo()
    train(tmp_path / "bundle", log, **QUICK)
    assert "Resuming after epoch" in capsys.readouterr().err


NOW = 1_800_000_000
offsets = st.sampled_from([HOUR, DAY, 20_000 * DAY]).flatmap(lambda most: st.integers(-most, most))
rows = st.tuples(st.integers(0, 2), st.none() | offsets, st.booleans())


@given(st.lists(rows, min_size=1, max_size=12))
def test_no_time_is_left_in_the_future_and_exports_keep_theirs_and_decide(log):
    items, ahead, exported = np.array(log, float).T
    logged, exported, ones = NOW + ahead, exported > 0, np.ones(len(log), bool)
    user, item = Column(["u"], np.zeros(len(log), np.int32)), Column([], items.astype(np.int32))
    details = Column([""], np.zeros(len(ones), np.int32)), ones * 1.0, ones * 0
    log = Interactions(user, item, ones, ~ones, logged.copy(), exported, *details)
    times = corrected_times(log, NOW)
    assert not (times > NOW).any()
    assert (np.isnan(times) == np.isnan(logged)).all()
    trusted = exported & (logged <= NOW)
    assert (times[trusted] == logged[trusted]).all()
    for decided in np.unique(items[trusted]):
        same = items == decided
        assert (times[same & (logged > NOW)] < times[same & trusted].max()).all()
