"""Finds the best items of the whole catalogue, exactly, for a batch of query vectors."""

import copy
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ...common.iterables import paged
from .prefilter import Candidates, Prefilter
from .queries import Queries
from .top_k import ScoredPairs

_SMALL_CATALOGUE = 100_000
_ITEMS_PER_PREFILTER = 1 << 14
# A change to an added item rebuilds its prefilter, so theirs are smaller.
_ADDED_PER_PREFILTER = 1 << 13
# This stays finite when an error bound is subtracted, so no ineligible item can reach it.
_NO_FLOOR = -1e30

ExactScores = Callable[[NDArray[np.intp], NDArray[np.intp]], NDArray[np.float32]]


class ExactSearch:
    def __init__(self, codes: NDArray[np.int16], threads: int) -> None:
        self._threads, self._trained_size = threads, len(codes)
        self.max_queries = 32 if len(codes) <= _SMALL_CATALOGUE else 64
        """Few queries keep their scores in the CPU cache, and many share a pass over the items."""
        self._trained = [
            Prefilter(part.start, codes[part]) for part in _parts(len(codes), _ITEMS_PER_PREFILTER)
        ]
        self._added: list[Prefilter] = []

    def with_added(
        self, count: int, codes: Callable[[slice], NDArray[np.int16]], changed: NDArray[np.intp]
    ) -> Self:
        """A copy that also searches `count` items added since training, numbered from 0.

        `codes` gives a range of them, and `changed` lists those that are new or have other codes.
        """
        outdated = set(np.unique(changed // _ADDED_PER_PREFILTER).tolist())
        search = copy.copy(self)
        search._added = [
            Prefilter(self._trained_size + part.start, codes(part))
            if number in outdated
            else self._added[number]
            for number, part in enumerate(_parts(count, _ADDED_PER_PREFILTER))
        ]
        return search

    def best(
        self, queries: Queries, score: ExactScores, *, only_added: bool = False
    ) -> ScoredPairs:
        """Each query's best items. `score` gives exact scores for [pairs] of rows and items.

        Each prefilter looks only `queries.depth` deep. Where the best items are spread over several
        of them, the rankings are still complete well past that depth.
        """
        prefilters = self._added if only_added else self._trained + self._added
        floors = np.full(len(queries.projected), _NO_FLOOR, np.float32)
        found: list[ScoredPairs] = []
        for pairs, raised in self._in_parallel(
            prefilters, lambda prefilter: prefilter.candidates(queries, floors)
        ):
            if queries.open_ended:
                np.maximum(floors, raised, out=floors)
            # Pruning sorts all that is held, so it waits until there is much to drop.
            if found and sum(len(part.rows) for part in found) > 2 * queries.depths.sum():
                found = [kept := ScoredPairs.joined(found).best(queries.depths)]
                counts = np.bincount(kept.rows, minlength=len(floors))
                full = (counts == queries.depths) & (counts > 0)
                floors[full] = np.maximum(floors[full], kept.scores[counts.cumsum()[full] - 1])
            found.append(ScoredPairs(*pairs, score(*pairs)))
        scored = ScoredPairs.joined(found)
        if queries.open_ended:
            scored = scored.take(scored.scores >= floors[scored.rows])
        return scored.best(queries.depths)

    def _in_parallel(
        self, prefilters: list[Prefilter], scan: Callable[[Prefilter], Candidates]
    ) -> Iterator[Candidates]:
        """Scan one prefilter on each thread at a time, so later ones start from higher floors."""
        for wave in paged(prefilters, self._threads):
            yield from list(_pool(self._threads).map(scan, wave)) if wave[1:] else map(scan, wave)


def _parts(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "kni-search")
