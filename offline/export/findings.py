"""What the held-out rows showed. A continued training takes it from the bundle before it."""

from collections.abc import Callable
from typing import NamedTuple

from ...model.predictor import Predictor
from ...store.bundle.manifest import Manifest, ScoreMeaning
from ..report import REPORT, render_report
from ..training.continued import Continued
from ..training.train import Trained


class Findings(NamedTuple):
    model: str
    metrics: dict[str, dict[str, float]]
    popular: tuple[float, float]
    score_meaning: ScoreMeaning
    report: Callable[[Manifest, Predictor], str]
    fresh_rows: int = 0


def findings_of(run: Trained | Continued) -> Findings:
    def report(manifest: Manifest, predictor: Predictor) -> str:
        if isinstance(run, Trained):
            return render_report(manifest, run, predictor)
        path = run.earlier.path / REPORT
        return path.read_text(encoding="utf-8") if path.exists() else ""

    if isinstance(run, Trained):
        metrics = {name: result.metrics for name, result in run.results.items()}
        return Findings(run.config.model, metrics, run.popular, _score_meaning(run), report)
    earlier = run.earlier.manifest
    popular = earlier.serving.popular_scale, earlier.serving.popular_offset
    meaning = earlier.score_meaning
    return Findings(earlier.model, earlier.metrics, popular, meaning, report, run.fresh_rows)


def _score_meaning(trained: Trained) -> ScoreMeaning:
    """It follows the rows that the scores were calibrated on."""
    rows = trained.validation.all_rows
    if trained.ranker and trained.ranker.impressions:
        return "click"
    if trained.validation.sampled_negatives:
        return "relative"
    return "rating" if rows.rated[~rows.clicked].mean() > 0.5 else "click"
