"""Link prediction: each liked item against the batch's other likes and as many random items."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .base import Shard
from .data.graph import Graph

GROUP_SIZE = 4
"""To bound its cost, a second stage takes negatives only from a group of this many likes."""

_MIN_STEPS = 8
_LIKES_PER_USER = 20
_HEAVY_USER_DAMPING = 0.5
_MASKED_LOGIT = -1e4


class LikeBatch(NamedTuple):
    likes: NDArray[np.intp]
    """[likes]: positions in `graph.likes`, oldest first."""
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    """[2, likes]: the liked items, and then the negative samples."""


class InBatchSampler:
    """A softmax over such a sample learns the logit less `bias`, the log of an item's share."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._users = graph, graph.likes.owners()
        chances = graph.likes.lengths[self._users] ** -_HEAVY_USER_DAMPING
        self._chances = chances / chances.sum()
        shares = np.bincount(graph.likes.members, self._chances, graph.items)
        self.bias = np.log1p(graph.items * shares).astype(np.float32)
        """[items]. It is 0 for an item that nobody likes, such as one that is added later."""

    def epoch(self, batch_size: int, rng: np.random.Generator, shard: Shard) -> Iterator[LikeBatch]:
        """Draw a few likes for each user, so that very active users do not lengthen an epoch."""
        likes, unit = self._graph.likes, GROUP_SIZE * shard.count
        total = int(likes.lengths.clip(max=_LIKES_PER_USER).sum())
        steps = max(math.ceil(total / batch_size), _MIN_STEPS)
        shape = steps, math.ceil(total / steps / unit) * unit
        drawn = rng.choice(len(self._users), shape, p=self._chances)
        negatives = rng.integers(self._graph.items, size=shape, dtype=np.int32)
        for places, others in zip(drawn, negatives, strict=True):
            local = shard.of(places)
            local = local[np.argsort(likes.values[local], kind="stable")]
            yield LikeBatch(
                local, self._users[local], np.stack([likes.members[local], shard.of(others)])
            )


def softmax_loss(queries: Tensor, vectors: Tensor, batch: LikeBatch) -> Tensor:
    """The cross-entropy of queries [likes, dim] against all the item vectors [2, likes, dim]."""
    logits = queries @ vectors.flatten(0, 1).T
    return _loss(logits[None], torch.as_tensor(batch.items, device=logits.device).view(1, -1))


def group_loss(logits: Tensor, batch: LikeBatch) -> Tensor:
    """The cross-entropy of a second stage's logits, [groups, GROUP_SIZE, 2 · GROUP_SIZE]."""
    return _loss(logits, group_items(torch.as_tensor(batch.items, device=logits.device))[:, 0])


def group_users(rows: Tensor) -> Tensor:
    """Reshape [likes, ...] to [groups, GROUP_SIZE, 1, ...]."""
    return rows.unflatten(0, (-1, GROUP_SIZE, 1))


def group_items(rows: Tensor) -> Tensor:
    """Reshape [2, likes, ...] to [groups, 1, 2 · GROUP_SIZE, ...], to broadcast with users."""
    return rows.unflatten(1, (-1, GROUP_SIZE)).transpose(0, 1).flatten(1, 2).unsqueeze(1)


def _loss(logits: Tensor, items: Tensor) -> Tensor:
    """Takes logits [groups, n, 2n] and items [groups, 2n]. The nth user likes the nth item."""
    count = logits.shape[1]
    repeats = items[:, None] == items[:, :count, None]
    repeats.diagonal(dim1=1, dim2=2).fill_(False)
    targets = torch.arange(count, device=logits.device).repeat(len(logits))
    return functional.cross_entropy(
        logits.masked_fill(repeats, _MASKED_LOGIT).flatten(0, 1), targets
    )
