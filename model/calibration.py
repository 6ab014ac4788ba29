"""Turns a model's raw scores into click logits, without changing any user's order."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from .nn.optimizers import minimise

TYPICAL_LOG_DEGREE = 2.0
# The scale has a floor, so that no fit can make all of a user's scores equal.
_MIN_LOG_SCALE = -5.0


def degree_line(weights: Tensor, degree: Tensor) -> Tensor:
    """weights[0] + weights[1] · log degree, centred so that the two can be fitted apart."""
    # Double precision keeps the last bit of a score independent of its position in a batch.
    return weights[0] + weights[1] * (degree.double().clamp(min=1).log() - TYPICAL_LOG_DEGREE)


class Calibration(nn.Module):
    """logit = scale · raw score + offset, where both depend on how many likes the user has."""

    weights: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weights", torch.zeros(2, 2, dtype=torch.float64))

    def forward(self, degree: Tensor) -> tuple[Tensor, Tensor]:
        """The scale and the offset for each user's degree. All three are [users]."""
        scale = degree_line(self.weights[0], degree).clamp(min=_MIN_LOG_SCALE).exp()
        return scale.float(), degree_line(self.weights[1], degree).float()

    def reset(self) -> None:
        self.weights.zero_()

    def match(self, logits: NDArray[np.floating], target: NDArray[np.floating]) -> None:
        """Change so that these calibrated logits, [pairs], get the mean and spread of `target`."""
        if len(logits) > 1 and logits.std() > 0 and target.std() > 0:
            factor = float(target.std() / logits.std())
            self.weights[0, 0] += math.log(factor)
            self.weights[1] *= factor
            self.weights[1, 0] += float(target.mean() - factor * logits.mean())

    def loss(self, scores: Tensor, degree: Tensor, clicked: Tensor) -> Tensor:
        scale, offset = self(degree)
        return functional.binary_cross_entropy_with_logits(scale * scores + offset, clicked.float())

    def fit(
        self, scores: NDArray[np.floating], degrees: NDArray[np.integer], clicked: NDArray[np.bool_]
    ) -> None:
        """Fit by maximum likelihood, to scores that were made with this calibration reset."""
        if len(scores):
            device = self.weights.device
            rows = [torch.as_tensor(part, device=device) for part in (scores, degrees, clicked)]
            minimise(lambda: self.loss(*rows), [self.weights], len(scores), bound=15)
