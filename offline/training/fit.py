"""The training loop, which is the same for every model."""

import math
import time
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...common.errors import InputError
from ...model.base import AnyModel, Optimizer
from ..evaluation.validation import Validation
from ..progress import Progress
from .checkpoint import Checkpoint
from .distributed import DistributedContext

_SINGLE_THREAD_ROWS = 100_000


@dataclass(frozen=True)
class Curve:
    """The mean loss and the validation metric of each epoch, and the index of the epoch kept."""

    losses: list[float]
    metrics: list[float | None]
    best: int


class OutOfTimeError(Exception):
    """Training was given up at its deadline."""


@contextmanager
def threads_for(rows: int) -> Generator[None]:
    """A small log's steps are too short to share, and on a busy machine threads slow them badly."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if rows > _SINGLE_THREAD_ROWS else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def fit(
    model: AnyModel,
    epochs: int,
    validation: Validation | None,
    context: DistributedContext,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    deadline: float = math.inf,
) -> Curve:
    """Train for up to `epochs`, and leave the model at the epoch with the best validation metric.

    Without a metric, every epoch is run and the last is kept. `deadline` is a reading of
    `time.monotonic`.
    """
    settings, optimizer = model.settings, model.optimizer()
    state: dict[str, Any] = {"losses": [], "metrics": [], "best_weights": {}}
    if saved := context.broadcast(checkpoint and checkpoint.load(progress)):
        state = saved
        model.load_state_dict(state.pop("weights"))
        optimizer.load_state_dict(state.pop("optimizer"))
        progress.say(f"Resuming after epoch {len(state['losses'])}.")
    losses, metrics, best_weights = state["losses"], state["metrics"], state["best_weights"]

    label, rows = "Epoch" if validation else "Refit epoch", len(model.graph.rows)
    with threads_for(rows), progress.epochs(label, epochs, len(losses)) as report:
        best = _best(metrics, settings.tolerance)
        while len(losses) < epochs and len(losses) - best <= settings.patience:
            if context.broadcast(time.monotonic() > deadline):
                raise OutOfTimeError
            losses.append(_train_epoch(model, optimizer, len(losses), context))
            metric = None
            if validation and context.is_main:
                metric = validation.stopping_metric(model.eval())
            metrics.append(metric := context.broadcast(metric))
            best, weights = _best(metrics, settings.tolerance), model.state_dict()
            if metric is not None and best == len(metrics) - 1:
                # Free the last copy first, so that there are never three.
                best_weights.clear()
                best_weights |= {name: value.clone() for name, value in weights.items()}
                weights = best_weights  # A checkpoint stores a repeated tensor once.
            if checkpoint:
                checkpoint.save_if_due(**state, weights=weights, optimizer=optimizer.state_dict())
            shown = "" if metric is None else f", validation {model.stops_on} {metric:.4f}"
            report(f"loss {losses[-1]:.4f}{shown}")
    if best_weights:
        model.load_state_dict(best_weights)
    model.eval()
    return Curve(losses, metrics, best)


def _train_epoch(
    model: AnyModel, optimizer: Optimizer, epoch: int, context: DistributedContext
) -> float:
    # The seed depends on the epoch, so that a resumed run equals an uninterrupted one.
    rng = np.random.default_rng([model.settings.seed, epoch])
    torch.manual_seed(int(rng.integers(2**31)) + context.shard.rank)
    losses: list[torch.Tensor] = []
    for loss in model.train().losses(rng, context.shard):
        loss.backward()
        context.average_gradients(model)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    mean = context.mean(float(torch.stack(losses).mean()))
    if not math.isfinite(mean):
        raise InputError(f"training diverged in epoch {epoch + 1}; lower learning_rate in --config")
    return mean


def _best(metrics: list[float | None], tolerance: float) -> int:
    """The latest epoch that is within the tolerance of the highest metric so far."""
    known = np.array([metric or 0.0 for metric in metrics])
    return int(np.flatnonzero(known >= (1 - tolerance) * known.max())[-1]) if metrics else -1
