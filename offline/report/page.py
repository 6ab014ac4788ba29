"""Fills the page's template. Every text passes through `escape` here or in `chart`."""

from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path
from string import Template

import numpy as np

from ...model.predictor import Predictor
from ...store.bundle.manifest import Manifest
from ..evaluation.summary import Summary
from ..evaluation.validation import Validation
from ..training.train import Trained
from .chart import chart_style
from .entropy import entropy_charts
from .metric_charts import click_charts, learning_charts, list_charts

REPORT = "report.html"

_TEMPLATE = Path(__file__).with_name("template.html")


@chart_style
def render_report(manifest: Manifest, trained: Trained, predictor: Predictor) -> str:
    summary, validation = Summary(manifest), trained.validation
    results = {summary.label(name): result for name, result in trained.results.items()}
    charts = [
        *learning_charts(trained.curve, predictor.model.stops_on, trained.metric),
        *entropy_charts(predictor, validation.moments.of_users(validation.rows), manifest.model),
        *list_charts(results, validation),
        *click_charts(results, validation.rows.clicked),
    ]
    return Template(_TEMPLATE.read_text(encoding="utf-8")).substitute(
        model=escape(manifest.model),
        created=f"{manifest.created:%Y-%m-%d %H:%M} UTC",
        note=_each("<p class='note'>{}</p>", filter(None, [manifest.note])),
        warnings=_each("<p class='warning'>{}</p>", summary.warnings),
        counts=_terms({name: f"{count:,}" for name, count in manifest.counts.items()}),
        table=_table(summary, validation) if summary.metrics else "",
        charts="\n".join(chart.html() for chart in charts),
        settings=_terms({k: _setting(v) for k, v in manifest.settings.items()}),
    )


def _setting(value: object) -> str:
    """Settings that were derived from the log, or tuned, have more digits than meaning."""
    if isinstance(value, float):
        return np.format_float_positional(value, precision=3, fractional=False, trim="-")
    return ", ".join(map(_setting, value)) if isinstance(value, list | tuple) else str(value)


def _each(pattern: str, texts: Iterable[str]) -> str:
    return "".join(pattern.format(escape(text)) for text in texts)


def _terms(values: Mapping[str, str]) -> str:
    return "".join(
        f"<div><dt>{escape(name)}</dt><dd>{escape(value)}</dd></div>"
        for name, value in values.items()
    )


def _table(summary: Summary, validation: Validation) -> str:
    rows = "".join(
        f"<tr><th>{escape(label)}</th>{_each('<td>{}</td>', cells)}</tr>"
        for label, cells in summary.rows.items()
    )
    caption = (
        f"Ranking metrics use {len(validation.users):,} lists, and click metrics use "
        f"{len(validation.rows):,} rows. "
    )
    if validation.sampled_negatives:
        caption += "The log has clicks alone, so each is set against one random unseen item. "
    caption += "Training was steered by these rows; for a clean measurement, run kni evaluate."
    return (
        f"<section><table><thead><tr>{_each('<th>{}</th>', [summary.heading, *summary.metrics])}"
        f"</tr></thead><tbody>{rows}</tbody></table>"
        f"<p class='caption'>{escape(caption)}</p></section>"
    )
