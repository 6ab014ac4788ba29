"""The first stage: finds each user's best items in the cheapest way that is correct.

A user with no likes needs only the most popular items. For the others, a GPU or an index may pick
the candidates. The exact search fills any places that remain, so pages never overlap. A
user's own items, where a repeat head scores them, are kept out of the search and merged in after.

The popular items and the index know nothing of boosts. So they fill only the places that no item
outside their picks could take, even with the highest boost.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ...common.histories import spans
from ...common.iterables import paged
from ..search.boosts import QueryBoosts
from ..search.queries import Queries
from ..search.top_k import Ranking, ScoredPairs
from .popular import PopularRankings
from .repeats import Repeats
from .scorer import Scorer
from .searches import Search


def retrieve(scorer: Scorer, searches: Sequence[Search]) -> None:
    """Fill in the `ranking` of each search."""
    if not (scorer.repeats and searches):
        _search(scorer, searches)
        return
    depths = np.array([search.depth for search in searches])
    own = _own_items(scorer, scorer.repeats, searches)
    _search(scorer, searches)
    items, logits = map(np.concatenate, zip(*(search.ranking for search in searches), strict=True))
    counts = np.array([len(search.ranking[0]) for search in searches])
    found = ScoredPairs(np.arange(len(searches)).repeat(counts), items, logits)
    # Where a search left optional places open, nothing is known of what comes after its last item.
    depths = np.where(counts >= depths - [search.optional for search in searches], counts, depths)
    for search, ranking in zip(searches, _merged(found, own, counts, depths), strict=True):
        search.ranking = ranking


def _merged(
    found: ScoredPairs, own: ScoredPairs, counts: NDArray[np.intp], depths: NDArray[np.intp]
) -> Iterable[Ranking]:
    """Merge own items into rankings, of which each row has `counts` pairs in `found`."""
    places = np.arange(len(found.rows)) - (counts.cumsum() - counts)[found.rows]
    # An item that an index missed comes late, and must stay there whatever the depth.
    floors = np.full((len(depths), depths.max()), -np.inf)
    floors[found.rows, places] = found.scores
    np.minimum.accumulate(floors, axis=1, out=floors)
    contends = (own.scores >= floors[np.arange(len(depths)), depths - 1][own.rows]).nonzero()[0]
    rows, items, logits = ScoredPairs.joined([own.take(contends), found])
    keys = np.concatenate([own.scores[contends], floors[found.rows, places]])
    order = np.lexsort((items * (keys == logits), keys != logits, -keys, rows))
    rankings = ScoredPairs(rows[order], items[order], logits[order]).rankings(len(depths))
    return ((i[:depth], s[:depth]) for (i, s), depth in zip(rankings, depths.tolist(), strict=True))


def set_aside(scorer: Scorer, search: Search, items: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Keep some items out of a search, and say which of them it could have listed."""
    allowed = search.allowed(scorer.loaded).allows(items)
    if len(search.excluded):
        allowed &= ~np.isin(items, search.excluded)
    search.excluded = np.concatenate([search.excluded, items])
    return allowed


def _own_items(scorer: Scorer, repeats: Repeats, searches: Sequence[Search]) -> ScoredPairs:
    """As `set_aside` for each search's own items. Returns the rest, with their logits."""
    rows = np.array([search.row for search in searches])
    numbers, places = spans(repeats.starts[rows], np.diff(repeats.starts)[rows])
    items, ends = repeats.own.items[places], numbers.searchsorted(np.arange(len(rows) + 1)).tolist()
    allowed = scorer.loaded.catalogue.visible[items]
    for search, span in zip(searches, map(slice, ends, ends[1:]), strict=False):
        if search.filters or search.mask or len(search.excluded):
            allowed[span] = set_aside(scorer, search, items[span])
        else:
            search.excluded = items[span]
    numbers, items, raw = numbers[allowed], items[allowed], repeats.raw[places[allowed]]
    if boosts := _boosts(scorer, searches, rows):
        raw = raw + boosts.of(numbers, items)
    return ScoredPairs(numbers, items.astype(np.intp), scorer.calibrated(rows[numbers], raw))


def _boosts(
    scorer: Scorer, searches: Sequence[Search], rows: NDArray[np.intp]
) -> QueryBoosts | None:
    boosts = [search.boost for search in searches]
    return QueryBoosts(boosts, scorer.scales[rows]) if any(boosts) else None


def _search(scorer: Scorer, searches: Sequence[Search]) -> None:
    loaded, personal = scorer.loaded, scorer.histories.personal
    popular = PopularRankings(scorer)
    for search in searches:
        if not personal[search.row]:
            search.extend(popular.best(search))
    if loaded.gpu or loaded.index:
        size = (loaded.gpu or loaded.search).max_queries
        shortcut = _SearchGroup.on_gpu if loaded.gpu else _SearchGroup.through_index
        suited = (
            s for s in searches if personal[s.row] and not (s.mask or (loaded.gpu and s.boost))
        )
        for group in _groups(suited, lambda s: (_depth_class(s), s.filters), size):
            shortcut(_SearchGroup(scorer, group))
    size = loaded.search.max_queries
    for group in _groups(searches, lambda s: (_depth_class(s), personal[s.row]), size):
        _SearchGroup(scorer, group, _min_depth(group)).exact()


def _min_depth(searches: Sequence[Search]) -> int | None:
    has_optional = any(search.optional for search in searches)
    return max(search.depth - search.optional for search in searches) if has_optional else None


def _depth_class(search: Search) -> int:
    """Searches of similar depth run together, so that one deep page does not slow the rest."""
    return (search.depth - search.optional >> 5).bit_length()


def _groups(
    searches: Iterable[Search], kind: Callable[[Search], Hashable], size: int
) -> Iterator[list[Search]]:
    groups: dict[Hashable, list[Search]] = defaultdict(list)
    for search in searches:
        if search.depth > search.optional:
            groups[kind(search)].append(search)
    for group in groups.values():
        yield from paged(group, size)


class _SearchGroup:
    """Searches that run together. Only the exact search accepts a mix of filters."""

    def __init__(
        self, scorer: Scorer, searches: Sequence[Search], min_depth: int | None = None
    ) -> None:
        self._scorer, self._loaded, self._searches = scorer, scorer.loaded, searches
        self._rows = np.array([search.row for search in searches])
        masks = scorer.loaded.masks([search.filters for search in searches])
        self._queries = Queries(
            scorer.projected.take(self._rows, axis=0),
            scorer.loaded.search_bias(scorer.histories.personal[searches[0].row]),
            [search.mask or mask for search, mask in zip(searches, masks, strict=True)],
            [search.excluded for search in searches],
            [search.depth for search in searches],
            boosts=_boosts(scorer, searches, self._rows),
            min_depth=min_depth,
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
        places = index.places(items.shape[1], eligible_shares)
        if boosts := self._queries.boosts:
            places = self._safe_places(items, places, boosts)
        self._take_picked(items, np.minimum(places, self._queries.depths))

    def _safe_places(
        self, picked: NDArray[np.int64], places: NDArray[np.intp], boosts: QueryBoosts
    ) -> NDArray[np.intp]:
        """How many places `picked` fills with boosts, if it fills `places` without them."""
        rows, items = np.nonzero(picked >= 0)[0], picked[picked >= 0]
        plain = np.full(picked.shape, -np.inf, np.float32)
        plain[picked >= 0] = raw = self._scorer.raw(self._rows[rows], items)
        plain.sort(axis=1)
        bars = plain[np.arange(len(plain)), -places] + boosts.ceilings
        safe = rows[raw + boosts.of(rows, items) >= bars[rows]]
        return np.minimum(np.bincount(safe, minlength=len(places)), places)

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
        raw, boosts = self._scorer.raw(self._rows[rows], items), self._queries.boosts
        return raw + boosts.of(rows, items) if boosts else raw

    def _take(self, found: ScoredPairs) -> None:
        rows, items, raw = found
        logits = ScoredPairs(rows, items, self._scorer.calibrated(self._rows[rows], raw))
        for search, ranking in zip(self._searches, logits.rankings(len(self._rows)), strict=True):
            search.extend(ranking)
