"""The default model's settings."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from ..base import ModelSettings
from ..data.graph import Graph


class KniSettings(ModelSettings):
    epochs: int = Field(default=12, ge=1)
    patience: int = Field(default=3, ge=1)
    tolerance: float = Field(default=0.03, ge=0, lt=1)
    learning_rate: float = Field(default=0.35, gt=0)
    dropout: float = Field(default=0.25, ge=0, lt=1, description="The share of likes dropped.")
    temperature: float = Field(default=0.18, ge=0.05, description="The softmax temperature.")
    negatives: int = Field(default=512, ge=1, description="Negative samples per group of users.")
    skip_weight: float = Field(default=0.5, ge=0, description="Weighs the loss on rows labelled 0.")
    friends: bool = Field(default=True, description="Use --social. By default, if it helps.")
    batch_likes: int = Field(default=64_000, ge=1, description="Likes in each step.")

    search_space: ClassVar[dict[str, tuple[float, float]]] = {
        "learning_rate": (0.1, 1.5),
        "dropout": (0.0, 0.7),
        "temperature": (0.07, 0.5),
        "epochs": (4, 40),
    }

    def fallback(self, graph: Graph) -> dict[str, Any]:
        undecided = graph.friends is not None and "friends" not in self.model_fields_set
        return {"friends": False} if undecided else {}

    def for_graph(self, graph: Graph) -> Self:
        """These settings, with the three that follow the data filled in unless they were given."""
        likes = len(graph.likes.members)
        by_data = {
            # Wider embeddings help only with enough likes, and are costly on large catalogues.
            "dim": 256 if likes >= 100_000 >= graph.items else 128,
            # More data supports a sharper softmax.
            "temperature": float(np.clip(0.18 * (likes / 1e5) ** -0.17, 0.1, 0.35)),
            "skip_weight": 6.0 if graph.has_impressions else 0.5,
        }
        unset = by_data.keys() - self.model_fields_set
        return self.model_copy(update={name: by_data[name] for name in unset})
