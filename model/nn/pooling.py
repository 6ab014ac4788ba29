"""Weighted sums over padded neighbourhoods."""

from torch import Tensor

_MASK_PENALTY = 1e9


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """A softmax over the last axis that gives padding no weight."""
    return (logits + (mask - 1) * _MASK_PENALTY).softmax(dim=-1)


def pooled(neighbours: Tensor, weights: Tensor) -> Tensor:
    """Sum neighbours [n, slots, dim] by weights [n, slots], giving [n, dim]."""
    return (weights.unsqueeze(1) @ neighbours).squeeze(1)


def mean(neighbours: Tensor, mask: Tensor) -> Tensor:
    return pooled(neighbours, mask / mask.sum(dim=1, keepdim=True).clamp(min=1))
