"""Each user's best items by the first stage, found the cheapest way that holds.

A user with no likes needs only the most popular items, and a card or an index may pick the
candidates. Whatever places those leave open, the exact search fills. It continues where they
stopped, so that pages never overlap.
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
from ..search.top_k import Ranking, Scored
from .scorer import Scorer

_MIN_ELIGIBLE_PICKS = 0.6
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


def fill(scorer: Scorer, searches: Sequence[Search]) -> None:
    """Give each search its ranking."""
    loaded, personal = scorer.loaded, scorer.histories.personal
    for search in searches:
        if not personal[search.row]:
            search.extend(_popular(scorer, search))
    if loaded.gpu or loaded.index:
        size = loaded.gpu.max_queries if loaded.gpu else MAX_QUERIES
        shortcut = _Run.on_gpu if loaded.gpu else _Run.through_index
        wanting = (search for search in searches if personal[search.row])
        for group in _groups(wanting, lambda s: (_depth_class(s), s.filters), size):
            shortcut(_Run(scorer, group))
    for group in _groups(searches, lambda s: (_depth_class(s), personal[s.row]), MAX_QUERIES):
        _Run(scorer, group).exactly()


def _popular(scorer: Scorer, search: Search) -> Ranking:
    items = scorer.loaded.most_popular(search.filters)[: search.depth + len(search.excluded)]
    if len(search.excluded):
        items = items[~np.isin(items, search.excluded)][: search.depth]
    return items, scorer.popular_logits(items)


def _depth_class(search: Search) -> int:
    """Searches of like depth go together, so that one deep page does not slow the rest."""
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


class _Run:
    """Searches done together, all personal or none. Only exact ones may differ in filters."""

    def __init__(self, scorer: Scorer, searches: Sequence[Search]) -> None:
        self._scorer, self._loaded, self._searches = scorer, scorer.loaded, searches
        self._rows = np.array([search.row for search in searches])
        self._queries = Queries(
            scorer.coded.take(self._rows, axis=0),
            scorer.loaded.search_bias(scorer.histories.personal[searches[0].row]),
            scorer.loaded.masks([search.filters for search in searches]),
            [search.excluded for search in searches],
            [search.depth for search in searches],
        )

    def exactly(self) -> None:
        self._take(self._loaded.search.best(self._queries, self._raw))

    def on_gpu(self) -> None:
        assert self._loaded.gpu
        picked, sure = self._loaded.gpu.candidates(self._queries)
        self._take_picked(picked, self._queries.depths * sure)

    def through_index(self) -> None:
        index, excluded = self._loaded.index, [search.excluded for search in self._searches]
        assert index
        picked = index.candidates(self._scorer.queries[self._rows], excluded)
        # The index does not know which items have become popular since training.
        rising = np.tile(self._loaded.rising(), (len(picked), 1))
        if rising.size:
            for own, *known in zip(rising, excluded, picked, strict=True):
                own[np.isin(own, np.concatenate(known))] = -1
        items = np.concatenate([picked, rising], axis=1)
        items[~self._loaded.eligible(self._searches[0].filters).allows(items)] = -1
        # Export measured the index on the top of the whole ranking. Where a filter or hidden items
        # take much of that away, the exact search does it all.
        sure = (items[:, : picked.shape[1]] >= 0).mean(axis=1) >= _MIN_ELIGIBLE_PICKS
        self._take_picked(items, np.minimum(self._queries.depths, sure * index.depth))

    def _take_picked(self, picked: NDArray[np.int64], depths: NDArray[np.intp]) -> None:
        """Rank the picked items, among those that were added after training."""
        picked.sort(axis=1)
        rows, places = ((picked >= 0) & (depths[:, None] > 0)).nonzero()
        items, catalogue = picked[rows, places], self._loaded.catalogue
        found = [Scored(rows, items, self._raw(rows, items))]
        if len(catalogue) > catalogue.trained_size:
            found.append(self._loaded.search.best(self._queries, self._raw, only_added=True))
        self._take(Scored.joined(found).best(depths))

    def _raw(self, rows: NDArray[np.intp], items: NDArray[np.intp]) -> NDArray[np.float32]:
        return self._scorer.raw(self._rows[rows], items)

    def _take(self, found: Scored) -> None:
        rows, items, raw = found
        logits = Scored(rows, items, self._scorer.calibrated(self._rows[rows], raw))
        for search, ranking in zip(self._searches, logits.rankings(len(self._rows)), strict=True):
            search.extend(ranking)
