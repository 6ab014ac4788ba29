"""SCoRe's equations (Qin et al.). Leading axes broadcast, so that training can share each side."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..base import RerankerOutput
from ..calibration import Calibration
from ..embedding_model import padding_mask
from ..nn.pooling import masked_softmax
from ..two_stage import Retriever

HOPS = 2
# The sequences meet few negatives in training. With more weight their noise undoes the first stage.
_SEQUENCE_WEIGHT = 0.25


class Side(NamedTuple):
    """A user or an item, with the nodes around it."""

    embedding: Tensor
    """[..., dim]"""
    around: Tensor
    """[..., hops, slices, neighbours, dim]: the latest slice first, and zeros for padding."""


class CoAttention(nn.Module):
    """Σ alpha_i e_i, where alpha = softmax LeakyReLU(aᵀ [W e_i ‖ W other])."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.w = nn.Parameter(torch.eye(dim))
        self.a = nn.Parameter(0.1 * torch.randn(2, dim))

    def forward(self, neighbours: Tensor, other: Tensor) -> Tensor:
        of_neighbour, of_other = (self.a @ self.w).unbind()
        logits = neighbours @ of_neighbour + (other @ of_other).unsqueeze(-1)
        alpha = masked_softmax(functional.leaky_relu(logits, 0.2), padding_mask(neighbours))
        return (alpha.unsqueeze(-1) * neighbours).sum(dim=-2)


class DualSequence(nn.Module):
    """The raw score of a user and an item."""

    def __init__(self, dim: int, slices: int) -> None:
        super().__init__()
        self._dim, self._slices = dim, slices
        self.co_attention = CoAttention(dim)
        self.user_gru, self.item_gru = nn.GRUCell(dim, dim), nn.GRUCell(dim, dim)
        self.relation = nn.Sequential(
            nn.Linear(2 * dim, dim), nn.Tanh(), nn.Linear(dim, 1), nn.Tanh()
        )

    def forward(self, user: Side, item: Side) -> Tensor:
        u, v = user.embedding.unsqueeze(-2), item.embedding.unsqueeze(-2)
        u_t, v_t = u, v
        for hop in range(HOPS):
            u_t, v_t = (
                u_t + self.co_attention(user.around[..., hop, :, :, :], v_t),
                v_t + self.co_attention(item.around[..., hop, :, :, :], u_t),
            )
        h_u, h_v = self._states(self.user_gru, u_t), self._states(self.item_gru, v_t)
        beta = self.relation(torch.cat([h_u * h_v, (u * v).expand_as(h_u)], dim=-1)).softmax(-2)
        r_u, r_v = (beta * h_u).sum(dim=-2), (beta * h_v).sum(dim=-2)
        return (user.embedding * item.embedding + _SEQUENCE_WEIGHT * r_u * r_v).sum(dim=-1)

    def _states(self, gru: nn.GRUCell, slices: Tensor) -> Tensor:
        """The state after each slice, going from the oldest to the latest."""
        inputs = slices.reshape(-1, self._slices, self._dim).unbind(dim=1)
        states = [torch.zeros_like(inputs[0])]
        for step in reversed(inputs):
            states.insert(0, gru(step, states[0]))
        return torch.stack(states[:-1], dim=1).view_as(slices)


class ScoreReranker(nn.Module):
    """Unpacks what the service holds.

    A history vector is an item and one user who likes it, which are the user's two hops. An
    item's row is its embedding, its bias and its `Side.around`. The user's u is the first stage's
    query, which a user who came after training has too.
    """

    def __init__(self, dim: int, slices: int, slice_size: int) -> None:
        super().__init__()
        self._shape = slices, slice_size, dim
        self.retriever, self.sequence = Retriever(dim), DualSequence(dim, slices)
        self.calibration = Calibration()

    def forward(
        self,
        user_embedding: Tensor,
        neighbours: Tensor,
        mask: Tensor,
        degree: Tensor,
        item_neighbours: Tensor,
    ) -> RerankerOutput:
        slices, size, dim = self._shape
        slots = slices * size
        latest = (neighbours * mask.unsqueeze(2))[:, :slots]
        blank = torch.zeros_like(latest[:, :1]).expand(-1, slots, -1)
        latest = torch.cat([latest, blank], dim=1)[:, :slots].reshape(-1, slices, size, HOPS, dim)
        row = item_neighbours[:, 0]
        item = Side(row[:, :dim], row[:, dim + 1 :].reshape(-1, HOPS, *self._shape))
        u = self.retriever(user_embedding, neighbours, mask, degree).query
        raw = self.sequence(Side(u, latest.permute(0, 3, 1, 2, 4)), item) + row[:, dim]
        scale, offset = self.calibration(degree)
        return RerankerOutput(scale * raw + offset)
