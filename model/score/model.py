"""SCoRe: co-attention over two hops in each slice of time, and a sequence for each side."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, model_validator
from torch import Tensor

from ..base import Shard, Tables
from ..data.graph import Graph
from ..data.timeline import Timeline, lacks_times
from ..embedding_model import EmbeddingModel, Embeddings, EmbeddingSettings
from ..in_batch import (
    GROUP_SIZE,
    InBatchSampler,
    group_items,
    group_loss,
    group_users,
    softmax_loss,
)
from ..two_stage import all_rows, alone
from .layers import HOPS, ScoreReranker, Side

_NOW = _NOBODY = np.array(-1)


class ScoreSettings(EmbeddingSettings):
    patience: int = Field(default=3, ge=1, description="Stop after this many with no gain.")
    max_neighbours: int = Field(default=32, ge=1, le=256, description="For the first stage.")
    slices: int = Field(default=3, ge=1, le=16)
    slice_size: int = Field(default=4, ge=1, le=32, description="A node's likes in each slice.")
    horizon: int = Field(default=5, ge=1, description="Predict likes up to this many ahead.")
    dropout: float = Field(default=0.5, ge=0, lt=1, description="Of users' own embeddings.")

    @model_validator(mode="after")
    def _slices_fit(self) -> Self:
        if self.slices * self.slice_size > self.max_neighbours:
            raise ValueError("max_neighbours must be at least slices times slice_size")
        return self


class SCoRe(EmbeddingModel[ScoreSettings]):
    Settings = ScoreSettings

    @classmethod
    def lacks(cls, graph: Graph) -> str | None:
        return lacks_times(graph)

    def __init__(self, graph: Graph, settings: ScoreSettings) -> None:
        super().__init__(graph, settings)
        self._timeline, self._sampler = Timeline(graph), InBatchSampler(graph)
        self.embeddings = Embeddings(graph.items + graph.users, settings.dim)
        reranker = ScoreReranker(settings.dim, settings.slices, settings.slice_size)
        self.reranker, self.calibration = reranker, reranker.calibration
        self.head, self.sequence = reranker.retriever, reranker.sequence

    def side(
        self, timeline: Timeline, nodes: NDArray[Any], ages: NDArray[Any], rng: np.random.Generator
    ) -> Side:
        """Some nodes as they stood: their latest likes, and a sampled neighbour of each."""
        shape = self.settings.slices, self.settings.slice_size
        first = timeline.latest(nodes, ages, shape[0] * shape[1])
        second = timeline.sample(first, ages[..., None], nodes[..., None], rng)
        around = np.stack([first, second], axis=-2).reshape(*nodes.shape, HOPS, *shape)
        return Side(self.embeddings(nodes), self.embeddings(around))

    def losses(self, epoch: int, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        settings, timeline = self.settings, self._timeline
        own_rng, ends = rng.spawn(shard.count)[shard.rank], self.graph.likes.starts[1:]
        for batch in self._sampler.epoch(settings.batch_size, rng, shard):
            # Each user is seen as they were a little before the like that is to be predicted,
            # and each item as it was before all the likes of its heat.
            skipped = own_rng.integers(settings.horizon, size=len(batch.users))
            ages = timeline.ages[np.minimum(batch.likes + skipped, ends[batch.users] - 1)]
            group_ages = (
                timeline.ages[batch.likes].reshape(-1, GROUP_SIZE).max(axis=1).repeat(GROUP_SIZE)
            )
            nodes = batch.users + self.graph.items
            users = self.side(timeline, nodes, ages, own_rng)
            items = self.side(timeline, batch.items, group_ages, own_rng)
            # Users who come after training have no embedding, so the model learns to do without.
            own = users.own * self.tensor(own_rng.random((len(nodes), 1)) >= settings.dropout)

            liked = timeline.latest(nodes, ages, settings.max_neighbours)
            mask = self.tensor(liked >= 0).float()
            queries = self.head(own, self.embeddings(liked), mask, mask.sum(1)).query
            logits = self.sequence(
                Side(group_users(queries), group_users(users.around)),
                Side(*map(group_items, items)),
            )
            yield softmax_loss(queries, items.own, batch) + group_loss(logits, batch)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        timeline, rng = Timeline(graph), np.random.default_rng(self.settings.seed)
        bias, embeddings = self.tensor(InBatchSampler(graph).bias), self.embeddings.weight.detach()
        vectors = embeddings[: graph.items]
        fans = timeline.sample(np.arange(graph.items), _NOW, _NOBODY, rng)

        def rows_of(items: NDArray[np.int32]) -> Tensor:
            own, around = self.side(timeline, items, _NOW, rng)
            return torch.cat([own, bias[self.tensor(items), None], around.flatten(1)], dim=1)

        return Tables(
            vectors=vectors,
            history_vectors=torch.cat([vectors, self.embeddings(fans)], dim=1),
            bias=bias,
            describe=lambda: (all_rows(rows_of, graph.items), alone(graph.items)),
            users=embeddings[graph.items :],
        )
