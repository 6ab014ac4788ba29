"""What the default model learns of trends from a timed log's own past."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from kni.model.data.graph import Graph, Rows
from kni.model.data.moments import Moments
from kni.model.data.ragged import Ragged
from kni.model.kni import forecast
from kni.model.kni.forecast import fit_forecast
from kni.model.kni.model import Kni
from kni.model.kni.settings import KniSettings
from kni.model.predictor import Predictor

DAY, CLICKS, ITEMS = 86_400, 20_000, 400


def log(days_in_fashion):
    """A hundred days, in which the items' appeal is dealt out again every so many."""
    rng = np.random.default_rng(0)
    days = np.sort(rng.uniform(0, 100, CLICKS))
    appeal = 1 / np.arange(3, ITEMS + 3)
    deals = np.stack([rng.permutation(ITEMS) for _ in range(100)])
    ranks = rng.choice(ITEMS, CLICKS, p=appeal / appeal.sum())
    items = deals[(days // days_in_fashion).astype(int), ranks].astype(np.int32)
    users = rng.integers(4000, size=CLICKS, dtype=np.int32)
    rows = Rows.plain(
        users, items, np.ones(CLICKS, bool), np.zeros(CLICKS, bool), 1.7e9 + days * DAY
    )
    nothing = np.zeros(0, int)
    return Graph(4000, ITEMS, rows, Ragged.of_pairs(nothing, nothing, ITEMS), relations=0)


def fitted(graph):
    result = fit_forecast(graph, np.random.default_rng(0))
    assert result
    return result


def adapted(graph, held):
    model = Kni(replace(graph, rows=graph.rows[~held]), KniSettings(dim=4))
    model.eval().adapt(Moments.unordered(model.graph, graph.rows[held]))
    return model


def test_old_clicks_count_only_where_fashions_last():
    fleeting, lasting = fitted(log(12)), fitted(log(100))
    assert fleeting.half_life < 4 * DAY < lasting.half_life
    assert fleeting.count_weights[0] < lasting.count_weights[0]


def test_a_sample_of_the_items_stands_for_the_catalogue(monkeypatch):
    whole = fitted(log(12))
    monkeypatch.setattr(forecast, "_ALWAYS_SAMPLED", ITEMS // 4)
    assert fitted(log(12)).half_life == pytest.approx(whole.half_life, rel=0.3)


def test_there_is_no_forecast_if_nobody_comes_back():
    graph = log(12)
    rows = replace(graph.rows, users=np.arange(CLICKS, dtype=np.int32))
    assert fit_forecast(replace(graph, users=CLICKS, rows=rows), np.random.default_rng(0)) is None


@torch.no_grad()
def test_a_lull_in_the_latest_rows_does_not_unlearn_that_fashions_pass():
    graph, latest = log(12), np.arange(CLICKS) >= 0.9 * CLICKS
    # The latest rows favour what was popular over the whole log, as no earlier ones did.
    graph.rows.items[latest] = np.random.default_rng(0).choice(graph.rows.items, latest.sum())
    model = adapted(graph, latest)
    trend = Predictor(model, model.graph).tables.trend
    assert trend.half_life < 4 * DAY
    assert trend.weight > 0


@torch.no_grad()
def test_where_fashions_pass_the_bias_follows_the_latest():
    model = adapted(log(40), np.arange(CLICKS) >= 0.9 * CLICKS)
    recent = model.graph.clicks(2 * DAY)
    assert recent[Predictor(model, model.graph).bias.argmax()] > 0.5 * recent.max()


@torch.no_grad()
def test_rows_held_out_from_all_over_the_log_are_not_taken_for_its_future():
    model = adapted(log(12), np.arange(CLICKS) % 10 == 0)
    bias = Predictor(model, model.graph).bias
    assert np.corrcoef(bias, model.graph.clicks())[0, 1] > 0.8
