"""The user side: attention over their liked items, with no user embedding."""

import torch
from torch import Tensor, nn

from ..base import UserEncoding
from ..calibration import Calibration, degree_line
from ..nn.pooling import pooled

# The service pads a neighbourhood to whole blocks, a little past the cap.
_SPARE_SLOTS = 64


class KniHead(nn.Module):
    """query = length(degree) · unit(Σ rank^-recency · neighbour)."""

    log_length: Tensor
    recency: Tensor

    def __init__(self, temperature: float, max_neighbours: int) -> None:
        super().__init__()
        self._temperature = temperature
        self.max_neighbours = max_neighbours
        self.calibration = Calibration()
        self.register_buffer("log_length", torch.zeros(2, dtype=torch.float64))
        self.register_buffer("recency", torch.zeros(()))

    def rank_weights(self) -> Tensor:
        """[slots]: the weight of a user's latest like, of the one before, and so on."""
        slots = self.max_neighbours + _SPARE_SLOTS
        return torch.arange(1, slots + 1, device=self.recency.device) ** -self.recency

    def length(self, degree: Tensor) -> Tensor:
        """[users]: the query's length, which weighs personal preference against the bias."""
        return degree_line(self.log_length, degree).exp() / self._temperature

    def forward(self, neighbours: Tensor, mask: Tensor, degree: Tensor) -> UserEncoding:
        weights = mask * self.rank_weights()[: mask.shape[1]]
        total = pooled(neighbours.float(), weights)
        size = total.double().square().sum(dim=1).sqrt().clamp(min=1e-6)
        factor = (self.length(degree) / size).float().unsqueeze(1)
        return UserEncoding(total * factor, weights * factor, *self.calibration(degree))
