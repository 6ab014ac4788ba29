"""From a corpus to a model: split, fit, calibrate, evaluate, and refit on all rows."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from ...common.errors import InputError
from ...model.base import AnyModel, ModelSettings, Trend
from ...model.registry import MODELS
from ..data.corpus import Corpus
from ..data.holdout import split
from ..evaluation.metrics import ndcg
from ..evaluation.summary import WITHOUT_RANKER
from ..evaluation.validation import EvalResult, Validation
from ..progress import Progress
from .checkpoint import Checkpoint, fingerprint
from .distributed import DistributedContext
from .fit import Curve, fit, threads_for
from .ranker import TrainedRanker, train_ranker

_NEGLIGIBLE_SHARE = 0.02
_MIN_AUC_GAIN, _CLEAR_AUC_GAIN = 0.001, 0.01


@dataclass(frozen=True)
class TrainConfig:
    model: str
    settings: ModelSettings
    given: Mapping[str, Any]
    """The settings that were chosen, and not left to their defaults."""

    @classmethod
    def of(cls, model: str, given: Mapping[str, Any]) -> "TrainConfig":
        if model not in MODELS:
            raise InputError(f"there is no model {model!r}; choose from {', '.join(MODELS)}")
        settings = MODELS[model].Settings
        try:
            return cls(model, settings.model_validate(dict(given)), dict(given))
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["type"] == "extra_forbidden":
                known = ", ".join(settings.model_fields)
                problem["msg"] = f"{model} has no such setting; it has {known}"
            raise InputError.from_pydantic(problem) from error


@dataclass(frozen=True)
class Trained:
    config: TrainConfig
    model: AnyModel
    curve: Curve
    validation: Validation
    results: dict[str, EvalResult]
    """These are for the model before its refit, and for each baseline."""
    popular: tuple[float, float]
    """The scale and offset that calibrate the scores of users with no likes."""
    ranker: TrainedRanker | None = None

    @property
    def metric(self) -> float | None:
        """The validation metric by which runs are compared."""
        return self.results["model"].metrics.get(self.model.stops_on)


def train(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    out: Path | None = None,
) -> Trained:
    """Train the model to export. Given the bundle's path, `out`, a run can be resumed."""
    return complete(
        corpus, train_on_split(corpus, config, context, progress, out), context, progress
    )


def train_on_split(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    out: Path | None = None,
    deadline: float = math.inf,
) -> Trained:
    """Train without the held-out rows, and calibrate and evaluate on them."""
    trained = _train(corpus, config, context, progress, out, deadline)
    for setting, margin in config.settings.fallbacks(corpus.graph):
        # With no rows to validate on, a part is kept unless it had a margin to clear.
        if not (margin or context.broadcast(trained.metric is not None)):
            continue
        progress.say(f"Training again without {setting}, to see whether that part helps.")
        config = TrainConfig.of(config.model, {**trained.config.given, setting: False})
        other = _train(corpus, config, context, progress, None, deadline)
        if not (helps := context.broadcast(_is_better(trained, other, margin))):
            trained = other
        progress.say(f"Going on {'with' if helps else 'without'} {setting}.")
    return _refined(trained)


def _is_better(full: Trained, simpler: Trained, margin: float) -> bool:
    """With no margin to clear, a clear gain in AUC also outweighs a loss that may be noise."""
    gain, noise = (full.metric or 0) - (simpler.metric or 0), _noise(full, simpler)
    first, second = (run.results["model"].metrics.get("auc", 0) for run in (full, simpler))
    if not margin and first - second > _CLEAR_AUC_GAIN:
        margin = -2
    return gain > margin * noise


def _noise(first: Trained, second: Trained) -> float:
    """The standard error of the difference in NDCG@10. AUC has many more rows, and so has none."""
    wanted = first.validation.wanted
    if first.model.stops_on == "auc" or not len(wanted):
        return 0.0
    ndcgs = (ndcg(trained.results["model"].hits, wanted, 10) for trained in (first, second))
    return float(np.subtract(*ndcgs).std() / math.sqrt(len(wanted)))


def complete(
    corpus: Corpus, trained: Trained, context: DistributedContext, progress: Progress
) -> Trained:
    """Refit the model that validation chose, and give it a ranker if the log has use for one."""
    refitted, model = refit(corpus, trained, context, progress), trained.model
    if corpus.context is None or not model.settings.ranker or not context.is_main:
        return refitted
    progress.say("Training the ranker.")
    with threads_for(len(corpus.graph.rows)):
        ranker, result = train_ranker(corpus, model, trained.validation, trained.popular)
    baselines = dict(trained.results)
    results = {"model": result, WITHOUT_RANKER: baselines.pop("model"), **baselines}
    return replace(refitted, ranker=ranker, results=results)


def refit(
    corpus: Corpus, trained: Trained, context: DistributedContext, progress: Progress
) -> Trained:
    """Train on all rows, so that the model also learns from those that were held out."""
    graph, model = corpus.graph, trained.model
    held_out = 1 - len(model.graph.rows) / len(graph.rows)
    # In an ordered log the held-out rows are the latest, and hold the items that are trending now.
    if held_out <= (0 if graph.ordered else _NEGLIGIBLE_SHARE):
        return trained
    torch.manual_seed(model.settings.seed)
    model, epochs = model.for_refit(graph, trained.curve.best + 1)
    context.synchronise(model)
    fit(model, epochs, None, context, progress)
    model.inherit(trained.model)
    trained.validation.carry_calibration(trained.model, model)
    return replace(trained, model=model)


def _train(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    out: Path | None,
    deadline: float,
) -> Trained:
    seed = config.settings.seed
    if lacking := MODELS[config.model].lacks(corpus.graph):
        raise InputError(f"{config.model} needs {lacking}")
    graph, held_out = split(corpus, seed)
    torch.manual_seed(seed)
    model = MODELS[config.model](graph, config.settings).to(context.device)
    if not context.is_single:
        context.require_same(fingerprint(model, corpus))
    context.synchronise(model)
    goal = config.settings.goal_type(graph)
    validation = Validation(graph, held_out, seed, two_stages=model.reranker is not None, goal=goal)
    checkpoint = Checkpoint(out, model, corpus) if out and context.is_main else None
    curve = fit(model, model.settings.epochs, validation, context, progress, checkpoint, deadline)
    with threads_for(len(graph.rows)):
        model.adapt(validation.moments)
    result, trend = _calibrated(model, validation)
    results = {"model": result} | validation.baselines()
    popular = validation.calibrate_popularity(trend.popularity(graph))
    return Trained(config, model, curve, validation, results, popular)


@torch.no_grad()
def _calibrated(model: AnyModel, validation: Validation) -> tuple[EvalResult, Trend]:
    predictor = validation.predictor(model)
    validation.calibrate(predictor)
    return validation.evaluate(predictor), predictor.tables.trend


def _refined(trained: Trained) -> Trained:
    """Keep the model's refinement if it raises AUC, and NDCG@10 does not fall."""
    model, before = trained.model, trained.results["model"].metrics
    plain, calibration = model.settings, copy.deepcopy(model.calibration.state_dict())
    if not ((refined := plain.refinement()) and before.keys() >= {"auc", "ndcg@10"}):
        return trained
    model.settings = refined
    result, _ = _calibrated(model, trained.validation)
    auc, ranking = (result.metrics[name] - before[name] for name in ("auc", "ndcg@10"))
    if auc > _MIN_AUC_GAIN and ranking >= 0:
        return replace(trained, results=trained.results | {"model": result})
    model.settings = plain
    model.calibration.load_state_dict(calibration)
    return trained
