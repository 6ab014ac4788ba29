"""KNI as published: an embedding for every node, an encoder, an interaction head and log loss."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional

from ..base import PairwiseOutput, Shard, Tables, UserEncoding
from ..calibration import Calibration
from ..data.graph import Graph
from ..data.ragged import Ragged
from ..embedding_model import EmbeddingModel, EmbeddingSettings
from ..nn.pooling import pooled
from .encoders import RELATIVE_RATE, EncoderName, layers
from .heads import Average, Dot, HeadName, interaction

_NODES_PER_STEP = 4096
_TANH_DEFAULTS = {"sampled_neighbours": 32, "temperature": 1.0, "l2": 1e-7}
# An encoder's sampling adds noise of its own.
_ENCODER_DEFAULTS = {"dropout": 0.25}


class PaperSettings(EmbeddingSettings):
    """The defaults are the authors' for C-Book, or with the tanh head, theirs for Movie-1M."""

    dim: int = Field(default=128, ge=2, le=2048)
    epochs: int = Field(default=60, ge=1)
    patience: int = Field(default=10, ge=1)
    encoder: EncoderName = "none"
    hops: int = Field(default=1, ge=1, le=8, description="The encoder's layers.")
    attention_heads: int = Field(default=4, ge=1, description="For the gat encoder.")
    head: HeadName = "dot"
    sampled_neighbours: int = Field(default=4, ge=1, description="Per node, in training.")
    max_neighbours: int = Field(default=32, ge=1, le=256, description="Per node, in serving.")
    temperature: float = Field(default=10.0, gt=0)
    dropout: float = Field(default=0.5, ge=0, lt=1)
    l2: float = Field(default=1e-5, ge=0)
    learning_rate: float = Field(default=1e-3, gt=0)
    batch_size: int = Field(default=1024, ge=1)

    search_space: ClassVar[dict[str, tuple[float, float]]] = {
        "learning_rate": (5e-4, 3e-2),
        "l2": (1e-8, 1e-4),
        "dropout": (0.0, 0.7),
        "sampled_neighbours": (2, 32),
    }

    @model_validator(mode="before")
    @classmethod
    def _dependent_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        given = _ENCODER_DEFAULTS | given if given.get("encoder", "none") != "none" else given
        return _TANH_DEFAULTS | given if given.get("head") == "tanh" else given

    @model_validator(mode="after")
    def _heads_divide_dim(self) -> Self:
        if self.encoder == "gat" and self.dim % self.attention_heads:
            raise ValueError("dim must be a multiple of attention_heads")
        return self

    @property
    def reach(self) -> int:
        return 1 if self.encoder == "none" else 1 + self.hops


class PaperKni(EmbeddingModel[PaperSettings]):
    Settings = PaperSettings

    def __init__(self, graph: Graph, settings: PaperSettings) -> None:
        super().__init__(graph, settings)
        dim, self.stops_on = settings.dim, "auc"
        self._adjacency = _adjacency(graph, settings)
        self.embeddings = nn.Parameter(torch.empty(len(self._adjacency), dim))
        nn.init.xavier_uniform_(self.embeddings)
        self.layers = layers(settings.encoder, settings.hops, dim, settings.attention_heads)
        self.interaction = interaction(settings.head, dim, settings.temperature)
        self.calibration = Calibration()
        self.explanation = "pairwise" if isinstance(self.interaction, Dot) else "factorised"
        if isinstance(self.interaction, Dot):
            centred = _Centred(settings.sampled_neighbours)
            self.head = _PooledHead(centred, Calibration())
            self.reranker = PairwiseHead(self.interaction, centred, self.calibration)
        else:
            self.head = _PooledHead(self.interaction, self.calibration)

    def optimizer(self) -> torch.optim.Optimizer:
        rate, l2 = self.settings.learning_rate, self.settings.l2
        groups = [
            {"params": [self.embeddings, *self.interaction.parameters()]},
            {"params": self.layers.parameters(), "lr": RELATIVE_RATE * rate, "weight_decay": 0},
        ]
        return torch.optim.Adam(groups, rate, weight_decay=l2, fused=True)

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        settings, rows = self.settings, self.graph.with_negatives(self.graph.rows, rng)
        order = rng.permutation(len(rows))
        for start in range(0, len(rows), settings.batch_size):
            batch = rows[shard.of(order[start : start + settings.batch_size])]
            centres = np.concatenate([batch.users + self.graph.first_user, batch.items])
            sampled = self._adjacency.sample(centres, settings.sampled_neighbours, rng)
            if self.reranker:
                sampled = np.column_stack([centres, sampled])
            nodes = self._encode_sampled(sampled, len(self.layers), rng)
            # Drawing a byte for each number is several times faster than PyTorch's dropout.
            draws = np.frombuffer(rng.bytes(nodes.numel()), np.uint8).reshape(nodes.shape)
            dropped = int(256 * settings.dropout)
            kept = self.tensor((draws >= dropped) * np.float32(256 / (256 - dropped)))
            users, items = (nodes * kept).chunk(2)
            mask = users.new_ones(users.shape[:2])
            yield functional.binary_cross_entropy_with_logits(
                self.interaction(users, mask, items, mask), self.tensor(batch.clicked).float()
            )

    def tables(self, graph: Graph) -> Tables:
        adjacency = self._adjacency if graph is self.graph else _adjacency(graph, self.settings)
        nodes = self.embeddings.detach()
        for layer in self.layers:
            parts = self._neighbourhoods(nodes, adjacency, len(adjacency))
            nodes = torch.cat([layer(around[:, 0], around, mask) for around, mask in parts])

        assert isinstance(self.head, _PooledHead)
        pooling = self.head.pooling
        vectors: list[Tensor] = []
        weights: list[Tensor] = []
        for around, mask in self._neighbourhoods(nodes, adjacency, graph.items):
            attention = pooling.item_weights(around, mask)
            vectors.append(pooled(around, attention))
            weights.append(attention[mask > 0])
        capped = adjacency.take(np.arange(graph.items), self.settings.max_neighbours)
        neighbours = Ragged(capped.starts, capped.members, torch.cat(weights).cpu().numpy())
        return Tables(
            vectors=torch.cat(vectors),
            history_vectors=nodes[: graph.items],
            bias=nodes.new_zeros(graph.items),
            describe=lambda: (nodes, neighbours),
            users=nodes[graph.first_user :],
        )

    def _encode_sampled(
        self, nodes: NDArray[np.int32], depth: int, rng: np.random.Generator
    ) -> Tensor:
        """Eq. 20: the embeddings of some nodes after `depth` layers, from sampled neighbours."""
        if depth == 0:
            return functional.embedding(self.tensor(nodes), self.embeddings)
        distinct, places = np.unique(nodes, return_inverse=True)
        sampled = self._adjacency.sample(distinct, self.settings.sampled_neighbours, rng)
        below = self._encode_sampled(np.column_stack([distinct, sampled]), depth - 1, rng)
        encoded = self.layers[depth - 1](below[:, 0], below[:, 1:], below.new_ones(sampled.shape))
        return functional.embedding(self.tensor(places), encoded)

    def _neighbourhoods(
        self, nodes: Tensor, adjacency: Ragged, count: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The capped neighbourhoods of the first `count` nodes, a part at a time."""
        for start in range(0, count, _NODES_PER_STEP):
            rows = np.arange(start, min(start + _NODES_PER_STEP, count))
            members, _, mask = adjacency.padded(rows, self.settings.max_neighbours)
            yield functional.embedding(self.tensor(members), nodes), self.tensor(mask).float()


class _Centred(Average):
    """The authors' sample is the node itself and `sampled` draws from its neighbourhood.

    They average scores over 40 samples. Weighting each node by its share of one costs less.
    """

    def __init__(self, sampled: int) -> None:
        super().__init__()
        self.sampled = sampled

    def user_weights(self, nodes: Tensor, mask: Tensor) -> Tensor:
        drawn = self.sampled * mask / mask.sum(dim=1, keepdim=True)
        shares = torch.cat([drawn[:, :1] + mask[:, :1], drawn[:, 1:]], dim=1)
        return shares / shares.sum(dim=1, keepdim=True)

    item_weights = user_weights


class _PooledHead(nn.Module):
    """The user's half of a head that factorises."""

    def __init__(self, pooling: Average, calibration: Calibration) -> None:
        super().__init__()
        self.pooling, self.calibration = pooling, calibration

    def forward(
        self, user_embedding: Tensor, neighbours: Tensor, mask: Tensor, degree: Tensor
    ) -> UserEncoding:
        nodes, mask = with_user(user_embedding, neighbours, mask)
        weights = self.pooling.user_weights(nodes.double(), mask.double())
        query = pooled(nodes.double(), weights).float()
        return UserEncoding(query, weights[:, 1:].float(), *self.calibration(degree))


class PairwiseHead(nn.Module):
    def __init__(self, pairs: Dot, centred: _Centred, calibration: Calibration) -> None:
        super().__init__()
        self.pairs, self.centred, self.calibration = pairs, centred, calibration

    def forward(
        self,
        user_embedding: Tensor,
        neighbours: Tensor,
        mask: Tensor,
        degree: Tensor,
        item_neighbours: Tensor,
        item_mask: Tensor,
    ) -> PairwiseOutput:
        users, mask = with_user(user_embedding, neighbours, mask)
        weights, products = self.terms(users, mask, item_neighbours, item_mask)
        scale, offset = self.calibration(degree)
        contributions = scale[:, None, None] * weights * products
        return PairwiseOutput(contributions.sum(dim=(1, 2)) + offset, contributions)

    def terms(
        self, users: Tensor, mask: Tensor, items: Tensor, item_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """A and Z over whole neighbourhoods, with each pair weighted as training samples it."""
        weights, products = self.pairs.terms(users, mask, items, item_mask)
        weights = weights * self.centred.user_weights(users, mask).unsqueeze(2)
        weights = weights * self.centred.item_weights(items, item_mask).unsqueeze(1)
        return weights / weights.sum(dim=(1, 2), keepdim=True), products


def with_user(user_embedding: Tensor, neighbours: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Put each user first in their neighbourhood, unless they came after training."""
    embedded = (user_embedding.abs().sum(dim=1, keepdim=True) > 0).float()
    nodes = torch.cat([user_embedding.unsqueeze(1), neighbours], dim=1)
    return nodes, torch.cat([embedded, mask], dim=1)


def _adjacency(graph: Graph, settings: PaperSettings) -> Ragged:
    """Each node, then its neighbours in random order, so that a cap keeps a fair sample."""
    users, items = graph.likes.owners() + graph.first_user, graph.likes.members
    owners = np.concatenate([users, items, graph.links.owners()])
    members = np.concatenate([items, users, graph.links.members])
    order = np.random.default_rng(settings.seed).permutation(len(owners))
    nodes = np.arange(graph.first_user + graph.users)
    members = np.concatenate([nodes, members[order]])
    return Ragged.group(np.concatenate([nodes, owners[order]]), members, members, len(nodes))
