"""Searches a model's settings with Optuna, judging each trial on the held-out rows."""

import itertools
import json
import time
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial

from ...common.errors import InputError
from ...model.base import ModelSettings
from ..data.corpus import Corpus
from ..progress import Progress
from .distributed import DistributedContext
from .fit import DivergedError, OutOfTimeError
from .train import TrainConfig, Trained, train

_RANDOM_TRIALS = 5
_SIGNIFICANT_DIGITS = 3


def tune(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    minutes: float,
) -> Trained:
    """The best of the trials. The first has the defaults, and is finished however long it takes."""
    deadline = time.monotonic() + 60 * minutes
    space = _space(config)
    best = train(corpus, config, context, progress)
    metric = best.model.stops_on

    def figure_of(trained: Trained) -> float | None:
        return context.broadcast(trained.results["model"].metrics.get(metric))

    best_figure = default_figure = figure_of(best)
    if best_figure is None or not space:
        reason = "there are too few rows to validate on" if space else "every setting is given"
        progress.say(f"Nothing was tuned, since {reason}.")
        return best
    progress.say(f"Trial 1: validation {metric} {best_figure:.4f} with the defaults")
    study = _study(best.model.settings, space, best_figure)

    for number in itertools.count(2):
        if context.broadcast(time.monotonic() > deadline):
            break
        trial = study.ask(space)
        drawn = context.broadcast({name: _rounded(value) for name, value in trial.params.items()})
        try:
            trained = _attempt(corpus, config, drawn, context, deadline)
        except OutOfTimeError:
            break
        figure = (trained and figure_of(trained)) or 0.0
        study.tell(trial, figure)
        outcome = f"validation {metric} {figure:.4f}" if trained else "failed"
        progress.say(f"Trial {number}: {outcome} with {', '.join(_as_toml(drawn))}")
        if trained and figure > best_figure:
            best, best_figure = trained, figure
        del trained  # Or three models would be in memory during the next trial.

    if best.config is config:
        progress.say("No trial beat the defaults, so they were kept.")
    else:
        progress.say(
            f"Tuning raised validation {metric} from {default_figure:.4f} to {best_figure:.4f}. "
            "To train so again, put these in a --config file:"
        )
        progress.say("\n".join(_as_toml({"model": config.model, **best.config.given})))
    return best


def _space(config: TrainConfig) -> dict[str, BaseDistribution]:
    return {
        name: IntDistribution(low, high, log=low > 0)
        if isinstance(low, int) and isinstance(high, int)
        else FloatDistribution(low, high, log=low > 0)
        for name, (low, high) in config.settings.search_space.items()
        if name not in config.given
    }


def _study(
    settings: ModelSettings, space: Mapping[str, BaseDistribution], figure: float
) -> optuna.Study:
    """One that knows how the defaults did."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=settings.seed)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    # A default may lie outside the range.
    defaults = {
        name: value
        for name, (low, high) in settings.search_space.items()
        if name in space and (value := getattr(settings, name)) is not None and low <= value <= high
    }
    ranges = {name: space[name] for name in defaults}
    study.add_trial(create_trial(params=defaults, distributions=ranges, value=figure))
    return study


def _attempt(
    corpus: Corpus,
    config: TrainConfig,
    drawn: Mapping[str, float],
    context: DistributedContext,
    deadline: float,
) -> Trained | None:
    """None if the settings do not go together, or training diverges."""
    try:
        config = TrainConfig.of(config.model, {**config.given, **drawn})
    except InputError:
        return None
    try:
        return train(corpus, config, context, Progress(quiet=True), deadline=deadline)
    except DivergedError:
        return None


def _rounded(value: float) -> float:
    """So that the settings that are printed are exactly those that were tried."""
    return value if isinstance(value, int) else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _as_toml(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
