"""The report that every bundle carries."""

import math
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from kni.model.predictor import Predictor
from kni.model.registry import MODELS
from kni.offline.data.sample import write_sample
from kni.offline.job import Inputs, run_training
from kni.offline.progress import Progress
from kni.offline.report.chart import Chart, Series, draw
from kni.offline.report.entropy import entropy_charts
from kni.offline.report.figures import click_charts, list_charts
from kni.offline.training.distributed import distributed_context
from kni.offline.training.train import TrainConfig, train
from support import training

CHARTS = {
    "Learning curve",
    "Training loss",
    "Attention entropy",
    "Precision by K",
    "Recall by K",
    "ItemTable coverage by K",
    "Quality by user activity",
    "ROC",
    "Calibration",
}
HOSTILE = "<script>alert(1)</script> $table <img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


def page_of(bundle):
    return Page((bundle.path / "report.html").read_text(encoding="utf-8"))


def trained_on(shop, model, **settings):
    recipe, quiet = TrainConfig.of(model, {"dim": 8, "epochs": 2} | settings), Progress(quiet=True)
    corpus = Inputs([str(shop.clicks)], items=str(shop.items)).read(recipe.settings.reach, quiet)
    with distributed_context("cpu") as context:
        return train(corpus, recipe, context, quiet)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_sample(tmp_path_factory.mktemp("shop"), users=250)


@pytest.fixture(scope="module")
def trained(shop):
    return trained_on(shop, "kni")


@pytest.mark.parametrize("model", MODELS)
def test_every_model_gets_every_chart_beside_the_baselines(shop, tmp_path, model):
    friends = [(f"u{n}", f"u{n + 1}") for n in range(1, 250)]
    social = training.write_csv(tmp_path / "social.csv", "user,friend", friends)
    bundle = training.train(
        tmp_path / "bundle",
        shop.clicks,
        items=shop.items,
        social=social,
        model=model,
        dim=8,
        epochs=1,
    )
    page = page_of(bundle)
    charts = {value for name, value in page.attributes if name == "aria-label"}
    assert charts >= (CHARTS if model.startswith("kni") else CHARTS - {"Attention entropy"})
    assert {model, "popularity", "recent popularity"} <= set(page.texts)
    assert f"{bundle.manifest.metrics['model']['ndcg@10']:.4f}" in page.texts
    assert not [value for _, value in page.attributes if re.search(r"\b(nan|inf)\b", value)]


def test_it_fetches_nothing_and_a_note_stays_text(shop, tmp_path):
    recipe = TrainConfig.of("kni", {"dim": 8, "epochs": 1})
    page = page_of(run_training(Inputs([str(shop.clicks)]), recipe, tmp_path / "b", "cpu", HOSTILE))
    assert HOSTILE in page.texts
    assert not page.tags & {"script", "img", "link"}
    assert not {name for name, _ in page.attributes} & {"src", "href"}


def test_a_charts_texts_stay_text():
    one = np.ones(1)
    series = [Series(HOSTILE, one, one, "bars")]
    page = Page(draw(Chart(HOSTILE, HOSTILE, HOSTILE, HOSTILE, series, [HOSTILE])))
    assert page.texts.count(HOSTILE) == 6
    assert not page.tags & {"script", "img"}


def test_a_log_too_small_to_validate_on_says_so(tmp_path):
    log = training.write_csv(tmp_path / "log.csv", "user,item", [("a", "x"), ("a", "y")])
    page = page_of(training.train(tmp_path / "bundle", log, dim=4, epochs=1))
    assert any("unmeasured" in text for text in page.texts)
    assert [value for name, value in page.attributes if name == "aria-label"] == ["Training loss"]


def test_the_curves_by_k_pass_through_the_tables_figures(trained):
    precision, recall, coverage, _ = list_charts(trained.results, trained.validation)
    for name, chart in {"precision": precision, "recall": recall, "coverage": coverage}.items():
        for series in chart.series:
            metrics = trained.results[series.name].metrics
            assert series.y[[9, 19]] == pytest.approx([metrics[f"{name}@{k}"] for k in (10, 20)])


def test_the_area_under_each_roc_curve_is_its_auc(trained):
    clicked = trained.validation.rows.clicked
    roc, _ = click_charts(trained.results, clicked)
    for result, series in zip(trained.results.values(), roc.series, strict=False):
        expected = roc_auc_score(clicked, result.probabilities)
        assert np.trapezoid(series.y, series.x) == pytest.approx(expected, abs=0.003)


def test_equal_weights_have_the_entropy_of_their_count(shop):
    outcome = trained_on(shop, "kni-paper", epochs=1, head="average")
    graph, row = outcome.validation.graph, outcome.validation.rows[:1]
    with torch.no_grad():
        predictor = Predictor(outcome.model, graph)
        [chart] = entropy_charts(predictor, row, "model")
    [likes] = graph.likes.lengths[row.users].clip(max=outcome.config.settings.max_neighbours)
    [neighbours] = predictor.tables.neighbours.lengths[row.items]
    assert chart.series[0].name == f"model (mean {math.log((1 + likes) * neighbours):.2f})"
