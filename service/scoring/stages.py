"""Ranks items through all of a release's stages: retrieval, then a reranker or a ranker.

The later stages reorder the first one's ranking within tiers of items. The tiers do not depend on
the page that is requested, so pages never overlap.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.head_inputs import RERANK_DEPTH
from ..release.loaded import LoadedRelease
from ..requests import Recommend
from ..search.top_k import Ranking
from .retrieval import retrieve, set_aside
from .scorer import Scorer
from .searches import NOTHING, Search


def tier_size(loaded: LoadedRelease, request: Recommend) -> int:
    """How many items at a time are reordered after retrieval. It is 1 if none are."""
    return RERANK_DEPTH if request.diversity else loaded.rerank_depth or 1


def retrieval_depth(loaded: LoadedRelease, request: Recommend) -> int:
    """How many items the first stage must retrieve."""
    tier = tier_size(loaded, request)
    return -(-(request.offset + request.k) // tier) * tier


def rank(scorer: Scorer, searches: Sequence[Search]) -> None:
    """Fill in the `ranking` of each search."""
    open_ended: list[Search] = []
    for search in searches:
        if search.candidates is None:
            open_ended.append(search)
        else:
            _rank_candidates(scorer, search, search.candidates)
    if scorer.loaded.rerank_depth and open_ended:
        _retrieve_and_rerank(scorer, open_ended)
    else:
        retrieve(scorer, open_ended)


def _rank_candidates(scorer: Scorer, search: Search, candidates: NDArray[np.int32]) -> None:
    items = np.setdiff1d(candidates, search.excluded)
    items = items[(items >= 0) & search.allowed(scorer.loaded).allows(items)]
    logits = scorer.logits(
        np.full(len(items), search.row), items, ([search.context or {}], len(items))
    )
    search.ranking = _sorted(search, items, logits, np.zeros(len(items)))


def _retrieve_and_rerank(scorer: Scorer, searches: Sequence[Search]) -> None:
    """The items that are clicked most readily now join the first tier, however new they are."""
    loaded, promising = scorer.loaded, NOTHING[0]
    if loaded.impressions:
        promising = loaded.catalogue.visible_positions_of_hashes(loaded.impressions.promising)
        promising = promising[promising >= 0]
    extras = [set_aside(scorer, search, promising) for search in searches]
    retrieve(scorer, searches)
    found = [
        np.concatenate([promising[kept], search.ranking[0]])
        for search, kept in zip(searches, extras, strict=True)
    ]
    counts = [len(items) for items in found]
    logits = np.split(
        final_logits(scorer, searches, np.concatenate(found), counts), np.cumsum(counts)[:-1]
    )
    for search, items, own in zip(searches, found, logits, strict=True):
        places = np.arange(len(items)) - (len(items) - len(search.ranking[0]))
        search.ranking = _sorted(search, items, own, places.clip(min=0) // loaded.rerank_depth)


def final_logits(
    scorer: Scorer, searches: Sequence[Search], items: NDArray[np.integer], counts: Sequence[int]
) -> NDArray[np.float64]:
    """The logits of `items`, of which each search in turn has its number in `counts`."""
    rows = np.repeat([search.row for search in searches], counts)
    return scorer.logits(rows, items, ([search.context or {} for search in searches], counts))


def _sorted(
    search: Search, items: NDArray[np.integer], logits: NDArray[np.float64], tiers: NDArray[Any]
) -> Ranking:
    if search.boost:
        logits = logits + search.boost.logits[items]
    order = np.lexsort((items, -logits, tiers))
    return items[order], logits[order]
