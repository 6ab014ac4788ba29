"""The user side for a log with no order: the mean of their liked items, with no user embedding."""

import torch
from torch import Tensor, nn

from ..base import UserEncoding
from ..calibration import Calibration, degree_line
from ..nn.pooling import pooled


class KniHead(nn.Module):
    """What both heads have: a query whose length is fitted on held-out rows, and a calibration."""

    log_length: Tensor

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.calibration = Calibration()
        self.register_buffer("log_length", torch.zeros(2, dtype=torch.float64))

    def length(self, degree: Tensor) -> Tensor:
        """[users]: the query's length, which weighs personal preference against the bias."""
        return degree_line(self.log_length, degree).exp() / self.temperature


class SetHead(KniHead):
    """query = length(degree) · unit(Σ neighbour)."""

    def forward(self, neighbours: Tensor, mask: Tensor, degree: Tensor) -> UserEncoding:
        total = pooled(neighbours.float(), mask)
        size = total.double().square().sum(dim=1).sqrt().clamp(min=1e-6)
        factor = (self.length(degree) / size).float().unsqueeze(1)
        return UserEncoding(total * factor, mask * factor, *self.calibration(degree))
