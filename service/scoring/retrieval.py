"""The first stage: finds each user's best items in the cheapest way that is correct.

A user with no likes needs only the most popular items. For the others, a GPU or an index may pick
the candidates. The exact search fills any places that remain, so pages never overlap. A
user's own items, where a repeat head scores them, are kept out of the search and merged in after.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.iterables import paged
from ..search.exact import MAX_QUERIES
from ..search.queries import Queries
from ..search.top_k import Ranking, ScoredPairs
from .repeats import Repeats
from .scorer import Scorer

NOTHING: Ranking = (np.empty(0, np.intp), np.empty(0))


@dataclass(slots=True)
class Search:
    row: int
    depth: int
    """How many places are still open."""
    filters: tuple[str, ...]
    excluded: NDArray[Any]
    ranking: Ranking = NOTHING
    """The items found so far, and their logits."""

    def extend(self, more: Ranking) -> None:
        (items, logits), self.depth = self.ranking, self.depth - len(more[0])
        if len(items):
            more = np.concatenate([items, more[0]]), np.concatenate([logits, more[1]])
        self.ranking = more
        if self.depth:
            self.excluded = np.union1d(self.excluded, more[0])


def retrieve(scorer: Scorer, searches: Sequence[Search]) -> None:
    """Fill in the `ranking` of each search."""
    if not scorer.repeats:
        _search(scorer, searches)
        return
    depths = [search.depth for search in searches]
    own = [_set_aside(scorer, scorer.repeats, search) for search in searches]
    _search(scorer, searches)
    for search, depth, ranking in zip(searches, depths, own, strict=True):
        items, logits = map(np.concatenate, zip(ranking, search.ranking, strict=True))
        # An item that an index missed comes late, and must stay there whatever the depth.
        keys = np.concatenate([ranking[1], np.minimum.accumulate(search.ranking[1])])
        best = np.lexsort((items * (keys == logits), keys != logits, -keys))[:depth]
        search.ranking = items[best], logits[best]


def _set_aside(scorer: Scorer, repeats: Repeats, search: Search) -> Ranking:
    """Keep a user's own items out of a search, and return those that it could have listed."""
    items, raw = repeats.of(search.row)
    allowed = scorer.loaded.eligible(search.filters).allows(items)
    if len(search.excluded):
        allowed &= ~np.isin(items, search.excluded)
    search.excluded = np.concatenate([search.excluded, items])
    return items[allowed], scorer.calibrated(search.row, raw[allowed])


def _search(scorer: Scorer, searches: Sequence[Search]) -> None:
    loaded, personal = scorer.loaded, scorer.histories.personal
    for search in searches:
        if not personal[search.row]:
            search.extend(_popular(scorer, search))
    if loaded.gpu or loaded.index:
        size = loaded.gpu.max_queries if loaded.gpu else MAX_QUERIES
        shortcut = _SearchGroup.on_gpu if loaded.gpu else _SearchGroup.through_index
        personalised = (search for search in searches if personal[search.row])
        for group in _groups(personalised, lambda s: (_depth_class(s), s.filters), size):
            shortcut(_SearchGroup(scorer, group))
    for group in _groups(searches, lambda s: (_depth_class(s), personal[s.row]), MAX_QUERIES):
        _SearchGroup(scorer, group).exact()


def _popular(scorer: Scorer, search: Search) -> Ranking:
    items = scorer.loaded.most_popular(search.filters)[: search.depth + len(search.excluded)]
    if len(search.excluded):
        items = items[~np.isin(items, search.excluded)][: search.depth]
    return items, scorer.popular_logits(items)


def _depth_class(search: Search) -> int:
    """Searches of similar depth run together, so that one deep page does not slow the rest."""
    return (search.depth >> 5).bit_length()


def _groups(
    searches: Iterable[Search], kind: Callable[[Search], Hashable], size: int
) -> Iterator[list[Search]]:
    groups: dict[Hashable, list[Search]] = defaultdict(list)
    for search in searches:
        if search.depth:
            groups[kind(search)].append(search)
    for group in groups.values():
        yield from paged(group, size)


class _SearchGroup:
    """Searches that run together. Only the exact search accepts a mix of filters."""

    def __init__(self, scorer: Scorer, searches: Sequence[Search]) -> None:
        self._scorer, self._loaded, self._searches = scorer, scorer.loaded, searches
        self._rows = np.array([search.row for search in searches])
        self._queries = Queries(
            scorer.projected.take(self._rows, axis=0),
            scorer.loaded.search_bias(scorer.histories.personal[searches[0].row]),
            scorer.loaded.masks([search.filters for search in searches]),
            [search.excluded for search in searches],
            [search.depth for search in searches],
        )

    def exact(self) -> None:
        self._take(self._loaded.search.best(self._queries, self._raw))

    def on_gpu(self) -> None:
        assert self._loaded.gpu
        picked, complete = self._loaded.gpu.candidates(self._queries)
        self._take_picked(picked, self._queries.depths * complete)

    def through_index(self) -> None:
        index, excluded = self._loaded.index, [search.excluded for search in self._searches]
        assert index
        picked = index.candidates(self._scorer.queries[self._rows], excluded)
        # The index does not know which items have become popular since training.
        rising = np.tile(self._loaded.rising(), (len(picked), 1))
        if rising.size:
            for extra, *known in zip(rising, excluded, picked, strict=True):
                extra[np.isin(extra, np.concatenate(known))] = -1
        items = np.concatenate([picked, rising], axis=1)
        items[~self._loaded.eligible(self._searches[0].filters).allows(items)] = -1
        eligible_shares = (items[:, : picked.shape[1]] >= 0).mean(axis=1)
        self._take_picked(items, index.places(self._queries.depths, eligible_shares))

    def _take_picked(self, picked: NDArray[np.int64], depths: NDArray[np.intp]) -> None:
        """Rank `picked` [searches, candidates] together with the items added after training."""
        picked.sort(axis=1)
        rows, places = ((picked >= 0) & (depths[:, None] > 0)).nonzero()
        items, catalogue = picked[rows, places], self._loaded.catalogue
        found = [ScoredPairs(rows, items, self._raw(rows, items))]
        if len(catalogue) > catalogue.trained_size:
            found.append(self._loaded.search.best(self._queries, self._raw, only_added=True))
        self._take(ScoredPairs.joined(found).best(depths))

    def _raw(self, rows: NDArray[np.intp], items: NDArray[np.intp]) -> NDArray[np.float32]:
        return self._scorer.raw(self._rows[rows], items)

    def _take(self, found: ScoredPairs) -> None:
        rows, items, raw = found
        logits = ScoredPairs(rows, items, self._scorer.calibrated(self._rows[rows], raw))
        for search, ranking in zip(self._searches, logits.rankings(len(self._rows)), strict=True):
            search.extend(ranking)
