"""The report that every bundle carries."""

import math
import re
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

from kni.model.predictor import Predictor
from kni.model.registry import MODELS
from kni.offline.job import Inputs, run_training
from kni.offline.progress import Progress
from kni.offline.report.chart import Chart, chart_style
from kni.offline.report.entropy import entropy_charts
from kni.offline.report.metric_charts import click_charts, learning_charts, list_charts
from kni.offline.training.distributed import distributed_context
from kni.offline.training.fit import Curve
from kni.offline.training.train import TrainConfig, train
from support import training
from support.clicks import write_clicks

CHARTS = {
    "Learning curve",
    "Training loss",
    "Attention entropy",
    "Precision by K",
    "Recall by K",
    "Coverage by K",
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
    config, quiet = TrainConfig.of(model, {"dim": 8, "epochs": 2} | settings), Progress(quiet=True)
    corpus = Inputs([str(shop.clicks)], items=str(shop.items)).read(config.settings.reach, quiet)
    with distributed_context("cpu") as context:
        return train(corpus, config, context, quiet)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return write_clicks(tmp_path_factory.mktemp("shop"), users=250)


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
        report=True,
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


def test_the_curve_s_figure_is_set_against_the_table_s():
    curve = Curve([2.0, 1.0, 0.5], [0.05, 0.0731, 0.07], best=1)
    differing, same = (next(learning_charts(curve, "ndcg@10", f)).html() for f in (0.0858, 0.0731))
    assert "It had ndcg@10 0.0731, and the finished model has 0.0858" in differing
    assert "finished model has" not in same


def test_it_fetches_nothing_rounds_settings_and_keeps_a_note_text(shop, tmp_path):
    config = TrainConfig.of("kni", {"dim": 8, "epochs": 1, "learning_rate": 0.123456789})
    page = page_of(run_training(Inputs([str(shop.clicks)]), config, tmp_path / "b", "cpu", HOSTILE))
    assert {HOSTILE, "0.123"} <= set(page.texts)
    assert not re.search(r"\.\d{5}", " ".join(page.texts))
    assert not page.tags & {"script", "img", "link"}
    links = [value for name, value in page.attributes if name.endswith(("src", "href"))]
    assert all(link.startswith("#") for link in links)


@chart_style
def test_a_charts_texts_stay_text():
    text = f"{HOSTILE} $x^2$"
    chart = Chart(text, text, text, text)
    chart.axes.plot([text], [1], label=text)
    page = Page(chart.html())
    assert page.texts.count(text) == 6
    assert not page.tags & {"script", "img"}


def test_a_log_too_small_to_validate_on_says_so(tmp_path):
    log = training.write_csv(tmp_path / "log.csv", "user,item", [("a", "x"), ("a", "y")])
    page = page_of(training.train(tmp_path / "bundle", log, report=True, dim=4, epochs=1))
    assert any("unmeasured" in text for text in page.texts)
    assert [value for name, value in page.attributes if name == "aria-label"] == ["Training loss"]


def test_the_curves_by_k_pass_through_the_tables_metrics(trained):
    precision, recall, coverage, _ = list_charts(trained.results, trained.validation)
    for name, chart in {"precision": precision, "recall": recall, "coverage": coverage}.items():
        for line, result in zip(chart.axes.lines, trained.results.values(), strict=True):
            expected = [[k, result.metrics[f"{name}@{k}"]] for k in (10, 20)]
            assert line.get_xydata()[[9, 19]].tolist() == expected


def test_the_area_under_each_roc_curve_is_its_auc(trained):
    clicked = trained.validation.rows.clicked
    roc, _ = click_charts(trained.results, clicked)
    for result, line in zip(trained.results.values(), roc.axes.lines[:-1], strict=True):
        assert np.trapezoid(*line.get_data()[::-1]) == pytest.approx(result.metrics["auc"])


def test_equal_weights_have_the_entropy_of_their_count(shop):
    outcome = trained_on(shop, "kni-paper", epochs=1, head="average")
    graph, row = outcome.validation.graph, outcome.validation.rows[:1]
    with torch.no_grad():
        predictor = Predictor(outcome.model, graph)
        [chart] = entropy_charts(predictor, row, "model")
    [likes] = graph.likes.lengths[row.users].clip(max=outcome.config.settings.max_neighbours)
    [neighbours] = predictor.tables.neighbours.lengths[row.items]
    _, [label, _] = chart.axes.get_legend_handles_labels()
    assert label == f"model (mean {math.log((1 + likes) * neighbours):.2f})"
