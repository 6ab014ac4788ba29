"""Fits, on held-out rows, how much taste, popularity, trend and recency count in this log."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..base import Tables
from ..data.graph import Graph, Rows
from ..nn.optimizers import minimise
from ..nn.sparse import matrix, normalize, row_numbers, weighted_sums
from .bias import Counts, ItemBias
from .forecast import Forecast, fit_forecast
from .head import Head
from .objective import stratified_draws

_MAX_ROWS = 50_000
_MAX_TARGETS = 4000
_NEGATIVES = 400
_RANKING_WEIGHT = 0.15
_TIMED_POWER = 0.5
_FORECAST_POWER = 0.25
_BOUND = 6.0

_T = TypeVar("_T")


class Adaptation:
    def __init__(self, graph: Graph, tables: Tables, head: Head, bias: ItemBias, cap: int) -> None:
        self._graph, self._head, self._bias, self._cap = graph, head, bias, cap
        self._history, self._vectors = tables.history_vectors.float(), tables.vectors
        self._counts = Counts(graph, self._vectors.device)

    def fit(self, held_out: Rows, rng: np.random.Generator) -> None:
        graph, head, bias = self._graph, self._head, self._bias
        rows = graph.personal(held_out)
        rows = rows[rng.permutation(len(rows))[:_MAX_ROWS]]
        targets = graph.fresh_likes(rows)
        targets = targets[graph.outcomes[0][targets.items] > 0][:_MAX_TARGETS]
        if not len(targets):
            return
        # Other held-out rows ask another question than what will be clicked next.
        looks_ahead = graph.timed and np.median(targets.times) > graph.rows.times.max()
        if looks_ahead and not graph.has_impressions and (forecast := fit_forecast(graph, rng)):
            self._weigh(forecast, targets, rng)
            return
        if graph.timed:
            bias.choose_half_life(graph, held_out[held_out.clicked])
        scalars = [head.log_length, head.recency, bias.count_weights, bias.trend_weights]
        ranking = self._ranking_loss(targets, rng, _TIMED_POWER if graph.timed else 0)
        if not graph.has_impressions and (
            graph.timed or not (graph.labelled and rows.has_negatives)
        ):
            minimise(lambda: ranking(bias(self._counts)), scalars, len(targets) // 4, _BOUND)
            return
        clicks = self._click_loss(rows)

        def loss() -> Tensor:
            biases = bias(self._counts)
            if graph.judged_by == "auc":
                return clicks(biases)
            return clicks(biases) + _RANKING_WEIGHT * ranking(biases)

        minimise(loss, [*scalars, head.calibration.weights], len(rows), _BOUND)

    def _weigh(self, forecast: Forecast, targets: Rows, rng: np.random.Generator) -> None:
        """Fit only how much taste and the forecast count, which one moment can show."""
        self._bias.follow(forecast, 1)
        biases = self._bias(self._counts)
        ranking = self._ranking_loss(targets, rng, _FORECAST_POWER)
        log_weight = biases.new_zeros(())
        scalars = [self._head.log_length, self._head.recency, log_weight]
        # One user's likes tend to come together, so it is the users who count as evidence.
        evidence = len(np.unique(targets.users)) // 4
        minimise(lambda: ranking(log_weight.exp() * biases), scalars, evidence, _BOUND)
        self._bias.follow(forecast, float(log_weight.exp()))

    def _click_loss(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        users, owners = np.unique(rows.users, return_inverse=True)
        items, vectors = self._tensor(rows.items), self._vectors[self._tensor(rows.items)]
        degree = self._tensor(self._graph.likes.lengths[rows.users])
        cosines = self._of_directions(users, lambda units: (units[owners] * vectors).sum(dim=1))

        def loss(biases: Tensor) -> Tensor:
            scores = self._head.length(degree).float() * cosines() + biases.index_select(0, items)
            return self._head.calibration.loss(scores, degree, self._tensor(rows.clicked))

        return loss

    def _ranking_loss(
        self, targets: Rows, rng: np.random.Generator, power: float
    ) -> Callable[[Tensor], Tensor]:
        """Falls as held-out likes rise above sampled negatives. A power of 0 gives the log loss."""
        graph = self._graph
        users, owners, repeats = np.unique(targets.users, return_inverse=True, return_counts=True)
        shares = functional.normalize(self._tensor(repeats[owners] ** -0.5).float(), p=1, dim=0)

        popularity = self._bias(self._counts) if graph.timed else self._counts.features[:, 0]
        chances = (0.75 * popularity).double().softmax(dim=0).cpu().numpy()
        [negatives] = stratified_draws(chances.cumsum(), (1, _NEGATIVES), rng)
        ruled_out = matrix(graph.likes.take(users), graph.items)[:, negatives].toarray() > 0
        np.logical_or.at(ruled_out, owners, targets.items[:, None] == negatives)
        corrections = -np.log(_NEGATIVES * chances[negatives]) - 50 * ruled_out
        corrections = self._tensor(corrections.astype(np.float32))

        items, negatives, owners = map(self._tensor, (targets.items, negatives, owners))
        degree = self._tensor(graph.likes.lengths[users])
        own_vectors, rival_vectors = self._vectors[items], self._vectors[negatives]
        cosines = self._of_directions(
            users,
            lambda units: (
                (units[owners] * own_vectors).sum(dim=1),
                units @ rival_vectors.T,
            ),
        )

        def loss(biases: Tensor) -> Tensor:
            (own, others), length = cosines(), self._head.length(degree).float()
            total = (length[:, None] * others + biases[negatives] + corrections).logsumexp(dim=1)
            margins = length[owners] * own + biases[items] - total[owners]
            log_chances = functional.logsigmoid(margins)
            if not power:
                return -log_chances @ shares
            # Trends are decided at the top, for which a mean root cares more than the mean log.
            return -((power * log_chances).exp() @ shares).log() / power

        return loss

    def _of_directions(
        self, users: NDArray[np.int32], use: Callable[[Tensor], _T]
    ) -> Callable[[], _T]:
        """A function of the users' unit queries. Without times they never change."""
        likes = matrix(self._graph.likes.take(users, self._cap), self._graph.items)
        if not self._graph.timed:
            fixed = use(normalize(weighted_sums(likes, self._history)))
            return lambda: fixed
        ranks = self._tensor(np.arange(likes.nnz) - likes.indptr[row_numbers(likes)])
        return lambda: use(
            normalize(weighted_sums(likes, self._history, self._head.rank_weights()[ranks]))
        )

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.as_tensor(array, device=self._vectors.device)
