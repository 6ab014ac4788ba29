"""Runs the head for a batch of users and scores items for them, on every route."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...common.context import Context
from ...common.popularity import popularity
from ..release.loaded import LoadedRelease
from ..replies import ListSource
from .histories import StoredHistories
from .ranker import Pairs, Ranker
from .repeats import Repeats
from .reranker import rerank

Contexts = tuple[Sequence[Context], Sequence[int] | int]
"""Some contexts, and how many pairs in a row have each."""

_SLOTS_PER_RUN = 2048
# Beyond this logit, a probability would round to 0 or 1.
_MAX_LOGIT = 30.0


def probability(logits: NDArray[np.float64]) -> NDArray[np.float64]:
    return 1 / (1 + np.exp(-np.minimum(np.maximum(logits, -_MAX_LOGIT), _MAX_LOGIT)))


class Scorer:
    """logit = scale * (query · item vector + item bias) + offset.

    The head gives `queries` [users, dim], `scales` and `offsets` [users]. For a user with no likes
    the query is zero and the bias is popularity. A repeat head rescores a user's own items,
    and a ranker has the last word. In the methods, `rows` and `items` are [pairs].
    """

    def __init__(self, loaded: LoadedRelease, histories: StoredHistories) -> None:
        self.loaded = loaded
        self.histories = histories
        serving, count = loaded.manifest.serving, len(histories.personal)
        self._personal = np.array(histories.personal, np.intp)
        self.queries = np.zeros((count, loaded.side.vectors.shape[1]), np.float32)
        self.scales = np.full(count, serving.popular_scale)
        self.offsets = np.full(count, serving.popular_offset)
        personal = self._personal.nonzero()[0]
        for group in histories.groups(personal, _SLOTS_PER_RUN):
            rows = personal[group]
            outputs = loaded.run_head(histories.neighbourhoods(rows))
            self.queries[rows] = outputs["query"]
            self.scales[rows] = outputs["scale"]
            self.offsets[rows] = outputs["offset"]
        self.projected = loaded.catalogue.vectors.project(self.queries)

    @cached_property
    def repeats(self) -> Repeats | None:
        has_head = self.loaded.side.repeat_head is not None
        return Repeats(self.loaded, self.histories, self.projected) if has_head else None

    @cached_property
    def ranker(self) -> Ranker | None:
        return Ranker(self.loaded, self.histories.records) if self.loaded.side.ranker else None

    def source(self, row: int) -> ListSource:
        return "personal" if self.histories.personal[row] else "popular"

    def logits(
        self,
        rows: NDArray[np.intp],
        items: NDArray[np.integer],
        contexts: Contexts = ((), 0),
        hashes: NDArray[np.uint64] | None = None,
    ) -> NDArray[np.float64]:
        """The final logit for each pair. An item may be -1 if `hashes` has those of the ids."""
        if self.ranker:
            return self.ranker.logits(self.ranker_pairs(rows, items, contexts, hashes))
        return self._or_prior(rows, items)

    def ranker_pairs(
        self,
        rows: NDArray[np.intp],
        items: NDArray[np.integer],
        contexts: Contexts,
        hashes: NDArray[np.uint64] | None = None,
    ) -> Pairs:
        assert self.ranker
        loaded, scores, (given, counts) = self.loaded, self._or_prior(rows, items), contexts
        personal = self._personal[rows]
        if loaded.impressions:
            if not loaded.side.reranker:
                scores -= self.calibrated(rows, loaded.bias[1, items])
            scores *= personal & (items >= 0)
        codes = self.ranker.codes(given or [{}]).repeat(counts if given else len(rows), axis=0)
        hashes = loaded.catalogue.id_index.hashes(items) if hashes is None else hashes
        return Pairs(rows, items, hashes, codes, scores, personal)

    def _or_prior(self, rows: NDArray[np.intp], items: NDArray[np.integer]) -> NDArray[np.float64]:
        """An unknown item scores as an item with no clicks would for an unknown user."""
        if (known := items >= 0).all():
            return self._model_logits(rows, items)
        serving = self.loaded.manifest.serving
        least_popular = popularity(0, 1, serving.popularity_floor)
        logits = np.full(len(items), serving.popular_scale * least_popular + serving.popular_offset)
        logits[known] = self._model_logits(rows[known], items[known])
        return logits

    def _model_logits(
        self, rows: NDArray[np.intp], items: NDArray[np.integer]
    ) -> NDArray[np.float64]:
        """The model's logit for each pair of a row and an item, through both stages."""
        raw = self.raw(rows, items)
        if self.repeats:
            pairs, found = self.repeats.own.find(rows, items)
            raw[pairs] = self.repeats.raw[found]
        logits = self.calibrated(rows, raw)
        if self.loaded.manifest.reranker:
            personal = np.flatnonzero(self._personal[rows])
            logits[personal] = rerank(self.loaded, self.histories, rows[personal], items[personal])
        return logits

    def raw(self, rows: NDArray[np.intp], items: NDArray[np.integer]) -> NDArray[np.float32]:
        """The inner product plus the bias, for each pair of a row and an item."""
        products = self.loaded.catalogue.vectors.products(items, self.projected, rows)
        return products + self.loaded.bias[self._personal[rows], items]

    def calibrated(self, rows: NDArray[np.intp], raw: NDArray[np.float32]) -> NDArray[np.float64]:
        return self.scales[rows] * raw.astype(np.float64) + self.offsets[rows]

    def popular_logits(self, items: NDArray[np.integer]) -> NDArray[np.float64]:
        """The logits for any user with no likes."""
        serving, popularity = self.loaded.manifest.serving, self.loaded.bias[0, items]
        return serving.popular_scale * popularity.astype(np.float64) + serving.popular_offset
