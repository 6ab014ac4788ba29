"""Top-N lists.

A second stage, a ranker and diversity reorder the ranking within tiers of items. The tiers do
not depend on the page that is requested, so pages never overlap.
"""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.head_inputs import RERANK_DEPTH
from ..release.loaded import LoadedRelease
from ..replies import ListSource, RankedColumns, RankedList, ScoredItem
from ..requests import BatchRecommend, Recommend
from ..scoring.retrieval import NOTHING, Search, retrieve, set_aside
from ..scoring.scorer import Scorer, probability
from ..search.top_k import Ranking


def recommend(
    scorer: Scorer, batch: Sequence[tuple[Recommend, int]], seen_days: float | None
) -> list[RankedList | InputError]:
    """Answer each request for its row of the scorer."""
    pages, errors = _pages(scorer, batch, seen_days)
    entries: list[ScoredItem] = [
        {"item": item, "score": score, "title": title}
        for item, score, title in zip(*_columns(scorer, pages), strict=True)
    ]
    replies: list[RankedList | InputError] = []
    end, release = 0, scorer.loaded.release.id
    for number, ((request, row), (items, _)) in enumerate(zip(batch, pages, strict=True)):
        start, end = end, end + len(items)
        reply: RankedList = {
            "user": request.user,
            "items": entries[start:end],
            "source": scorer.source(row),
            "release": release,
        }
        replies.append(errors.get(number, reply))
    return replies


def recommend_in_columns(
    scorer: Scorer, request: BatchRecommend, rows: Sequence[int], seen_days: float | None
) -> RankedColumns:
    """The same lists as `recommend` gives, without the cost of an object for each entry."""
    plain = Recommend(k=request.k)
    pages, _ = _pages(scorer, [(plain, row) for row in rows], seen_days)
    items, scores, titles = _columns(scorer, pages)
    lengths = [len(page) for page, _ in pages]
    sources: list[ListSource] = [scorer.source(row) for row in rows]
    return RankedColumns(
        lengths=lengths, sources=sources, items=items, scores=scores, titles=titles
    )


def _columns(
    scorer: Scorer, pages: Sequence[Ranking]
) -> tuple[list[str], list[float], list[str | None]]:
    items, logits = map(np.concatenate, zip(*pages, strict=True))
    ids, titles, items = scorer.loaded.catalogue.ids, scorer.loaded.catalogue.titles, items.tolist()
    return [ids[n] for n in items], probability(logits).tolist(), [titles[n] for n in items]


def _pages(
    scorer: Scorer, batch: Sequence[tuple[Recommend, int]], seen_days: float | None
) -> tuple[list[Ranking], dict[int, InputError]]:
    """A page for each request, which is empty if it failed, and the errors by request number."""
    seen_since = None if seen_days is None else time.time() - seen_days * 86_400
    searches: list[Search] = []
    open_ended: list[Search] = []
    errors: dict[int, InputError] = {}
    for number, (request, row) in enumerate(batch):
        try:
            search = _search_for(scorer, request, row, seen_since)
            if request.candidates is None and not request.only_seen:
                open_ended.append(search)
            else:
                search.ranking = _rank(scorer, _candidates(scorer, request, row), search)
        except InputError as error:
            errors[number], search = error, Search(row, 0, (), NOTHING[0])
        searches.append(search)
    if scorer.loaded.rerank_depth and open_ended:
        _retrieve_and_rerank(scorer, open_ended)
    else:
        retrieve(scorer, open_ended)
    pairs = zip(batch, searches, strict=True)
    return [_page(scorer, request, *search.ranking) for (request, _), search in pairs], errors


def _search_for(scorer: Scorer, request: Recommend, row: int, seen_since: float | None) -> Search:
    filters = tuple(request.filter)
    if filters:
        scorer.loaded.eligible(filters)  # A bad filter must fail its own request, not the batch.
    if request.only_seen and request.include_seen is False:
        raise InputError("cannot be true when include_seen is false", field="only_seen")
    if request.include_seen or request.only_seen:
        excluded = NOTHING[0]
    else:
        all_seen = request.include_seen is False or not scorer.loaded.manifest.serving.in_order
        excluded = scorer.histories.seen(row, seen_since, returning=all_seen)
    if request.exclude or request.cart:
        unwanted = scorer.loaded.catalogue.positions([*request.exclude, *request.cart])
        excluded = np.union1d(excluded, unwanted[unwanted >= 0])
    return Search(row, retrieval_depth(scorer.loaded, request), filters, excluded, request.context)


def retrieval_depth(loaded: LoadedRelease, request: Recommend) -> int:
    """How many items the first stage must retrieve."""
    depth = request.offset + request.k
    tier = RERANK_DEPTH if request.diversity else loaded.rerank_depth or 1
    return -(-depth // tier) * tier


def _candidates(scorer: Scorer, request: Recommend, row: int) -> NDArray[np.int32]:
    entries, span = scorer.histories.entries, scorer.histories.span(row)
    bought = scorer.loaded.event_types.purchases[entries.types[span]]
    liked = entries.items[span][entries.liked[span] & bought]
    if request.candidates is None:
        return liked
    listed = scorer.loaded.catalogue.positions(request.candidates)
    return np.intersect1d(listed, liked) if request.only_seen else listed


def _rank(scorer: Scorer, candidates: NDArray[np.int32], search: Search) -> Ranking:
    items = np.setdiff1d(candidates, search.excluded)
    items = items[(items >= 0) & scorer.loaded.eligible(search.filters).allows(items)]
    logits = scorer.logits(
        np.full(len(items), search.row), items, ([search.context or {}], len(items))
    )
    order = np.argsort(-logits, kind="stable")
    return items[order], logits[order]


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
    rows = np.repeat([search.row for search in searches], counts)
    contexts = [search.context or {} for search in searches], counts
    logits = np.split(scorer.logits(rows, np.concatenate(found), contexts), np.cumsum(counts)[:-1])
    for search, items, own in zip(searches, found, logits, strict=True):
        places = np.arange(len(items)) - (len(items) - len(search.ranking[0]))
        order = np.lexsort((items, -own, places.clip(min=0) // loaded.rerank_depth))
        search.ranking = items[order], own[order]


def _page(
    scorer: Scorer, request: Recommend, items: NDArray[Any], logits: NDArray[np.float64]
) -> Ranking:
    end = min(request.offset + request.k, len(items))
    if not request.diversity:
        if request.offset or end < len(items):
            items, logits = items[request.offset : end], logits[request.offset : end]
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
    """Maximal marginal relevance: each pick trades score against similarity to earlier picks."""
    units = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    relevance = (logits - logits.min()) / max(np.ptp(logits), 1e-12)
    similarity = np.zeros(len(logits))
    picks: list[int] = []
    for _ in range(count):
        gain = (1 - diversity) * relevance - diversity * similarity
        gain[picks] = -np.inf
        picks.append(int(gain.argmax()))
        similarity = np.maximum(similarity, units @ units[picks[-1]])
    return picks
