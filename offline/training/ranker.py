"""Trains the ranker on a log's impressions and context, and blends a model's score into it.

The model has learned its training rows, so only the held-out ones show what its score is worth.
The network needs no such score, and therefore learns from all the rows.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.optimize
import torch
from numpy.typing import NDArray
from scipy.special import expit

from ...common.context import ContextField, first_codes
from ...common.impressions import CLICKS_COUNT_FOR, UsualTraffic
from ...model.base import AnyModel
from ...model.data.graph import Rows
from ...model.ranker.context_effects import Affinities, exposures_of, with_exposures
from ...model.ranker.network import ClickNetwork, Ranker, terms
from ...model.ranker.timeline import ImpressionLog, Launches
from ..data.corpus import Corpus
from ..evaluation.validation import EvalResult, Validation

_MAX_ROWS = 1_000_000
_MAX_COUNTED_ROWS = 10_000_000
_WARM_UP_SHARE = 0.02
"""The counts of a log's first rows are empty only because the log has just begun."""
# A site reports an impression only once it is over, so half of the rows learn from stale counts.
_MAX_DELAY = 600.0
_NEW_FOR, _NEW_SHARE = 3000, 0.2
"""An item is new for so many impressions, and such items get at least this share of the rows."""
_BLEND_PRIOR = 4.0
_PAIRS_PER_RUN = 1 << 14


@dataclass(frozen=True)
class TrainedRanker:
    module: Ranker
    fields: list[ContextField]
    affinities: Affinities
    impressions: Rows | None
    """What the counts start from, in order of time, or None if the ranker reads none."""
    usual: UsualTraffic | None


def train_ranker(
    corpus: Corpus, model: AnyModel, validation: Validation, popular: tuple[float, float]
) -> tuple[TrainedRanker, EvalResult]:
    """The ranker for all the rows, and the held-out result of one that has not seen those.

    `model` is the one that was validated, and `popular` calibrates its users with no likes.
    """
    whole, counted = corpus.graph, corpus.graph.has_impressions
    timeline = Rows.joined(whole.rows, corpus.validation) if corpus.validation else whole.rows
    parts = _Parts(corpus, model, model.graph.rows, timeline if whole.timed else model.graph.rows)
    with torch.no_grad():
        predictor = validation.predictor(model)

    @torch.no_grad()
    def terms_of(rows: Rows, *, as_strangers: bool = False) -> NDArray[np.float64]:
        """For rows whose users are moments."""
        users = np.full_like(rows.users, -1) if as_strangers else rows.users
        scores = predictor.scores(users, rows.items, popular, taste=counted)
        scores *= model.settings.taste or not counted
        return parts.terms(validation.moments.of_users(rows), scores)

    # Few held-out users are new, so the weights for those come from all, with their likes hidden.
    everyone, personal = validation.all_rows, validation.rows
    cold = _blend(terms_of(everyone, as_strangers=True), everyone.clicked, has_network=counted)
    warm = _blend(terms_of(personal), personal.clicked, has_network=counted)
    result = validation.evaluate_ranked(predictor, lambda rows: terms_of(rows) @ warm)
    blend = np.stack([cold, warm])
    return (
        parts.ranker(blend) if model.graph is whole else ranker_with(blend, corpus, model)
    ), result


def ranker_with(blend: NDArray[Any], corpus: Corpus, model: AnyModel) -> TrainedRanker:
    """The ranker for all the rows, with weights that were fitted on held-out ones."""
    return _Parts(corpus, model, corpus.graph.rows, corpus.graph.rows).ranker(blend)


class _Parts:
    """What a ranker learns from some rows. The counts come from `timeline`, which may go on."""

    def __init__(self, corpus: Corpus, model: AnyModel, rows: Rows, timeline: Rows) -> None:
        graph, self.fields = corpus.graph, corpus.context or []
        self._timed, self._tensor, self._seed = graph.timed, model.tensor, model.settings.seed
        self._device = model.device
        self.network = self.impressions = self.usual = None
        if counted := graph.has_impressions:
            self.impressions = rows = self._in_order(rows)
            self.fields = with_exposures(self.fields, rows, graph.items)
            timeline = self._in_order(timeline)
            exposures = exposures_of(self.fields, timeline)
            self._log = ImpressionLog(timeline, exposures, len(rows))
            self.usual = self._log.usual
            self.network = self._fitted_network(rows)
        self.affinities = Affinities.of(self.fields, rows, graph.items, impressions=counted)

    def ranker(self, blend: NDArray[Any]) -> TrainedRanker:
        module = Ranker(self.network, blend).to(self._device).eval()
        return TrainedRanker(module, self.fields, self.affinities, self.impressions, self.usual)

    @torch.no_grad()
    def terms(self, rows: Rows, scores: NDArray[np.float32]) -> NDArray[np.float64]:
        """What the blend weighs, from all that came before each row."""
        features, (places, table) = np.empty((len(rows), 0), np.float32), self.affinities
        if self.network:
            known = self._log.rows.times.searchsorted(rows.times if self._timed else np.inf)
            features = self._log.features(rows.users, rows.items, np.resize(known, len(rows)))
        codes = rows.contexts.astype(np.int64)
        affinities = table[places[rows.items, None], codes + first_codes(self.fields)]
        inputs = (self._tensor(array) for array in (features, codes, scores, affinities))
        parts = zip(*(tensor.split(_PAIRS_PER_RUN) for tensor in inputs), strict=True)
        return torch.cat([terms(self.network, *part) for part in parts]).double().cpu().numpy()

    def _in_order(self, rows: Rows) -> Rows:
        """The rows that count, in order of time. A file without times may be sorted by anything."""
        rows = rows[~rows.rated]
        if not self._timed:
            rows = rows[np.random.default_rng(self._seed).permutation(len(rows))]
            rows = replace(rows, times=np.zeros(len(rows)))
        elif not rows.clicked.all():
            rows = rows[rows.times <= rows.times[~rows.clicked].max() + CLICKS_COUNT_FOR]
        return rows[rows.times.argsort(kind="stable")[-_MAX_COUNTED_ROWS:]]

    def _fitted_network(self, rows: Rows) -> ClickNetwork:
        first = max(len(rows) - _MAX_ROWS, int(_WARM_UP_SHARE * len(rows)))
        rows, known = rows[first:], np.arange(first, len(rows))
        rng = np.random.default_rng(self._seed)
        if self._timed:
            times, moments = np.unique(rows.times, return_inverse=True)
            delays = rng.uniform(-_MAX_DELAY, _MAX_DELAY, len(times))
            known = self._log.rows.times.searchsorted(times - delays.clip(min=0))[moments]
        launches = self._launches(rows, known, rng)
        features = self._log.features(rows.users, rows.items, known, launches)
        torch.manual_seed(self._seed)
        codes, clicked = self._tensor(rows.contexts).long(), self._tensor(rows.clicked)
        network = ClickNetwork(self.fields, features).to(codes.device)
        network.fit(self._tensor(features), codes, clicked, self._tensor(launches.lifts).float())
        return network

    def _launches(self, rows: Rows, known: NDArray[np.intp], rng: np.random.Generator) -> Launches:
        """Where few items are launched, some pretend to be, as hits and as flops.

        The network would otherwise hold every new item to the narrow range of the old ones.
        """
        early = self._log.rows.items[: len(self._log.rows) // 4]
        chosen = rng.random(len(rows)) < _NEW_SHARE - np.isin(rows.items, early, invert=True).mean()
        depths = (_NEW_FOR ** rng.random(len(rows))).astype(np.intp) - 1
        return Launches(np.where(chosen, depths, known), chosen * rng.normal(size=len(rows)))


def _blend(
    parts: NDArray[np.float64], clicked: NDArray[np.bool_], *, has_network: bool
) -> NDArray[np.float64]:
    """The weight of each term, by logistic regression. With few rows, they stay near a default."""
    fields = parts.shape[1] - 4
    usual = np.array([has_network, not has_network, 0, 0, *[0.5] * fields], float)

    def loss(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits, change = parts @ weights, weights - usual
        prior = _BLEND_PRIOR * change @ change / 2
        value = np.logaddexp(0, logits).sum() - logits @ clicked + prior
        return value, (expit(logits) - clicked) @ parts + _BLEND_PRIOR * change

    least = 0 if has_network else 0.1
    bounds = [(0, 1), (least, None), (None, None), (None, None), *[(0, 1.5)] * fields]
    weights = scipy.optimize.minimize(loss, usual, jac=True, bounds=bounds).x
    if has_network and len(parts):
        # The held-out period's own click rate is luck, so keep the level that the network gives.
        weights[3] += np.log(expit(parts[:, 0]).mean() / expit(parts @ weights).mean())
    return weights
