"""DANSER's equations (Wu et al., 2019). Leading axes broadcast, so training can share each side."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..base import RerankerOutput
from ..calibration import Calibration
from ..embedding_model import padding_mask
from ..nn.pooling import masked_softmax

_INTERACTIONS = 4
_FAR = 1e9


class Circle(NamedTuple):
    """A user and their friends, or an item and its related items: each [..., members, dim].

    The centre is the first member, and zeros are padding.
    """

    embeddings: Tensor
    highest: Tensor
    lowest: Tensor
    """In each dimension, the extremes over the items that a user likes, or an item's users."""

    def packed(self) -> Tensor:
        return torch.cat(self, dim=-1).flatten(-2)

    @classmethod
    def unpacked(cls, rows: Tensor, members: int, dim: int) -> "Circle":
        return cls(*rows.reshape(-1, members, 3, dim).unbind(dim=2))

    def towards(self, candidate: Tensor) -> Tensor:
        """m_d = max_j y_jd · y_d for each member. Only an extreme of y_jd can give the max."""
        return torch.maximum(self.highest * candidate, self.lowest * candidate)


class CircleAttention(nn.Module):
    """tanh(Σ alpha_v W x_v + b) for the centre u; alpha = softmax LeakyReLU(aᵀ [W x_u ‖ W x_v])."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.eye(dim))
        self.b = nn.Parameter(torch.zeros(dim))
        self.a = nn.Parameter(0.1 * torch.randn(2, dim))

    def forward(self, members: Tensor, mask: Tensor) -> Tensor:
        of_centre, of_member = (members @ (self.a @ self.w).T).unbind(dim=-1)
        alpha = masked_softmax(functional.leaky_relu(of_centre[..., :1] + of_member, 0.2), mask)
        return torch.tanh((alpha.unsqueeze(-2) @ members).squeeze(-2) @ self.w.T + self.b)


class Effects(nn.Module):
    """One domain's two attention networks: p* and m* for users, or q* and n* for items."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.homophily, self.influence = CircleAttention(dim), CircleAttention(dim)

    def forward(self, circle: Circle, candidate: Tensor) -> tuple[Tensor, Tensor]:
        others = padding_mask(circle.embeddings)
        mask = torch.cat([torch.ones_like(others[..., :1]), others[..., 1:]], dim=-1)
        return (
            self.homophily(circle.embeddings, mask),
            self.influence(circle.towards(candidate.unsqueeze(-2)), mask),
        )


class DualAttention(nn.Module):
    """The raw score of a user and an item."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.social, self.related = Effects(dim), Effects(dim)
        self.interactions = nn.ModuleList(
            nn.Sequential(_identity(dim), nn.Tanh(), _identity(dim), nn.Tanh())
            for _ in range(_INTERACTIONS)
        )
        self.policy = nn.Sequential(
            nn.Linear(2 * dim, dim), nn.Tanh(), nn.Linear(dim, _INTERACTIONS)
        )
        self.output = nn.Parameter(torch.ones(dim))

    def forward(self, user: Circle, item: Circle) -> Tensor:
        p, q = user.embeddings[..., 0, :], item.embeddings[..., 0, :]
        (p_star, m_star), (q_star, n_star) = self.social(user, q), self.related(item, p)
        pairs = p_star * q_star, p_star * n_star, m_star * q_star, m_star * n_star
        s = [phi(z) @ self.output for phi, z in zip(self.interactions, pairs, strict=True)]
        chances = self.policy(torch.cat(torch.broadcast_tensors(p, q), dim=-1)).softmax(dim=-1)
        return (chances * torch.stack(s, dim=-1)).sum(dim=-1)


class DanserReranker(nn.Module):
    """Unpacks what the service holds, and puts a user's likes as they are now in their circle.

    A user's row is their part of the first stage's query, then their circle. An item's is its
    circle, then its bias.
    """

    def __init__(self, dim: int, friends: int, related: int) -> None:
        super().__init__()
        self._dim, self._friends, self._related = dim, friends, related
        self.attention = DualAttention(dim)
        self.calibration = Calibration()

    def forward(
        self,
        user_embedding: Tensor,
        neighbours: Tensor,
        mask: Tensor,
        degree: Tensor,
        item_neighbours: Tensor,
    ) -> RerankerOutput:
        dim, row = self._dim, item_neighbours[:, 0]
        padding, anything = (1 - mask.unsqueeze(2)) * _FAR, mask.amax(dim=1, keepdim=True)
        highest = anything * (neighbours - padding).amax(dim=1)
        lowest = anything * (neighbours + padding).amin(dim=1)
        centre, friends = user_embedding[:, dim : 2 * dim], user_embedding[:, 4 * dim :]
        live = torch.cat([centre, highest, lowest, friends], dim=1)
        user = Circle.unpacked(live, 1 + self._friends, dim)
        item = Circle.unpacked(row[:, :-1], 1 + self._related, dim)
        scale, offset = self.calibration(degree)
        return RerankerOutput(scale * (self.attention(user, item) + row[:, -1]) + offset)


def _identity(dim: int) -> nn.Linear:
    """Start an interaction network as an inner product, which would be slow to learn."""
    linear = nn.Linear(dim, dim)
    nn.init.eye_(linear.weight)
    nn.init.zeros_(linear.bias)
    return linear
