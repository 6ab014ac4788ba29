"""KGAT's equations (Wang et al., 2019)."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..calibration import Calibration
from ..nn.pooling import masked_softmax, pooled

LIKES, LIKED_BY = 0, 1
"""The two relations that join users to the knowledge graph. The graph's relations follow."""


class TransR(nn.Module):
    """Each relation has a space of its own, in which it leads from a head to its tails."""

    def __init__(self, relations: int, dim: int) -> None:
        super().__init__()
        self.projections = nn.Parameter(torch.eye(dim).repeat(relations, 1, 1))
        self.translations = nn.Parameter(0.1 * torch.randn(relations, dim))

    def distances(self, heads: Tensor, relations: NDArray[np.integer], tails: Tensor) -> Tensor:
        """g(h, r, t) = ‖W_r e_h + e_r - W_r e_t‖², for triples in order of relation.

        Each head [n, dim] has several tails [n, tails, dim].
        """
        gaps = (heads[:, None] - tails).split(np.bincount(relations).tolist())
        parts = zip(gaps, self.projections.unbind(), self.translations.unbind(), strict=False)
        return torch.cat([gap @ w_r.T + e_r for gap, w_r, e_r in parts]).square().sum(dim=2)

    def probes(self, heads: Tensor, relation: int) -> Tensor:
        """π(h, r, t) = (W_r e_t)ᵀ tanh(W_r e_h + e_r) is e_t times this, which needs no tail."""
        w_r = self.projections[relation]
        return torch.tanh(heads @ w_r.T + self.translations[relation]) @ w_r


class Aggregator(nn.Module):
    """f(e_h, e_N) = LeakyReLU(W (e_h + e_N))."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.eye(dim))

    def forward(self, node: Tensor, neighbourhood: Tensor) -> Tensor:
        return functional.leaky_relu((node + neighbourhood) @ self.weight.T, 0.2)


class AttentiveQuery(NamedTuple):
    """A QueryOutput with π(u, likes, i) for each neighbour, from which explanations trace paths."""

    query: Tensor
    attention: Tensor
    scale: Tensor
    offset: Tensor


class UserPropagation(nn.Module):
    """e*_u, from the user's first embedding and every layer of the items that they like now."""

    def __init__(self, relations: int, dim: int, layers: int) -> None:
        super().__init__()
        self._dim = dim
        self.trans_r = TransR(relations, dim)
        self.aggregators = nn.ModuleList(Aggregator(dim) for _ in range(layers))
        self.calibration = Calibration()

    def forward(
        self, user_embedding: Tensor, neighbours: Tensor, mask: Tensor, degree: Tensor
    ) -> AttentiveQuery:
        dim, probes = self._dim, self.trans_r.probes(user_embedding, LIKES)
        logits = (neighbours[..., :dim] @ probes[..., None])[..., 0]
        attention = masked_softmax(logits, mask) * mask
        around, layers = pooled(neighbours, attention), [user_embedding]
        for n, aggregator in enumerate(self.aggregators):
            layers.append(aggregator(layers[-1], around[:, n * dim : (n + 1) * dim]))
        return AttentiveQuery(torch.cat(layers, dim=1), attention, *self.calibration(degree))
