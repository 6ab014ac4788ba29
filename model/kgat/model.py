"""KGAT: attentive propagation over users, items and entities, with BPR and TransR in turn."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn import functional

from ..base import Shard, Tables
from ..data.graph import Graph
from ..data.ragged import Ragged
from ..embedding_model import EmbeddingModel, EmbeddingSettings
from ..nn.sparse import dots, matrix, pool
from .layers import LIKED_BY, LIKES, UserPropagation

_MIN_STEPS = 8
# Each step propagates over the whole graph, so a large log takes larger batches, not more.
_MAX_STEPS = 64
_LISTED_NEIGHBOURS = 256


class KgatSettings(EmbeddingSettings):
    dim: int = Field(default=64, ge=2, le=512, description="The width of each layer.")
    epochs: int = Field(default=60, ge=1)
    patience: int = Field(default=10, ge=1)
    learning_rate: float = Field(default=0.005, gt=0)
    kg_weight: float = Field(default=0.05, gt=0, description="The weight of the TransR loss.")
    layers: int = Field(default=2, ge=1, le=4)
    dropout: float = Field(default=0.3, ge=0, lt=1, description="Drops user embeddings.")
    batch_size: int = Field(default=8192, ge=1, description="Likes in each step.")
    negatives: int = Field(default=4, ge=1, description="Unseen items for each like.")

    @property
    def reach(self) -> int:
        return self.layers


class Kgat(EmbeddingModel[KgatSettings]):
    Settings = KgatSettings
    explanation = "attention-paths"

    @staticmethod
    def lacks(graph: Graph) -> str | None:
        if len(graph.links.members):
            return None
        return "a graph that joins some of the items; add --kg, or --items with shared attributes"

    def __init__(self, graph: Graph, settings: KgatSettings) -> None:
        super().__init__(graph, settings)
        self._triples = collaborative_graph(graph)
        self.embeddings = nn.Parameter(0.05 * torch.randn(len(self._triples), settings.dim))
        head = UserPropagation(2 + 2 * graph.relations, settings.dim, settings.layers)
        self.head, self.calibration = head, head.calibration
        self.trans_r, self.aggregators = head.trans_r, head.aggregators

    @torch.no_grad()
    def attention(self, triples: Ragged) -> csr_array:
        """π(h, r, t), after a softmax over each head's triples."""
        heads, logits = triples.owners(), self.embeddings.new_empty(len(triples.members))
        for relation in np.unique(triples.values).tolist():
            chosen = np.flatnonzero(triples.values == relation)
            distinct, firsts = np.unique(heads[chosen], return_index=True)
            tails = triples.members[chosen]
            pattern = matrix(Ragged(np.r_[firsts, len(tails)], tails, tails), len(triples))
            probes = self.trans_r.probes(self.embeddings[self.tensor(distinct)], relation)
            logits[self.tensor(chosen)] = dots(pattern, probes, self.embeddings)
        raised = logits.double().exp().cpu().numpy()
        return matrix(triples, len(triples), raised / np.bincount(heads, raised)[heads])

    def propagate(self, first: Tensor, attention: csr_array) -> Tensor:
        """e* = e⁰ ‖ … ‖ eᴸ for every node, where eˡ = f(eˡ⁻¹, Σ π eˡ⁻¹)."""
        layers = [first]
        for aggregator in self.aggregators:
            layers.append(aggregator(layers[-1], pool(attention, layers[-1])))
        return torch.cat(layers, dim=1)

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        count = len(self.graph.likes.members)
        steps = np.clip(math.ceil(count / self.settings.batch_size), _MIN_STEPS, _MAX_STEPS)
        batches = np.array_split(rng.permutation(count), min(steps, count))
        local_rng, heads = shard.local(rng), self._triples.owners()
        for batch in map(shard.of, batches):
            drawn = local_rng.integers(len(heads), size=len(batch))
            drawn = drawn[np.argsort(self._triples.values[drawn])]
            false_tails = local_rng.integers(len(self._triples), size=len(drawn))
            tails = np.column_stack([self._triples.members[drawn], false_tails])
            loss = self.trans_r_loss(heads[drawn], self._triples.values[drawn], tails)
            yield self.settings.kg_weight * loss
        attention = self.attention(self._triples)
        for batch in map(shard.of, batches):
            yield self.bpr_loss(attention, self._with_negatives(np.sort(batch), local_rng))

    def bpr_loss(self, attention: csr_array, samples: Ragged) -> Tensor:
        """-ln sigmoid(ŷ(u, i) - ŷ(u, j)). In `samples`, each like precedes its negatives."""
        graph, first = self.graph, self.embeddings
        # Users who come after training have no embedding, so the model learns to do without.
        kept = torch.rand_like(first[:, :1]) >= self.settings.dropout
        kept[: graph.first_user] = True
        final = self.propagate(first * kept, attention)
        users, items = final[graph.first_user :], final[: graph.items]
        scores = dots(matrix(samples, graph.items), users, items)
        scores = scores.view(-1, 1 + self.settings.negatives)
        return -functional.logsigmoid(scores[:, :1] - scores[:, 1:]).mean()

    def trans_r_loss(
        self, heads: NDArray[np.integer], relations: NDArray[np.integer], tails: NDArray[np.integer]
    ) -> Tensor:
        """-ln sigmoid(g(h, r, t') - g(h, r, t)), where each row of `tails` is t and t'."""
        nodes = functional.embedding(self.tensor(np.column_stack([heads, tails])), self.embeddings)
        true, false = self.trans_r.distances(nodes[:, 0], relations, nodes[:, 1:]).unbind(dim=1)
        return -functional.logsigmoid(false - true).mean()

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        triples = self._triples if graph is self.graph else collaborative_graph(graph)
        attention, first = self.attention(triples), self.embeddings.detach()
        vectors = self.propagate(first, attention)[: graph.items]
        return Tables(
            vectors=vectors,
            history_vectors=vectors[:, : -self.settings.dim].contiguous(),
            bias=vectors.new_zeros(graph.items),
            # Paths need each item's attention, and no node's embedding.
            describe=lambda: (vectors[:0], _most_attended(graph, triples, attention)),
            users=first[graph.first_user :],
        )

    def _with_negatives(self, places: NDArray[np.intp], rng: np.random.Generator) -> Ragged:
        likes, negatives = self.graph.likes, self.settings.negatives
        users = np.searchsorted(likes.starts, places, "right").astype(np.int32) - 1
        drawn = self.graph.unseen_items(users.repeat(negatives), rng).reshape(-1, negatives)
        items = np.column_stack([likes.members[places], drawn]).ravel()
        return Ragged.group(users.repeat(1 + negatives), items, items, self.graph.users)


def collaborative_graph(graph: Graph) -> Ragged:
    """Each node's tails, with their relations: the knowledge graph, and likes both ways."""
    users, items = graph.likes.owners() + graph.first_user, graph.likes.members
    return Ragged.group(
        np.concatenate([graph.links.owners(), users, items]),
        np.concatenate([graph.links.members, items, users]),
        np.concatenate([graph.links.values + 2, np.repeat([LIKES, LIKED_BY], len(items))]),
        graph.first_user + graph.users,
    )


def _most_attended(graph: Graph, triples: Ragged, attention: csr_array) -> Ragged:
    """Each item's neighbours with their attention. Users are cut first, as they go unnamed."""
    items = np.arange(graph.items)
    around = Ragged(triples.starts, triples.members, attention.data).take(items)
    order = np.lexsort((-around.values, around.members >= graph.first_user, around.owners()))
    ordered = Ragged(around.starts, around.members[order], around.values[order])
    return ordered.take(items, _LISTED_NEIGHBOURS)
