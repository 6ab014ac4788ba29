"""From a corpus to a model: split, fit, calibrate, evaluate, and refit on all rows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError

from ...common.errors import InputError
from ...model.base import AnyModel, ModelSettings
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
    for simpler in config.settings.fallbacks(corpus.graph):
        progress.say(f"Training again with {simpler}, which is simpler, unless it validates worse.")
        config = TrainConfig.of(config.model, {**trained.config.given, **simpler})
        other = _train(corpus, config, context, progress, None, deadline)
        if context.broadcast((other.metric or 0) >= (trained.metric or 0) - _noise(trained, other)):
            trained = other
    return trained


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
    with torch.no_grad():
        predictor = validation.predictor(model)
        validation.calibrate(predictor)
        results = {"model": validation.evaluate(predictor)}
    results |= validation.baselines()
    popular = validation.calibrate_popularity(predictor.tables.trend.popularity(graph))
    return Trained(config, model, curve, validation, results, popular)
