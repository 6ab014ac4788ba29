"""Top-N lists."""

import itertools
import time
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.iterables import paged
from ..release.loaded import LoadedRelease
from ..replies import ListSource, RankedColumns, RankedList, ScoredItem
from ..requests import BatchRecommend, Recommend
from ..scoring.diversity import diverse_places
from ..scoring.ruled_lists import RuledList, fill
from ..scoring.rules import Rules
from ..scoring.scorer import Scorer, probability
from ..scoring.searches import NOTHING, Search
from ..scoring.stages import rank, retrieval_depth
from ..search.top_k import Ranking

# A list with rules may hold arrays as long as the catalogue, so few are built at a time.
_RULED_LISTS_PER_STEP = 64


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
) -> RankedColumns | InputError:
    """The same lists as `recommend` gives, without the cost of an object for each entry."""
    pages, errors = _pages(scorer, [(request.each, row) for row in rows], seen_days)
    if errors:
        return errors[0]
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
    loaded, seen_since = scorer.loaded, seen_cutoff(seen_days)
    pages = [NOTHING] * len(batch)
    errors: dict[int, InputError] = {}
    plain: dict[int, Search] = {}
    ruled: list[int] = []
    for number, (request, row) in enumerate(batch):
        try:
            if request.boost or request.pin or request.at_most:
                ruled.append(number)
            else:
                plain[number] = _search_for(scorer, request, row, seen_since)
        except InputError as error:
            errors[number] = error
    rank(scorer, list(plain.values()))
    for number, search in plain.items():
        pages[number] = _page(loaded, batch[number][0], search.ranking)

    for numbers in paged(ruled, _RULED_LISTS_PER_STEP) if ruled else ():
        lists, known = dict[int, RuledList](), dict[Hashable, Rules]()
        for number in numbers:
            request, row = batch[number]
            try:
                search = _search_for(scorer, request, row, seen_since)
                lists[number] = _ruled_list(loaded, request, search, known)
            except InputError as error:
                errors[number] = error
        for number, page in zip(lists, fill(scorer, list(lists.values())), strict=True):
            pages[number] = page
    return pages, errors


def seen_cutoff(seen_days: float | None) -> float | None:
    """The Unix time before which nothing counts as seen, if there is one."""
    return None if seen_days is None else time.time() - seen_days * 86_400


def _search_for(scorer: Scorer, request: Recommend, row: int, seen_since: float | None) -> Search:
    filters = tuple(request.filter)
    if filters:
        scorer.loaded.eligible(filters)  # A bad filter must fail its own request, not the batch.
    if request.only_seen and request.include_seen is False:
        raise InputError("cannot be true when include_seen is false", field="only_seen")
    excluded = scorer.histories.left_out(row, seen_since, request.only_seen or request.include_seen)
    if request.exclude or request.cart:
        unwanted = scorer.loaded.catalogue.positions([*request.exclude, *request.cart])
        excluded = np.union1d(excluded, unwanted[unwanted >= 0])
    search = Search(
        row, retrieval_depth(scorer.loaded, request), filters, excluded, request.context
    )
    if request.candidates is not None or request.only_seen:
        search.candidates = _candidates(scorer, request, row)
    return search


def _ruled_list(
    loaded: LoadedRelease, request: Recommend, search: Search, known: dict[Hashable, Rules]
) -> RuledList:
    """A pin wins over what the user has seen, but not over what the request itself rules out."""
    key = tuple(request.boost), tuple(request.pin), tuple(request.at_most)
    rules = known.get(key) or known.setdefault(key, Rules.of(request, loaded.catalogue))
    pins, ids = rules.pins, loaded.catalogue.ids
    if pins and search.filters:
        pins = list(itertools.compress(pins, search.allowed(loaded).allows(np.array(pins))))
    if unwanted := {*request.exclude, *request.cart}:
        pins = [pin for pin in pins if ids[pin] not in unwanted]
    if request.candidates is not None:
        listed = set(request.candidates)
        pins = [pin for pin in pins if ids[pin] in listed]
    return RuledList(loaded, request, rules, pins, search)


def _candidates(scorer: Scorer, request: Recommend, row: int) -> NDArray[np.int32]:
    entries, span = scorer.histories.entries, scorer.histories.span(row)
    bought = scorer.loaded.event_types.purchases[entries.types[span]]
    liked = entries.items[span][entries.liked[span] & bought]
    if request.candidates is None:
        return liked
    listed = scorer.loaded.catalogue.positions(request.candidates)
    return np.intersect1d(listed, liked) if request.only_seen else listed


def _page(loaded: LoadedRelease, request: Recommend, ranking: Ranking) -> Ranking:
    (items, logits), end = ranking, request.offset + request.k
    if request.diversity:
        order = diverse_places(loaded.catalogue.vectors, ranking, request.diversity, request.offset)
        places = list(itertools.islice(order, request.k))
        return items[places], logits[places]
    if request.offset or end < len(items):
        return items[request.offset : end], logits[request.offset : end]
    return ranking
