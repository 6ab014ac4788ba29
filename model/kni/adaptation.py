"""Fits, on held-out rows, the weights of personal preference, popularity and trend."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..data.graph import Rows
from ..data.moments import Moments
from ..data.ragged import Ragged
from ..nn.optimizers import minimise
from ..nn.sparse import matrix
from ..predictor import Predictor
from .bias import BiasInputs, ItemBias
from .forecast import Forecast, fit_forecast
from .head import KniHead
from .objective import stratified_draws
from .repeat_head import RepeatHead

_MAX_ROWS = 50_000
_MAX_TARGETS = 4000
_NEGATIVES = 400
_RANKING_WEIGHT = 0.15
_BOUND = 6.0

_FORECAST_WEIGHTS = (0.0, 0.15, 0.3, 0.6, 1.0, 1.5, 2.2, 3.3, 5.0)
_POOL = 4000
_GAINS = 1 / np.log2(np.arange(10) + 2)


class Adaptation:
    def __init__(self, predictor: Predictor, head: KniHead, bias: ItemBias) -> None:
        self._predictor, self._graph = predictor, predictor.graph
        self._head, self._bias = head, bias
        self._vectors, self._tensor = predictor.tables.vectors, predictor.model.tensor
        self._counts = BiasInputs(self._graph, self._vectors.device)

    def fit(self, held_out: Moments, rng: np.random.Generator) -> None:
        graph, bias = self._graph, self._bias
        rows = held_out.graph.personal(held_out.rows)
        rows = rows[rng.permutation(len(rows))[:_MAX_ROWS]]
        targets = held_out.graph.fresh_likes(rows)
        targets = targets[graph.outcomes[0][targets.items] > 0][:_MAX_TARGETS]
        if len(targets) and (graph.has_impressions or (graph.labelled and rows.has_negatives)):
            if graph.timed:
                bias.choose_half_life(graph, held_out.rows[held_out.rows.clicked])
            self._fit_to_labels(rows, self._ranking_loss(targets, held_out.graph.likes, rng))
            return
        # A model that predicts the next event was trained for just the job that is held out.
        if len(targets) and not self._predictor.model.in_order:
            ranking = self._ranking_loss(targets, held_out.graph.likes, rng)
            scalars = [self._head.log_length, bias.count_weights]
            minimise(lambda: ranking(bias.static(self._counts)), scalars, len(targets) // 4, _BOUND)
        if graph.timed and (forecast := fit_forecast(graph, rng)):
            bias.use_forecast(forecast, self._forecast_weight(forecast, rows[rows.clicked]))

    def _fit_to_labels(self, rows: Rows, ranking: Callable[[Tensor], Tensor]) -> None:
        head, bias, repeat_head = self._head, self._bias, self._predictor.model.repeat_head
        shift = repeat_head.habit_shift if isinstance(repeat_head, RepeatHead) else torch.zeros(())
        clicks = self._click_loss(rows, shift)

        def loss() -> Tensor:
            biases = bias(self._counts)
            if self._graph.main_metric == "auc":
                return clicks(biases)
            return clicks(biases) + _RANKING_WEIGHT * ranking(biases)

        scalars = [head.log_length, bias.count_weights, bias.trend_weights, shift]
        minimise(loss, [*scalars, head.calibration.weights], len(rows), _BOUND)

    def _forecast_weight(self, forecast: Forecast, likes: Rows) -> float:
        """The weight with the best NDCG@10, unless its gain over none could well be luck.

        A likelihood would choose too little, because a trend matters only at the top of a list.
        """
        users, owners = np.unique(likes.users, return_inverse=True)
        if len(users) < 2:
            return 0.0
        prior, trial = self._bias(self._counts), copy.deepcopy(self._bias)
        trial.use_forecast(forecast, 1)
        trend = trial(self._counts) - prior
        likely = [bias.argsort(descending=True)[:_POOL].cpu().numpy() for bias in (prior, trend)]
        pool = np.unique(np.concatenate([likes.items, *likely]))
        biases = [(prior + weight * trend)[self._tensor(pool)] for weight in _FORECAST_WEIGHTS]
        depth, parts = min(len(_GAINS), len(pool)), list[Tensor]()
        for tastes in self._predictor.tastes(users, pool):
            parts.append(torch.stack([(tastes + bias).topk(depth).indices for bias in biases]))
        lists = pool[torch.cat(parts, dim=1).cpu().numpy()]

        wanted = Ragged.of_pairs(owners, likes.items, len(users))
        ideal = _GAINS.cumsum()[wanted.lengths.clip(max=len(_GAINS)) - 1]
        ndcgs = wanted.contains(np.arange(len(users))[:, None], lists) @ _GAINS[:depth] / ideal
        best = int(ndcgs.mean(axis=1).argmax())
        gains = ndcgs[best] - ndcgs[0]
        return _FORECAST_WEIGHTS[best] if gains.mean() > 2 * gains.std() / len(users) ** 0.5 else 0

    def _click_loss(self, rows: Rows, habit_shift: Tensor) -> Callable[[Tensor], Tensor]:
        users, owners = np.unique(rows.users, return_inverse=True)
        units = self._unit_queries(users)
        items, degree = self._tensor(rows.items), self._tensor(self._predictor.degrees[rows.users])
        cosines = (units[owners] * self._vectors[items]).sum(dim=1)
        terms = self._predictor.repeat_terms(rows.users, rows.items)

        def loss(biases: Tensor) -> Tensor:
            scores = terms.score(self._head.length(degree).float() * cosines)
            scores = scores + habit_shift * (terms.habit != 0) + biases.index_select(0, items)
            return self._head.calibration.loss(scores, degree, self._tensor(rows.clicked))

        return loss

    def _ranking_loss(
        self, targets: Rows, likes: Ragged, rng: np.random.Generator
    ) -> Callable[[Tensor], Tensor]:
        """Build the log loss of held-out likes against negative samples."""
        users, owners, repeats = np.unique(targets.users, return_inverse=True, return_counts=True)
        shares = functional.normalize(self._tensor(repeats[owners] ** -0.5).float(), p=1, dim=0)

        chances = (0.75 * self._counts.features[:, 0]).double().softmax(dim=0).cpu().numpy()
        [negatives] = stratified_draws(chances.cumsum(), (1, _NEGATIVES), rng)
        masked = matrix(likes.take(users), self._graph.items)[:, negatives].toarray() > 0
        np.logical_or.at(masked, owners, targets.items[:, None] == negatives)
        corrections = -np.log(_NEGATIVES * chances[negatives]) - 50 * masked
        corrections = self._tensor(corrections.astype(np.float32))

        units = self._unit_queries(users)
        items, negatives, owners = map(self._tensor, (targets.items, negatives, owners))
        degree = self._tensor(self._predictor.degrees[users])
        positive = (units[owners] * self._vectors[items]).sum(dim=1)
        others = units @ self._vectors[negatives].T

        def loss(biases: Tensor) -> Tensor:
            length = self._head.length(degree).float()
            total = (length[:, None] * others + biases[negatives] + corrections).logsumexp(dim=1)
            margins = length[owners] * positive + biases[items] - total[owners]
            return -functional.logsigmoid(margins) @ shares

        return loss

    def _unit_queries(self, users: NDArray[np.int32]) -> Tensor:
        """[users, dim]: the queries, without the length that is being fitted."""
        length = self._head.length(self._tensor(self._predictor.degrees[users])).float()
        return self._predictor.encode_users(users)[0] / length[:, None]
