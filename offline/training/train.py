"""From a corpus to a bundle: fit, calibrate, judge and export."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError

from ...common.errors import InputError
from ...model.base import AnyModel, ModelSettings
from ...model.predictor import Predictor
from ...model.registry import MODELS
from ..data.corpus import Corpus
from ..data.holdout import split
from ..evaluation.validation import EvalResult, Validation
from ..progress import Progress
from .checkpoint import Checkpoint, fingerprint
from .distributed import DistributedContext
from .fit import Curve, fit

# The half-life of the baseline, as a share of the log: the same for every model.
_RECENT = 0.02


@dataclass(frozen=True)
class TrainConfig:
    model: str
    settings: ModelSettings
    given: Mapping[str, Any] = field(default_factory=dict[str, Any])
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
    """For the model, and for the baselines beside it."""
    popular: tuple[float, float]
    """The calibration for users with no likes."""


def train(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    out: Path | None = None,
    deadline: float = math.inf,
) -> Trained:
    """With `out`, the bundle to be, an interrupted run can be resumed."""
    trained = _train(corpus, config, context, progress, out, deadline)
    if simpler := config.settings.fallback(corpus.graph):
        progress.say(f"Training again with {simpler}, to keep whichever validates better.")
        settings = config.settings.model_copy(update=simpler)
        other = _train(
            corpus, TrainConfig(config.model, settings), context, progress, None, deadline
        )
        first, second = (
            one.results["model"].metrics.get(one.model.stops_on, 0) for one in (trained, other)
        )
        if context.broadcast(second >= first):
            return other
    return trained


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
    if not context.alone:
        context.start_alike(model, fingerprint(model, held_out))
    validation = Validation(graph, held_out, seed, two_stages=model.reranker is not None)
    checkpoint = out and Checkpoint(out, model, held_out)
    curve = fit(model, validation, context, progress, checkpoint, deadline)
    model.adapt(held_out)
    with torch.no_grad():
        predictor = Predictor(model, graph)
        validation.calibrate(predictor)
        results = {"model": validation.evaluate(predictor)}
    trend = predictor.tables.trend
    results["popularity"] = validation.evaluate_popularity()
    if graph.timed:
        results["recent popularity"] = validation.evaluate_popularity(_RECENT * graph.duration)
    return Trained(
        config, model, curve, validation, results, validation.calibrate_popularity(trend)
    )
