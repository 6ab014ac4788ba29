"""What the models that start from random embeddings and learn by Adam share."""

from typing import Any, ClassVar, TypeVar

import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from .base import Model, ModelSettings


class EmbeddingSettings(ModelSettings):
    search_space: ClassVar[dict[str, tuple[float, float]]] = {
        "learning_rate": (2e-3, 5e-2),
        "l2": (1e-7, 3e-4),
        "dropout": (0.0, 0.7),
    }

    dim: int = Field(default=32, ge=2, le=512)
    epochs: int = Field(default=30, ge=1)
    learning_rate: float = Field(default=0.01, gt=0)
    l2: float = Field(default=3e-5, ge=0)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    batch_size: int = Field(default=512, ge=1, description="Likes in each step.")


_Settings = TypeVar("_Settings", bound=EmbeddingSettings)


class EmbeddingModel(Model[_Settings]):
    def optimizer(self) -> torch.optim.Optimizer:
        rate, l2 = self.settings.learning_rate, self.settings.l2
        return torch.optim.Adam(self.parameters(), rate, weight_decay=l2, fused=True)


class Embeddings(nn.Module):
    """An embedding table in which the padding id, -1, gives zeros."""

    def __init__(self, count: int, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.1 * torch.randn(count, dim))

    def forward(self, ids: NDArray[Any]) -> Tensor:
        places = torch.as_tensor(ids, device=self.weight.device)
        return functional.embedding(places.clamp(min=0), self.weight) * (places >= 0)[..., None]


def padding_mask(embeddings: Tensor) -> Tensor:
    """Map [..., dim] to [...], with 1 for an embedding and 0 for the zeros of padding."""
    return embeddings.abs().sum(dim=-1).sign()
