"""DANSER: attention over a user's friends and over the items that are liked with an item."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from ..base import Shard, Tables
from ..data.graph import Graph
from ..data.ragged import Ragged
from ..data.timeline import bipartite, spans
from ..embedding_model import EmbeddingModel, Embeddings, EmbeddingSettings, padding_mask
from ..in_batch import InBatchSampler, group_items, group_loss, group_users, softmax_loss
from ..nn.pooling import mean
from ..nn.sparse import matrix, row_numbers
from ..two_stage import Retriever, all_rows
from .layers import Circle, DanserReranker

_MIN_COMMON_USERS = 2
_ITEMS_PER_STEP = 1024


class DanserSettings(EmbeddingSettings):
    patience: int = Field(default=3, ge=1)
    max_neighbours: int = Field(default=32, ge=1, le=256, description="Latest likes per node.")
    friends: int = Field(default=16, ge=0, le=64, description="Friends per user; 0 ignores them.")
    related: int = Field(default=3, ge=0, le=64, description="Items liked with each item.")
    learning_rate: float = Field(default=0.005, gt=0)
    l2: float = Field(default=1e-4, ge=0)
    dropout: float = Field(default=0.7, ge=0, lt=1, description="Drops members of a circle.")


class Danser(EmbeddingModel[DanserSettings]):
    """Nodes are items, then users."""

    Settings = DanserSettings

    @staticmethod
    def lacks(graph: Graph) -> str | None:
        if graph.friends is not None and len(graph.friends.members):
            return None
        return "friendships between the users of the log; give --social a file of them"

    def __init__(self, graph: Graph, settings: DanserSettings) -> None:
        super().__init__(graph, settings)
        self._edges, self._sampler = bipartite(graph), InBatchSampler(graph)
        self._related = related_items(graph, settings.related, settings.max_neighbours)
        self._friends = _friends(graph, settings.friends, np.random.default_rng(settings.seed))
        self.embeddings = Embeddings(graph.items + graph.users, settings.dim)
        self.head = Retriever(settings.dim)
        reranker = DanserReranker(settings.dim, settings.friends, settings.related)
        self.reranker, self.calibration = reranker, reranker.calibration
        self.attention = reranker.attention

    def circle(self, edges: Ragged, members: NDArray[Any]) -> Circle:
        distinct, places = np.unique(members, return_inverse=True)
        around = edges.take(distinct.clip(min=0), self.settings.max_neighbours)
        around = around.where(distinct[around.owners()] >= 0)
        ids, starts = self.tensor(around.members).long(), self.tensor(around.starts[:-1])
        both_ways = torch.cat([self.embeddings.weight, -self.embeddings.weight], dim=1)
        extremes = functional.embedding_bag(ids, both_ways, starts, mode="max")
        highest, negated = functional.embedding(self.tensor(places), extremes).chunk(2, dim=-1)
        return Circle(self.embeddings(members), highest, -negated)

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        settings, local_rng = self.settings, shard.local(rng)
        for batch in self._sampler.epoch(settings.batch_size, rng, shard):
            # The likes to be predicted leave the graph, or each would give itself away.
            edges = self._edges.where(~np.isin(self._edges.values, batch.likes))
            nodes = batch.users + self.graph.items
            users = self._thinned_circle(edges, batch.users, local_rng)
            items = self.circle(edges, self._related[batch.items])

            liked, _, mask = edges.padded(nodes, settings.max_neighbours)
            mask = self.tensor(mask).float()
            encoded = self.head(_mean(users), self.embeddings(liked), mask, mask.sum(1))
            groups = Circle(*map(group_users, users)), Circle(*map(group_items, items))
            first_stage = softmax_loss(encoded.query, items.embeddings[:, :, 0], batch)
            yield first_stage + group_loss(self.attention(*groups), batch)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        edges, bias = bipartite(graph), self.tensor(InBatchSampler(graph).bias)
        vectors = self.embeddings.weight.detach()[: graph.items]

        def user_rows(users: NDArray[np.int32]) -> Tensor:
            circle = self.circle(edges, self._friends[users])
            return torch.cat([_mean(circle), circle.packed()], dim=1)

        def item_rows(items: NDArray[np.int32]) -> Tensor:
            circle = self.circle(edges, self._related[items])
            return torch.cat([circle.packed(), bias[self.tensor(items), None]], dim=1)

        return Tables(
            vectors=vectors,
            history_vectors=vectors,
            bias=bias,
            describe=lambda: (all_rows(item_rows, graph.items), Ragged.self_loops(graph.items)),
            users=all_rows(user_rows, graph.users),
        )

    def _thinned_circle(
        self, edges: Ragged, users: NDArray[np.int32], rng: np.random.Generator
    ) -> Circle:
        """Users who come after training have only their likes, which must then be enough."""
        members = self._friends[users]
        kept = rng.random(members.shape) >= self.settings.dropout
        members[:, 1:][~kept[:, 1:]] = -1
        circle = self.circle(edges, members)
        return circle._replace(embeddings=circle.embeddings * self.tensor(kept[..., None]))


def related_items(graph: Graph, count: int, latest: int) -> NDArray[np.int32]:
    """[items, 1 + count]: each item, then the nearest by cosine over users' latest likes."""
    likes = matrix(graph.likes.take(np.arange(graph.users), latest), graph.items)
    by_item, sizes = likes.T.tocsr(), np.sqrt(likes.sum(axis=0))
    circles: list[NDArray[np.int32]] = []
    for start in range(0, graph.items, _ITEMS_PER_STEP):
        common = by_item[start : start + _ITEMS_PER_STEP] @ likes
        rows, others = row_numbers(common), common.indices
        kept = np.flatnonzero((common.data >= _MIN_COMMON_USERS) & (rows + start != others))
        kept = kept[np.argsort(-common.data[kept] / sizes[others[kept]], kind="stable")]
        ranked = Ragged.group(rows[kept], others[kept], kept, common.shape[0])
        circles.append(_firsts(ranked, count))
    return np.c_[np.arange(graph.items), np.concatenate(circles)]


def _friends(graph: Graph, count: int, rng: np.random.Generator) -> NDArray[np.int32]:
    """Each user's node, then those of a random few of their friends."""
    assert graph.friends is not None
    order = rng.permutation(len(graph.friends.members))
    owners, nodes = graph.friends.owners()[order], graph.friends.members[order] + graph.items
    shuffled = Ragged.group(owners, nodes, order, graph.users)
    return np.c_[np.arange(graph.users) + graph.items, _firsts(shuffled, count)]


def _firsts(lists: Ragged, count: int) -> NDArray[np.int32]:
    """Exactly `count` members of each list, with -1 for padding."""
    places = spans(lists, np.arange(len(lists)), lists.starts[:-1], count)
    return np.append(lists.members, -1)[places]


def _mean(circle: Circle) -> Tensor:
    """The part of the first stage's query that comes from a user's circle."""
    return mean(circle.embeddings, padding_mask(circle.embeddings))
