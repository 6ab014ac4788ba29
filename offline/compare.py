"""Trains several models on one split, and measures what each gives and what it costs."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from ..model.registry import MODELS
from ..service.bundle_engine import BundleEngine
from ..service.requests import Recommend
from ..service.runtime import Device
from ..store.bundle.folder import MANIFEST, Bundle, check_destination
from .data.corpus import Corpus
from .evaluation.metrics import ranking_metrics
from .evaluation.validation import DEPTH, EvalResult
from .export.bundle import write_bundle
from .job import Inputs
from .progress import Progress
from .training.distributed import distributed_context
from .training.train import TrainConfig, train

_TIMED_USERS = 64


@dataclass(frozen=True)
class Cost:
    training_seconds: float
    request_ms: float
    """The median time that the engine takes over one user's top 10, with no HTTP."""
    lists_per_second: float
    """The throughput when many users' requests come in one batch."""
    bundle_mb: float


@dataclass(frozen=True)
class Entry:
    name: str
    metrics: dict[str, float]
    cost: Cost | None
    """A baseline has no cost."""


@dataclass(frozen=True)
class _Outcome:
    """What is kept of a run, so that only one model is in memory at a time."""

    results: dict[str, EvalResult]
    wanted: NDArray[np.int64]
    cost: Cost


def compare(
    inputs: Inputs,
    models: Sequence[str],
    given: Mapping[str, Any],
    out: Path | None,
    device: Device,
) -> list[Entry]:
    """The models, then the baselines. With none named, every model that the inputs allow."""
    configs = [TrainConfig.of(name, given) for name in dict.fromkeys(models or MODELS)]
    progress, outcomes = Progress(), dict[str, _Outcome]()
    if out and (out.is_file() or (out / MANIFEST).exists()):
        raise InputError(f"{out} is a file or a bundle; give --out a folder for the bundles")

    @cache
    def corpus_for(reach: int) -> Corpus:
        # What was understood of the files is said once.
        return inputs.read(reach, Progress(quiet=reach != configs[0].settings.reach))

    with tempfile.TemporaryDirectory(prefix="kni-") as scratch:
        folder, runs = out or Path(scratch), list[tuple[TrainConfig, Corpus]]()
        for config in configs:
            check_destination(folder / config.model)
            corpus = corpus_for(config.settings.reach)
            if not (lacking := MODELS[config.model].lacks(corpus.graph)):
                runs.append((config, corpus))
            elif models:
                raise InputError(f"{config.model} needs {lacking}")
            else:
                progress.say(f"Leaving out {config.model}, which needs {lacking}.")
        for config, corpus in runs:
            progress.say(f"Training {config.model}.")
            outcomes[config.model] = _run(corpus, config, progress, folder / config.model, device)
    return _on_the_same_users(outcomes, runs[0][1].graph.items)


def serving_speed(
    bundle: Bundle, users: Sequence[str], device: Device, clock: Callable[[], float]
) -> tuple[float, float]:
    """The `request_ms` and `lists_per_second` of a Cost, on some of these users."""
    users = users[:: max(len(users) // _TIMED_USERS, 1)][:_TIMED_USERS]
    engine = BundleEngine(bundle, device)

    def seconds(asking: Sequence[str]) -> float:
        started = clock()
        engine.ask([Recommend(user) for user in asking])
        return clock() - started

    single = statistics.median(seconds([user]) for user in users)
    return 1e3 * single, len(users) / min(seconds(users), seconds(users))


def megabytes(bundle: Bundle) -> float:
    return sum((bundle.path / name).stat().st_size for name in bundle.manifest.checksums) / 1e6


def _run(
    corpus: Corpus, config: TrainConfig, progress: Progress, out: Path, device: Device
) -> _Outcome:
    if "WORLD_SIZE" in os.environ:
        raise InputError("`kni compare` times one process; run it without torchrun")
    started = time.perf_counter()
    with distributed_context(device) as context:
        trained = train(corpus, config, context, progress)
    bundle = write_bundle(corpus, trained, out)
    seconds = time.perf_counter() - started
    speed = serving_speed(bundle, bundle.users().ids, device, time.perf_counter)
    cost = Cost(seconds, *speed, megabytes(bundle))
    return _Outcome(trained.results, trained.validation.wanted, cost)


def _on_the_same_users(outcomes: Mapping[str, _Outcome], items: int) -> list[Entry]:
    """A model with a second stage is evaluated on fewer users, so cut the others to those."""
    wanted = min((outcome.wanted for outcome in outcomes.values()), key=len)

    def entry(name: str, result: EvalResult, cost: Cost | None) -> Entry:
        lists, hits = result.lists[: len(wanted)], result.hits[: len(wanted)]
        ranking = ranking_metrics(lists, hits, wanted, items, (10, DEPTH))
        return Entry(name, result.metrics | ranking, cost)

    first = next(iter(outcomes.values()))
    return [entry(name, run.results["model"], run.cost) for name, run in outcomes.items()] + [
        entry(name, result, None) for name, result in first.results.items() if name != "model"
    ]
