"""Dynamic GC-MC (Fadel and Torres, 2018): graph convolution over windows of time."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from .base import QueryOutput, Shard, Tables
from .calibration import Calibration
from .data.graph import Graph
from .data.ragged import Ragged
from .data.timeline import lacks_times, spans
from .embedding_model import EmbeddingModel, Embeddings, EmbeddingSettings
from .in_batch import InBatchSampler, softmax_loss
from .nn.sparse import Renumbering, pool, with_data

FEEDBACK_TYPES = 2
"""The two types are likes and low ratings."""


class GcmcSettings(EmbeddingSettings):
    dim: int = Field(default=64, ge=2, le=512)
    max_neighbours: int = Field(default=48, ge=1, le=512, description="Latest items per user.")
    windows: int = Field(default=3, ge=1, le=8)
    horizon: int = Field(default=5, ge=1, description="Predict likes up to this many rows ahead.")
    dropout: float = Field(default=0.3, ge=0, lt=1, description="The share of edges dropped.")


class Convolution(nn.Module):
    """h = ξ(Σ_r Σ_j W_r x_j / c) in each window, and z = ξ(W [h¹ ‖ … ‖ hᵀ])."""

    def __init__(self, dim: int, windows: int) -> None:
        super().__init__()
        self.by_type = nn.Linear(FEEDBACK_TYPES * dim, dim, bias=False)
        self.across_windows = nn.Linear(windows * dim, dim, bias=False)

    def forward(self, sums: Tensor, counts: Tensor) -> Tensor:
        """Takes Σ x_j [n, windows · types, dim] and how many terms each has; c is √|window|."""
        dim = self.by_type.out_features
        windows = self.across_windows.in_features // dim
        sizes = counts.reshape(-1, windows, FEEDBACK_TYPES).sum(dim=2, keepdim=True)
        messages = self.by_type(sums.reshape(-1, windows, FEEDBACK_TYPES * dim))
        hidden = functional.leaky_relu(messages / sizes.clamp(min=1).sqrt(), 0.2)
        return functional.leaky_relu(self.across_windows(hidden.flatten(1)), 0.2)


class UserConvolution(nn.Module):
    """z_u, from windows that go back from the user's latest feedback."""

    ends: Tensor

    def __init__(self, dim: int, ends: NDArray[np.floating]) -> None:
        """`ends` holds the greatest age in each window but the last."""
        super().__init__()
        self.register_buffer("ends", torch.tensor([-1, *ends, np.inf], dtype=torch.float32))
        self.convolution = Convolution(dim, len(ends) + 1)
        self.calibration = Calibration()

    def forward(
        self, neighbours: Tensor, mask: Tensor, ages: Tensor, degree: Tensor
    ) -> QueryOutput:
        inside = (ages[:, None] > self.ends[:-1, None]) & (ages[:, None] <= self.ends[1:, None])
        types = torch.stack([mask.relu(), (-mask).relu()], dim=1)
        edges = (inside.float()[:, :, None] * types[:, None]).flatten(1, 2)
        query = self.convolution(edges @ neighbours, edges.sum(dim=2))
        return QueryOutput(query, *self.calibration(degree))


class Gcmc(EmbeddingModel[GcmcSettings]):
    Settings = GcmcSettings
    uses_dislikes = True
    lacks = staticmethod(lacks_times)

    def __init__(self, graph: Graph, settings: GcmcSettings) -> None:
        super().__init__(graph, settings)
        dim, windows, seen = settings.dim, settings.windows, graph.seen
        self._times, self._liked = graph.rows.times[seen.values], graph.rows.clicked[seen.values]
        self._item_windows = np.quantile(self._times, np.arange(1, windows) / windows)
        self._item_edges, self._sampler = self.item_edges(graph), InBatchSampler(graph)
        self.users, self.items = Embeddings(graph.users, dim), Embeddings(graph.items, dim)
        self.item_convolution = Convolution(dim, windows)
        head = UserConvolution(dim, self._user_windows(seen))
        self.head, self.calibration = head, head.calibration

    def item_edges(self, graph: Graph) -> csr_array:
        """A row for each item, window and type of feedback, with a column for each user."""
        rows, windows = graph.rows[graph.seen.values], self.settings.windows
        window = np.searchsorted(self._item_windows, rows.times)
        places = (rows.items.astype(np.int64) * windows + window) * FEEDBACK_TYPES + ~rows.clicked
        shape = graph.items * windows * FEEDBACK_TYPES, graph.users
        return csr_array((np.ones(len(rows), np.float32), (places, rows.users)), shape)

    def encode_items(self, edges: csr_array) -> Tensor:
        """Compute z_v, [items, dim], from some items' rows of `item_edges`."""
        return self.item_convolution(pool(edges, self.users.weight), self.tensor(edges.sum(axis=1)))

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        settings, seen, local_rng = self.settings, self.graph.seen, shard.local(rng)
        place_of_like, per_item = np.flatnonzero(self._liked), settings.windows * FEEDBACK_TYPES
        for batch in self._sampler.epoch(settings.batch_size, rng, shard):
            # Each user is seen as they were a little before the like that is to be predicted.
            gaps = local_rng.integers(1, settings.horizon + 1, len(batch.users))
            firsts = place_of_like[batch.likes] + gaps
            places = spans(seen, batch.users, firsts, settings.max_neighbours)
            kept = (places >= 0) & (local_rng.random(places.shape) >= settings.dropout)
            mask = self.tensor(kept * np.where(self._liked[places], 1, -1)).float()
            ages = self.tensor(self._times[places[:, :1]] - self._times[places]).float()
            neighbours = self.items(seen.members[places])
            queries = self.head(neighbours, mask, ages, mask[:, 0]).query

            used = Renumbering(self.graph.items, batch.items)
            edges = self._item_edges[(used.ids[:, None] * per_item + np.arange(per_item)).ravel()]
            edges = with_data(edges, local_rng.random(edges.nnz) >= settings.dropout)
            items = self.tensor(used.places[batch.items])
            yield softmax_loss(
                queries, functional.embedding(items, self.encode_items(edges)), batch
            )

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        vectors = self.encode_items(self.item_edges(graph))
        return Tables(
            vectors=vectors,
            history_vectors=self.items.weight.detach(),
            bias=self.tensor(InBatchSampler(graph).bias),
            describe=lambda: (vectors[:0], Ragged.self_loops(graph.items)),
        )

    def _user_windows(self, seen: Ragged) -> NDArray[np.floating]:
        """Ages that give each window about twice the edges of the one after it."""
        timed = Ragged(seen.starts, seen.members, self._times)
        timed = timed.take(np.arange(len(seen)), self.settings.max_neighbours)
        ages = timed.values[timed.starts[timed.owners()]] - timed.values
        sizes = np.cumsum(2.0 ** np.arange(self.settings.windows))
        return np.quantile(ages, sizes[:-1] / sizes[-1])
