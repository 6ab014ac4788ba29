"""The loss for a log with no order: each like against sampled items, from the user's others."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from ..base import Shard
from ..data.graph import Graph
from ..nn.sparse import Renumbering, dots, matrix, pool, row_numbers, with_data
from .bias import prior_bias
from .encoder import ItemEncoder
from .settings import KniSettings

_USERS_PER_GROUP = 256
_MIN_STEPS = 4
_HEAVY_USER_DAMPING = 0.3
_MASKED_LOGIT = -50.0


def stratified_draws(
    cumulative: NDArray[np.float64], shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.intp]:
    """Draw indices of `shape` from cumulative weights, with each row spread evenly over them."""
    points = (np.arange(shape[1]) + rng.random(shape)) / shape[1]
    return np.searchsorted(cumulative, points * cumulative[-1], "right")


class SetObjective:
    def __init__(self, graph: Graph, settings: KniSettings, encoder: ItemEncoder) -> None:
        self._settings, self._encoder = settings, encoder
        self._likes = matrix(graph.likes, graph.items)
        self._skips = matrix(graph.skips, graph.items)
        self._users = np.flatnonzero(graph.likes.lengths > 1)
        clicks = graph.clicks()
        self._bias = prior_bias(graph, settings)
        self._log_odds = np.subtract(*np.log1p(graph.outcomes)).astype(np.float32)
        chances = np.sqrt(1 + clicks)
        # An item that nobody likes yet is never drawn: it would only ever be a negative, and
        # so be pushed away from the very users whom its attributes suit.
        self._cumulative = (chances * (clicks > 0)).cumsum()
        chances /= self._cumulative[-1]
        # Subtracting the log of each item's sampling rate corrects for the sampling (logQ).
        self._drawn_bias = (self._bias - np.log(settings.negatives * chances)).astype(np.float32)

    def epoch(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        work = self._likes.nnz + self._skips.nnz / 4
        steps = min(max(round(work / self._settings.batch_likes), _MIN_STEPS), len(self._users))
        order, local_rng = rng.permutation(self._users), shard.local(rng)
        for batch in np.array_split(order, steps):
            yield self._loss(shard.of(batch), local_rng)

    def _loss(self, users: NDArray[np.intp], rng: np.random.Generator) -> Tensor:
        def tensor(array: NDArray[np.generic]) -> Tensor:
            return torch.as_tensor(array, device=self._encoder.items.device)

        settings, likes, skips = self._settings, self._likes[users], self._skips[users]
        groups = math.ceil(len(users) / _USERS_PER_GROUP)
        drawn = stratified_draws(self._cumulative, (groups, settings.negatives), rng)
        used = Renumbering(likes.shape[1], likes.indices, skips.indices, drawn)
        history, vectors = self._encoder(used.ids)
        local, rows = used.columns(likes), row_numbers(likes)
        owners = tensor(rows)

        # Every like is a target, scored by the user's query less its own term.
        weights = (rng.random(likes.nnz) > settings.dropout).astype(np.float32)
        context = with_data(local, weights)
        pooled = pool(context, history)
        scales = 1 / (settings.temperature * pooled.norm(dim=1).clamp(min=1e-3))
        queries = pooled * scales[:, None]
        self_terms = torch.linalg.vecdot(history, vectors).index_select(0, tensor(local.indices))
        self_terms = self_terms * scales.index_select(0, owners) * tensor(weights)
        targets = dots(local, queries, vectors) - self_terms

        def softmax_loss(negatives: Tensor, bias: NDArray[np.float32]) -> Tensor:
            """The softmax loss of each like, given each user's sum of exp(negative's logit)."""
            logits = targets + tensor(bias[likes.indices])
            return functional.softplus(negatives.log().index_select(0, owners) - logits)

        losses = softmax_loss(self._negative_sums(queries, vectors, local, drawn, used), self._bias)
        if skips.nnz:
            shown = dots(used.columns(skips), queries, vectors)
            shown = shown + tensor(self._log_odds[skips.indices])
            negatives = queries.new_full((len(users),), 1e-20)
            negatives = negatives.index_add(0, tensor(row_numbers(skips)), shown.exp())
            losses = losses + settings.skip_weight * softmax_loss(negatives, self._log_odds)

        has_context = context.sum(axis=1)[rows] > weights
        shares = has_context * np.diff(likes.indptr)[rows] ** -_HEAVY_USER_DAMPING
        return losses @ tensor((shares / max(shares.sum(), 1e-9)).astype(np.float32))

    def _negative_sums(
        self,
        queries: Tensor,
        vectors: Tensor,
        likes: csr_array,
        drawn: NDArray[np.intp],
        used: Renumbering,
    ) -> Tensor:
        """[users]: Σ exp(logit) of negative samples, which a group shares to save work."""
        places = used.places[drawn]
        samples = vectors.index_select(0, torch.as_tensor(places.ravel(), device=queries.device))
        parts = zip(queries.split(_USERS_PER_GROUP), samples.split(drawn.shape[1]), strict=True)
        sums: list[Tensor] = []
        for group, (group_queries, sample) in enumerate(parts):
            first = group * _USERS_PER_GROUP
            liked = likes[first : first + _USERS_PER_GROUP][:, places[group]].toarray()
            bias = queries.new_tensor(self._drawn_bias[drawn[group]] + _MASKED_LOGIT * liked)
            sums.append(torch.addmm(bias, group_queries, sample.T).exp().sum(dim=1))
        return torch.cat(sums)
