"""Evaluates and calibrates a model on the held-out rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy.special
import torch
from numpy.typing import NDArray

from ...common.head_inputs import RERANK_DEPTH
from ...model.base import AnyModel, Trend
from ...model.calibration import Calibration
from ...model.data.graph import Graph, Rows
from ...model.data.moments import Moments
from ...model.data.ragged import Ragged
from ...model.predictor import Predictor
from .baselines import MOST_BOUGHT, most_popular, own_items_first
from .metrics import auc, click_metrics, has_both_labels, ndcg, ranking_metrics

DEPTH = 20
"""The length of the lists that are evaluated."""

_MAX_RANKED_USERS = 2000
# The half-life of the recent-popularity baseline, as a share of the log's duration.
_RECENT = 0.02
_MAX_RERANKED_USERS = 500
_MAX_SCORED_ROWS = 50_000
_MAX_MATCHED_PAIRS = 10_000
_MAX_RANKED_EACH_EPOCH = 10_000


@dataclass(frozen=True)
class EvalResult:
    """One recommender's lists and probabilities for the held-out rows."""

    lists: NDArray[np.int64]
    hits: NDArray[np.bool_]
    probabilities: NDArray[np.floating] | None
    """None for a baseline that only makes lists."""
    metrics: dict[str, float]


class Validation:
    """Its `users`, and those of its `rows`, are `moments`: users just before a held-out row."""

    def __init__(
        self, graph: Graph, held_out: Rows, seed: int, *, two_stages: bool, goal: int | None = None
    ) -> None:
        rng = np.random.default_rng(seed)
        self.graph = graph
        self.moments = moments = Moments.of(graph, held_out, goal, rng)
        held_out, histories = moments.rows, moments.graph
        self.sampled_negatives = not held_out.has_negatives
        if self.sampled_negatives:
            held_out = histories.with_negatives(held_out, rng)
        self.all_rows = held_out[rng.permutation(len(held_out))[:_MAX_SCORED_ROWS]]
        self.rows = histories.personal(self.all_rows)
        """The rows whose click probability is evaluated."""

        self._has_repeats = bool(graph.returning(goal).any())
        liked = histories.personal(held_out[held_out.clicked])
        liked = liked if self._has_repeats else histories.fresh_likes(liked)
        self._targets = Ragged.of_pairs(liked.users, liked.items, histories.users)
        limit = _MAX_RERANKED_USERS if two_stages else _MAX_RANKED_USERS
        self.users = rng.permutation(np.flatnonzero(self._targets.lengths))[:limit]
        """The users whose lists are evaluated."""
        self.wanted = self._targets.lengths[self.users]
        users, firsts = np.unique(liked.users, return_index=True)
        self._visits = liked[firsts[users.searchsorted(self.users)]]

    def predictor(self, model: AnyModel) -> Predictor:
        return Predictor(model, self.graph, self.moments)

    @torch.no_grad()
    def stopping_metric(self, model: AnyModel) -> float | None:
        """The metric that early stopping follows, or None if there are too few rows."""
        predictor, rows = self.predictor(model), self.rows
        if model.stops_on == "auc":
            if not has_both_labels(rows.clicked):
                return None
            return auc(predictor.logits(rows.users, rows.items), rows.clicked)
        if not len(self.users):
            return None
        # A large catalogue would cost more to rank after each epoch than to train on.
        large = self.graph.items > 2 * _MAX_RANKED_EACH_EPOCH and not model.reranker
        lists = predictor.top(self.users, 10, pool=self._pool if large else None)
        return float(ndcg(self.hits(lists), self.wanted, 10).mean())

    @cached_property
    def _pool(self) -> NDArray[np.intp]:
        """The items that the evaluated users went on to like, and the most clicked as negatives."""
        half = _MAX_RANKED_EACH_EPOCH // 2
        wanted = self._targets.take(self.users).members[:half]
        return np.union1d(wanted, np.argsort(-self.graph.clicks(), kind="stable")[:half])

    def calibrate(self, predictor: Predictor) -> None:
        rows, calibration = self.rows, predictor.model.calibration
        calibration.reset()
        scores = predictor.logits(rows.users, rows.items)
        calibration.fit(scores, predictor.degrees[rows.users], rows.clicked)

    def evaluate(self, predictor: Predictor) -> EvalResult:
        logits = predictor.logits(self.rows.users, self.rows.items)
        return self._result(predictor.top(self.users, DEPTH), logits)

    def evaluate_ranked(
        self, predictor: Predictor, rank: Callable[[Rows], NDArray[np.floating]]
    ) -> EvalResult:
        """With a ranker that gives the logits of rows. A list has the context of its first like."""
        with torch.no_grad():
            lists = predictor.top(self.users, RERANK_DEPTH)
        pairs = self._visits[np.arange(len(lists)).repeat(lists.shape[1])]
        logits = rank(replace(pairs, items=lists.clip(min=0).ravel().astype(np.int32)))
        order = np.lexsort((-logits.reshape(lists.shape), lists < 0))
        return self._result(np.take_along_axis(lists, order, axis=1)[:, :DEPTH], rank(self.rows))

    def baselines(self) -> dict[str, EvalResult]:
        results = {"popularity": self.evaluate_popularity()}
        if self.graph.timed:
            results["recent popularity"] = self.evaluate_popularity(_RECENT * self.graph.duration)
        if self._has_repeats:
            *_, popular = results.values()
            for name, by_count in (MOST_BOUGHT, True), ("their latest items", False):
                lists = own_items_first(
                    self.moments.graph, self.users, popular.lists, by_count=by_count
                )
                results[name] = self._result(lists, None)
        return results

    def evaluate_popularity(self, half_life: float = math.inf) -> EvalResult:
        popularity = Trend(half_life=half_life).popularity(self.graph)
        seen = self.moments.graph.seen.take(self.users, 0 if self._has_repeats else None)
        scale, offset = self.calibrate_popularity(popularity)
        logits = scale * popularity[self.rows.items] + offset
        return self._result(most_popular(popularity, seen, DEPTH), logits)

    @torch.no_grad()
    def carry_calibration(self, validated: AnyModel, refitted: AnyModel) -> None:
        """Calibrate a refitted model to score like the validated one on pairs that neither saw.

        The held-out rows themselves would mislead, since the refitted model has learned them.
        """
        graph, rows = refitted.graph, self.moments.of_users(self.rows[:_MAX_MATCHED_PAIRS])
        # The rows are shuffled, so this pairs each user with a typical item at random.
        users, items = rows.users, np.roll(rows.items, 1)
        kept = (self.graph.clicks()[items] > 0) & (graph.likes.lengths[users] > 0)
        kept &= ~graph.seen.contains(users, items)
        after, before = (
            Predictor(model, graph).logits(users[kept], items[kept])
            for model in (refitted, validated)
        )
        refitted.calibration.match(after, before)

    def calibrate_popularity(self, popularity: NDArray[np.floating]) -> tuple[float, float]:
        """Fit the scale and offset that turn popularity, [items], into a click logit."""
        rows, calibration = self.all_rows, Calibration()
        calibration.fit(popularity[rows.items], np.ones(len(rows), int), rows.clicked)
        scale, offset = calibration(torch.ones(1))
        return float(scale), float(offset)

    def hits(self, lists: NDArray[np.int64]) -> NDArray[np.bool_]:
        users = np.broadcast_to(self.users[:, None], lists.shape)
        return self._targets.contains(users, lists.clip(min=0)) & (lists >= 0)

    def _result(self, lists: NDArray[np.int64], logits: NDArray[np.floating] | None) -> EvalResult:
        hits, probabilities, metrics = self.hits(lists), None, dict[str, float]()
        if logits is not None:
            probabilities = scipy.special.expit(logits.astype(np.float64))
            metrics = click_metrics(probabilities, self.rows.clicked)
        metrics |= ranking_metrics(lists, hits, self.wanted, self.graph.items, (10, DEPTH))
        return EvalResult(lists, hits, probabilities, metrics)
