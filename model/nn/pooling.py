"""Weighted sums over padded neighbourhoods."""

from torch import Tensor

_NEVER = 1e9


def masked_softmax(logits: Tensor, mask: Tensor) -> Tensor:
    """A softmax over the last axis that gives padding no weight."""
    return (logits + (mask - 1) * _NEVER).softmax(dim=-1)


def pooled(neighbours: Tensor, weights: Tensor) -> Tensor:
    """[n, slots, dim] and [n, slots] to [n, dim]."""
    return (weights.unsqueeze(1) @ neighbours).squeeze(1)


def mean(neighbours: Tensor, mask: Tensor) -> Tensor:
    return pooled(neighbours, mask / mask.sum(dim=1, keepdim=True))
