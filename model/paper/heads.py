"""Neighbourhood interaction: the score is Σ A ⊙ Z, where Z holds every pair's inner product.

The heads differ in the weights A. Each takes the user's side [n, slots, dim] and the item's, with
their masks.
"""

from typing import Literal

import torch
from torch import Tensor, nn

from ..nn.pooling import masked_softmax, pooled

HeadName = Literal["average", "attention", "dot", "tanh"]


class Average(nn.Module):
    """Eq. 8. A is constant, so the score is the inner product of the two sides' means."""

    def user_weights(self, nodes: Tensor, mask: Tensor) -> Tensor:
        return mask / mask.sum(dim=1, keepdim=True)

    item_weights = user_weights

    def forward(self, users: Tensor, user_mask: Tensor, items: Tensor, item_mask: Tensor) -> Tensor:
        user = pooled(users, self.user_weights(users, user_mask))
        return (user * pooled(items, self.item_weights(items, item_mask))).sum(dim=1)


class Attention(Average):
    """Eq. 13-14, factorised.

    The logit w·[x_u, x_i, x_v, x_j] + b is a sum of a term in i, a term in j and a constant, so
    the softmax over pairs is the product of a softmax over each side, and only two quarters of
    w have any effect.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.user_attention = nn.Parameter(torch.zeros(dim))
        self.item_attention = nn.Parameter(torch.zeros(dim))

    def user_weights(self, nodes: Tensor, mask: Tensor) -> Tensor:
        return masked_softmax((nodes * self.user_attention).sum(dim=2), mask)

    def item_weights(self, nodes: Tensor, mask: Tensor) -> Tensor:
        return masked_softmax((nodes * self.item_attention).sum(dim=2), mask)


class Dot(nn.Module):
    """The authors' head for C-Book: A = softmax(Z / T)."""

    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def pair_logits(self, users: Tensor, items: Tensor, products: Tensor) -> Tensor:
        return products

    def terms(
        self, users: Tensor, user_mask: Tensor, items: Tensor, item_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns A and Z, each [n, user slots, item slots]."""
        products = users @ items.transpose(1, 2)
        mask = user_mask.unsqueeze(2) * item_mask.unsqueeze(1)
        logits = self.pair_logits(users, items, products) / self.temperature
        return masked_softmax(logits.flatten(1), mask.flatten(1)).view_as(products), products

    def forward(self, users: Tensor, user_mask: Tensor, items: Tensor, item_mask: Tensor) -> Tensor:
        weights, products = self.terms(users, user_mask, items, item_mask)
        return (weights * products).sum(dim=(1, 2))


class Tanh(Dot):
    """The authors' head for Movie-1M: A = softmax(tanh(w₁·xᵢ + w₂·xⱼ + b) / T)."""

    def __init__(self, dim: int, temperature: float) -> None:
        super().__init__(temperature)
        self.user_term = nn.Linear(dim, 1)
        self.item_term = nn.Linear(dim, 1, bias=False)

    def pair_logits(self, users: Tensor, items: Tensor, products: Tensor) -> Tensor:
        return torch.tanh(self.user_term(users) + self.item_term(items).transpose(1, 2))


def interaction(name: HeadName, dim: int, temperature: float) -> Average | Dot:
    match name:
        case "average":
            return Average()
        case "attention":
            return Attention(dim)
        case "dot":
            return Dot(temperature)
        case "tanh":
            return Tanh(dim, temperature)
