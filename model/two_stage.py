"""The first stage that DANSER and SCoRe share, which picks candidates for their rerankers."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from .base import UserEncoding
from .calibration import Calibration
from .nn.pooling import pooled

_ROWS_PER_STEP = 4096


class Retriever(nn.Module):
    """query = user_embedding[:dim] + length · unit(Σ rank^-recency · neighbour)."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self._dim = dim
        self.recency = nn.Parameter(torch.zeros(()))
        self.log_length = nn.Parameter(torch.ones(()))
        self.calibration = Calibration()

    def forward(
        self, user_embedding: Tensor, neighbours: Tensor, mask: Tensor, degree: Tensor
    ) -> UserEncoding:
        weights = mask * mask.cumsum(dim=1).clamp(min=1) ** -self.recency
        total = pooled(neighbours[..., : self._dim], weights)
        factor = self.log_length.exp() * (total.square().sum(dim=1, keepdim=True) + 1e-6).rsqrt()
        query = user_embedding[:, : self._dim] + factor * total
        return UserEncoding(query, factor * weights, *self.calibration(degree))


def all_rows(rows_of: Callable[[NDArray[np.int32]], Tensor], count: int) -> Tensor:
    """Compute [count, width] for every user or item, in parts that bound the memory."""
    parts = np.split(np.arange(count, dtype=np.int32), range(_ROWS_PER_STEP, count, _ROWS_PER_STEP))
    return torch.cat([rows_of(part) for part in parts])
