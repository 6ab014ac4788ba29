"""Top-N lists, for all the requests of a batch at once."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.head_inputs import RERANK_DEPTH
from ..requests import BatchRecommend, Recommend
from ..scoring.retrieval import NOTHING, Search, fill
from ..scoring.scorer import Scorer, probability
from ..search.top_k import Ranking


def recommend(
    scorer: Scorer, asked: Sequence[tuple[Recommend, int]], seen_days: float | None
) -> list[dict[str, Any] | InputError]:
    """Answer each request for its row of the scorer."""
    pages, refusals = _pages(scorer, asked, seen_days)
    entries = [
        {"item": item, "score": score, "title": title}
        for item, score, title in zip(*_columns(scorer, pages), strict=True)
    ]
    replies: list[dict[str, Any] | InputError] = []
    end, release = 0, scorer.loaded.release.id
    for number, ((request, row), (items, _)) in enumerate(zip(asked, pages, strict=True)):
        start, end = end, end + len(items)
        own, source = entries[start:end], _source(scorer, row)
        reply = {"user": request.user, "items": own, "source": source, "release": release}
        replies.append(refusals.get(number, reply))
    return replies


def lists(
    scorer: Scorer, request: BatchRecommend, rows: Sequence[int], seen_days: float | None
) -> dict[str, Any]:
    """What `recommend` gives, without an object for each entry."""
    plain = Recommend(k=request.k)
    pages, _ = _pages(scorer, [(plain, row) for row in rows], seen_days)
    return {
        "lengths": [len(items) for items, _ in pages],
        "sources": [_source(scorer, row) for row in rows],
        **dict(zip(("items", "scores", "titles"), _columns(scorer, pages), strict=True)),
    }


def _source(scorer: Scorer, row: int) -> str:
    return "personal" if scorer.histories.personal[row] else "popular"


def _columns(
    scorer: Scorer, pages: Sequence[Ranking]
) -> tuple[list[str], list[float], list[str | None]]:
    items, logits = map(np.concatenate, zip(*pages, strict=True))
    ids, titles, items = scorer.loaded.catalogue.ids, scorer.loaded.catalogue.titles, items.tolist()
    return [ids[n] for n in items], probability(logits).tolist(), [titles[n] for n in items]


def _pages(
    scorer: Scorer, asked: Sequence[tuple[Recommend, int]], seen_days: float | None
) -> tuple[list[Ranking], dict[int, InputError]]:
    """A page for each request, which is empty for those that are refused."""
    seen_since = None if seen_days is None else time.time() - seen_days * 86_400
    searches: list[Search] = []
    whole: list[Search] = []
    refusals: dict[int, InputError] = {}
    for number, (request, row) in enumerate(asked):
        try:
            search = _search_for(scorer, request, row, seen_since)
            if request.candidates is None:
                whole.append(search)
            else:
                search.ranking = _rank_candidates(scorer, request.candidates, search)
        except InputError as error:
            refusals[number], search = error, Search(row, 0, (), NOTHING[0])
        searches.append(search)
    fill(scorer, whole)
    if scorer.loaded.manifest.reranker and whole:
        _rerank(scorer, whole)
    pairs = zip(asked, searches, strict=True)
    return [_page(scorer, request, *search.ranking) for (request, _), search in pairs], refusals


def _search_for(scorer: Scorer, request: Recommend, row: int, seen_since: float | None) -> Search:
    filters = tuple(request.filter)
    if filters:
        scorer.loaded.eligible(filters)  # A bad filter must fail its own request, not the batch.
    excluded = scorer.histories.seen(row, np.inf if request.include_seen else seen_since)
    if request.exclude:
        unwanted = scorer.loaded.catalogue.positions(request.exclude)
        excluded = np.union1d(excluded, unwanted[unwanted >= 0])
    depth = request.offset + request.k
    if request.diversity or scorer.loaded.manifest.reranker:
        depth = -(-depth // RERANK_DEPTH) * RERANK_DEPTH
    return Search(row, depth, filters, excluded)


def _rank_candidates(scorer: Scorer, candidates: Sequence[str], search: Search) -> Ranking:
    items = np.setdiff1d(scorer.loaded.catalogue.positions(candidates), search.excluded)
    items = items[(items >= 0) & scorer.loaded.eligible(search.filters).allows(items)]
    logits = scorer.logits(np.full(len(items), search.row), items)
    order = np.argsort(-logits, kind="stable")
    return items[order], logits[order]


def _rerank(scorer: Scorer, searches: Sequence[Search]) -> None:
    found = [search.ranking[0] for search in searches]
    counts = [len(items) for items in found]
    rows = np.repeat([search.row for search in searches], counts)
    all_logits = np.split(scorer.logits(rows, np.concatenate(found)), np.cumsum(counts)[:-1])
    for search, items, logits in zip(searches, found, all_logits, strict=True):
        order = np.lexsort((items, -logits, np.arange(len(items)) // RERANK_DEPTH))
        search.ranking = items[order], logits[order]


def _page(
    scorer: Scorer, request: Recommend, items: NDArray[Any], logits: NDArray[np.float64]
) -> Ranking:
    end = min(request.offset + request.k, len(items))
    if not request.diversity:
        if request.offset or end < len(items):
            items, logits = items[request.offset : end], logits[request.offset : end]
        # The exact search may have found, further down, what the index missed.
        if (index := scorer.loaded.index) and end > index.depth:
            order = np.argsort(-logits, kind="stable")
            return items[order], logits[order]
        return items, logits
    places: list[int] = []
    for start in range(request.offset // RERANK_DEPTH * RERANK_DEPTH, end, RERANK_DEPTH):
        tier = slice(start, start + RERANK_DEPTH)
        vectors = scorer.loaded.catalogue.vectors.rotated(items[tier])
        picks = _diverse_order(
            vectors, logits[tier], request.diversity, min(end - start, RERANK_DEPTH)
        )
        places += [start + pick for pick in picks[max(request.offset - start, 0) :]]
    return items[places], logits[places]


def _diverse_order(
    vectors: NDArray[np.float32], logits: NDArray[np.float64], diversity: float, count: int
) -> list[int]:
    """Maximal marginal relevance: each pick trades its score against its likeness to those made."""
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    relevance = (logits - logits.min()) / max(np.ptp(logits), 1e-12)
    likeness = np.zeros(len(logits))
    picks: list[int] = []
    for _ in range(count):
        merit = (1 - diversity) * relevance - diversity * likeness
        merit[picks] = -np.inf
        picks.append(int(merit.argmax()))
        likeness = np.maximum(likeness, units @ units[picks[-1]])
    return picks
