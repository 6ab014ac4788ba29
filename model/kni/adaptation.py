"""Fits, on held-out rows, the weights of personal preference, popularity, trend and recency."""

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
from .bias import BiasInputs, ItemBias
from .forecast import Forecast, fit_forecast
from .head import KniHead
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
    def __init__(self, graph: Graph, tables: Tables, head: KniHead, bias: ItemBias) -> None:
        self._graph, self._head, self._bias = graph, head, bias
        self._history, self._vectors = tables.history_vectors.float(), tables.vectors
        self._counts = BiasInputs(graph, self._vectors.device)

    def fit(self, held_out: Rows, rng: np.random.Generator) -> None:
        graph, head, bias = self._graph, self._head, self._bias
        rows = graph.personal(held_out)
        rows = rows[rng.permutation(len(rows))[:_MAX_ROWS]]
        targets = graph.fresh_likes(rows)
        targets = targets[graph.outcomes[0][targets.items] > 0][:_MAX_TARGETS]
        if not len(targets):
            return
        # A forecast suits only held-out rows that come after the training rows.
        looks_ahead = graph.timed and np.median(targets.times) > graph.rows.times.max()
        if looks_ahead and not graph.has_impressions and (forecast := fit_forecast(graph, rng)):
            self._fit_to_forecast(forecast, targets, rng)
            return
        if graph.timed:
            bias.choose_half_life(graph, held_out[held_out.clicked])
        scalars = [head.log_length, head.recency, bias.count_weights, bias.trend_weights]
        ranking = self._ranking_loss(targets, rng, _TIMED_POWER if graph.timed else 0)
        has_labels = not graph.timed and graph.labelled and rows.has_negatives
        if not (graph.has_impressions or has_labels):
            minimise(lambda: ranking(bias(self._counts)), scalars, len(targets) // 4, _BOUND)
            return
        clicks = self._click_loss(rows)

        def loss() -> Tensor:
            biases = bias(self._counts)
            if graph.main_metric == "auc":
                return clicks(biases)
            return clicks(biases) + _RANKING_WEIGHT * ranking(biases)

        minimise(loss, [*scalars, head.calibration.weights], len(rows), _BOUND)

    def _fit_to_forecast(self, forecast: Forecast, targets: Rows, rng: np.random.Generator) -> None:
        """Fit only the weights of the query and the forecast; one period cannot show more."""
        self._bias.use_forecast(forecast, 1)
        biases = self._bias(self._counts)
        ranking = self._ranking_loss(targets, rng, _FORECAST_POWER)
        log_weight = biases.new_zeros(())
        scalars = [self._head.log_length, self._head.recency, log_weight]
        # One user's likes tend to come together, so it is the users who count as evidence.
        evidence = len(np.unique(targets.users)) // 4
        minimise(lambda: ranking(log_weight.exp() * biases), scalars, evidence, _BOUND)
        self._bias.use_forecast(forecast, float(log_weight.exp()))

    def _click_loss(self, rows: Rows) -> Callable[[Tensor], Tensor]:
        users, owners = np.unique(rows.users, return_inverse=True)
        items, vectors = self._tensor(rows.items), self._vectors[self._tensor(rows.items)]
        degree = self._tensor(self._graph.likes.lengths[rows.users])
        cosines = self._of_unit_queries(users, lambda units: (units[owners] * vectors).sum(dim=1))

        def loss(biases: Tensor) -> Tensor:
            scores = self._head.length(degree).float() * cosines() + biases.index_select(0, items)
            return self._head.calibration.loss(scores, degree, self._tensor(rows.clicked))

        return loss

    def _ranking_loss(
        self, targets: Rows, rng: np.random.Generator, power: float
    ) -> Callable[[Tensor], Tensor]:
        """Build a loss of held-out likes against negative samples. Power 0 gives log loss."""
        graph = self._graph
        users, owners, repeats = np.unique(targets.users, return_inverse=True, return_counts=True)
        shares = functional.normalize(self._tensor(repeats[owners] ** -0.5).float(), p=1, dim=0)

        popularity = self._bias(self._counts) if graph.timed else self._counts.features[:, 0]
        chances = (0.75 * popularity).double().softmax(dim=0).cpu().numpy()
        [negatives] = stratified_draws(chances.cumsum(), (1, _NEGATIVES), rng)
        masked = matrix(graph.likes.take(users), graph.items)[:, negatives].toarray() > 0
        np.logical_or.at(masked, owners, targets.items[:, None] == negatives)
        corrections = -np.log(_NEGATIVES * chances[negatives]) - 50 * masked
        corrections = self._tensor(corrections.astype(np.float32))

        items, negatives, owners = map(self._tensor, (targets.items, negatives, owners))
        degree = self._tensor(graph.likes.lengths[users])
        positives, sampled = self._vectors[items], self._vectors[negatives]
        cosines = self._of_unit_queries(
            users, lambda units: ((units[owners] * positives).sum(dim=1), units @ sampled.T)
        )

        def loss(biases: Tensor) -> Tensor:
            (positive, others), length = cosines(), self._head.length(degree).float()
            total = (length[:, None] * others + biases[negatives] + corrections).logsumexp(dim=1)
            margins = length[owners] * positive + biases[items] - total[owners]
            log_chances = functional.logsigmoid(margins)
            if not power:
                return -log_chances @ shares
            # A power mean weighs the top of the list, where trends matter, more than a log does.
            return -((power * log_chances).exp() @ shares).log() / power

        return loss

    def _of_unit_queries(
        self, users: NDArray[np.int32], use: Callable[[Tensor], _T]
    ) -> Callable[[], _T]:
        """Wrap `use` of the unit queries [users, dim], which are constant in an untimed log."""
        likes = matrix(self._graph.likes.take(users, self._head.max_neighbours), self._graph.items)
        if not self._graph.timed:
            fixed = use(normalize(weighted_sums(likes, self._history)))
            return lambda: fixed
        ranks = self._tensor(np.arange(likes.nnz) - likes.indptr[row_numbers(likes)])
        weights = self._head.rank_weights
        return lambda: use(normalize(weighted_sums(likes, self._history, weights()[ranks])))

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.as_tensor(array, device=self._vectors.device)
