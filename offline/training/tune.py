"""Searches a model's settings with Optuna, evaluating each trial on the held-out rows."""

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
from .fit import OutOfTimeError
from .train import TrainConfig, Trained, train_on_split

_RANDOM_TRIALS = 5
_SIGNIFICANT_DIGITS = 3


def tune(
    corpus: Corpus,
    config: TrainConfig,
    context: DistributedContext,
    progress: Progress,
    minutes: float,
) -> Trained:
    """Return the best trial, not yet refitted. The first has the defaults and always finishes."""
    deadline = time.monotonic() + 60 * minutes
    space, quiet = _space(config), Progress(quiet=True)
    best = train_on_split(corpus, config, context, progress)
    name = best.model.stops_on
    best_metric = default_metric = context.broadcast(best.metric)
    if best_metric is None or not space:
        reason = "there are too few rows to validate on" if space else "every setting is given"
        progress.say(f"Nothing was tuned, since {reason}.")
        return best
    progress.say(f"Trial 1: validation {name} {best_metric:.4f} with the defaults")
    study = _study(best.model.settings, space, best_metric)

    for number in itertools.count(2):
        if context.broadcast(time.monotonic() > deadline):
            break
        trial = study.ask(space)
        drawn = context.broadcast({key: _rounded(value) for key, value in trial.params.items()})
        try:
            attempt = TrainConfig.of(config.model, {**config.given, **drawn})
            trained = train_on_split(corpus, attempt, context, quiet, deadline=deadline)
        except InputError:  # The settings do not go together, or training diverged.
            trained = None
        except OutOfTimeError:
            break
        metric = context.broadcast(trained and trained.metric) or 0.0
        study.tell(trial, metric)
        outcome = f"validation {name} {metric:.4f}" if trained else "failed"
        progress.say(f"Trial {number}: {outcome} with {', '.join(_as_toml(drawn))}")
        if trained and metric > best_metric:
            best, best_metric = trained, metric
        del trained  # This keeps a third model out of memory during the next trial.

    if best_metric == default_metric:
        progress.say("No trial beat the defaults, so they were kept.")
    else:
        progress.say(
            f"Tuning raised validation {name} from {default_metric:.4f} to {best_metric:.4f}. "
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
    settings: ModelSettings, space: Mapping[str, BaseDistribution], metric: float
) -> optuna.Study:
    """Create a study whose first trial is the result of the defaults."""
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
    study.add_trial(create_trial(params=defaults, distributions=ranges, value=metric))
    return study


def _rounded(value: float) -> float:
    """Round a setting, so that the value that is printed is exactly the one that was tried."""
    return value if isinstance(value, int) else float(f"{value:.{_SIGNIFICANT_DIGITS}g}")


def _as_toml(settings: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
