"""The training loop, which is the same for every model."""

import math
import time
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


@dataclass(frozen=True)
class Curve:
    """The mean loss and the validation figure of each epoch, and the epoch that was kept."""

    losses: list[float]
    figures: list[float | None]
    best: int


class DivergedError(InputError):
    """The loss is no longer a number."""


class OutOfTimeError(Exception):
    """Training was given up at its deadline."""


def fit(
    model: AnyModel,
    validation: Validation,
    context: DistributedContext,
    progress: Progress,
    checkpoint: Checkpoint | None = None,
    deadline: float = math.inf,
) -> Curve:
    """Train until the validation figure stops rising, and leave the model at its best epoch.

    `deadline` is a reading of `time.monotonic`.
    """
    settings, optimizer = model.settings, model.optimizer()
    losses: list[float] = []
    figures: list[float | None] = []
    best_weights: dict[str, Any] = {}
    if not context.is_main:
        checkpoint = None
    if saved := context.broadcast(checkpoint and checkpoint.load(progress)):
        model.load_state_dict(saved.pop("weights"))
        optimizer.load_state_dict(saved.pop("optimizer"))
        losses, figures, best_weights = saved["losses"], saved["figures"], saved["best_weights"]
        progress.say(f"Resuming after epoch {len(losses)}.")

    with progress.epochs(settings.epochs, len(losses)) as report:
        best = _best(figures, settings.tolerance)
        while len(losses) < settings.epochs and len(losses) - best <= settings.patience:
            if context.broadcast(time.monotonic() > deadline):
                raise OutOfTimeError
            losses.append(_train_epoch(model, optimizer, len(losses), context))
            figure = context.broadcast(
                validation.progress(model.eval()) if context.is_main else None
            )
            figures.append(figure)
            best = _best(figures, settings.tolerance)
            is_best = best == len(figures) - 1
            if is_best:
                _copy_weights(model, best_weights)
            if checkpoint:
                checkpoint.save_if_due(
                    {
                        # A tensor that comes twice is written once.
                        "weights": best_weights if is_best else model.state_dict(),
                        "optimizer": optimizer.state_dict(),
                        "losses": losses,
                        "figures": figures,
                        "best_weights": best_weights,
                    }
                )
            shown = "" if figure is None else f", validation {model.stops_on} {figure:.4f}"
            report(f"loss {losses[-1]:.4f}{shown}")
    model.load_state_dict(best_weights)
    model.eval()
    return Curve(losses, figures, best)


def _copy_weights(model: AnyModel, kept: dict[str, Any]) -> None:
    """Over the last copy, so that there are never three."""
    for name, value in model.state_dict().items():
        kept[name] = kept[name].copy_(value) if name in kept else value.clone()


def _train_epoch(
    model: AnyModel, optimizer: Optimizer, epoch: int, context: DistributedContext
) -> float:
    # Seeded by the epoch, so that a resumed run is the run that was interrupted.
    rng = np.random.default_rng([model.settings.seed, epoch])
    torch.manual_seed(int(rng.integers(2**31)) + context.shard.rank)
    losses: list[torch.Tensor] = []
    for loss in model.train().losses(epoch, rng, context.shard):
        loss.backward()
        context.average_gradients(model)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.detach())
    mean = context.mean(float(torch.stack(losses).mean()))
    if not math.isfinite(mean):
        raise DivergedError(
            f"training diverged in epoch {epoch + 1}; lower learning_rate in --config"
        )
    return mean


def _best(figures: list[float | None], tolerance: float) -> int:
    """The latest epoch that is within the tolerance of the highest figure so far."""
    known = np.array([figure or 0.0 for figure in figures])
    return int(np.flatnonzero(known >= (1 - tolerance) * known.max())[-1]) if figures else -1
