"""SCoRe: co-attention over two hops in each slice of time, and a sequence for each side."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, model_validator
from torch import Tensor

from .. import in_batch
from ..base import Shard, Tables
from ..data.graph import Graph
from ..data.ragged import Ragged
from ..data.timeline import Timeline, lacks_times
from ..embedding_model import EmbeddingModel, Embeddings, EmbeddingSettings
from ..two_stage import all_rows
from .layers import HOPS, ScoreReranker, Side

_NOW = _NO_NODE = np.array(-1)


class ScoreSettings(EmbeddingSettings):
    patience: int = Field(default=3, ge=1)
    max_neighbours: int = Field(default=32, ge=1, le=256, description="For the first stage.")
    slices: int = Field(default=3, ge=1, le=16)
    slice_size: int = Field(default=4, ge=1, le=32, description="A node's likes in each slice.")
    horizon: int = Field(default=5, ge=1, description="Predict likes up to this many ahead.")
    dropout: float = Field(default=0.5, ge=0, lt=1, description="Drops user embeddings.")

    @model_validator(mode="after")
    def _slices_fit(self) -> Self:
        if self.slices * self.slice_size > self.max_neighbours:
            raise ValueError("max_neighbours must be at least slices times slice_size")
        return self


class SCoRe(EmbeddingModel[ScoreSettings]):
    Settings = ScoreSettings
    lacks = staticmethod(lacks_times)

    def __init__(self, graph: Graph, settings: ScoreSettings) -> None:
        super().__init__(graph, settings)
        self._timeline, self._sampler = Timeline(graph), in_batch.InBatchSampler(graph)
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

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        settings, timeline, size = self.settings, self._timeline, in_batch.GROUP_SIZE
        local_rng, ends = shard.local(rng), self.graph.likes.starts[1:]
        for batch in self._sampler.epoch(settings.batch_size, rng, shard):
            # Each user is seen as they were a little before the like that is to be predicted,
            # and each item as it was before all the likes of its group.
            skipped = local_rng.integers(settings.horizon, size=len(batch.users))
            ages = timeline.ages[np.minimum(batch.likes + skipped, ends[batch.users] - 1)]
            group_ages = timeline.ages[batch.likes].reshape(-1, size).max(axis=1).repeat(size)
            nodes = batch.users + self.graph.items
            users = self.side(timeline, nodes, ages, local_rng)
            items = self.side(timeline, batch.items, group_ages, local_rng)
            # Users who come after training have no embedding, so the model learns to do without.
            kept = self.tensor(local_rng.random((len(nodes), 1)) >= settings.dropout)

            liked = timeline.latest(nodes, ages, settings.max_neighbours)
            mask = self.tensor(liked >= 0).float()
            encoded = self.head(users.embedding * kept, self.embeddings(liked), mask, mask.sum(1))
            user_groups = Side(*map(in_batch.group_users, (encoded.query, users.around)))
            logits = self.sequence(user_groups, Side(*map(in_batch.group_items, items)))
            first_stage = in_batch.softmax_loss(encoded.query, items.embedding, batch)
            yield first_stage + in_batch.group_loss(logits, batch)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        timeline, rng = Timeline(graph), np.random.default_rng(self.settings.seed)
        bias, embeddings = (
            self.tensor(in_batch.InBatchSampler(graph).bias),
            self.embeddings.weight.detach(),
        )
        vectors = embeddings[: graph.items]
        likers = timeline.sample(np.arange(graph.items), _NOW, _NO_NODE, rng)

        def rows_of(items: NDArray[np.int32]) -> Tensor:
            item, around = self.side(timeline, items, _NOW, rng)
            return torch.cat([item, bias[self.tensor(items), None], around.flatten(1)], dim=1)

        return Tables(
            vectors=vectors,
            history_vectors=torch.cat([vectors, self.embeddings(likers)], dim=1),
            bias=bias,
            describe=lambda: (all_rows(rows_of, graph.items), Ragged.self_loops(graph.items)),
            users=embeddings[graph.items :],
        )
