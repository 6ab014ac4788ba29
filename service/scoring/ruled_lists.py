"""Builds the lists that have rules.

A list is its pins, and then each item of the boosted ranking that its caps admit. The ranking is
read in blocks until the list is full. Each block after the first is a search of the whole catalogue
without the values that have reached their caps, so a list ends only when no item could join it.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..release.loaded import LoadedRelease
from ..requests import Recommend
from ..search.mask import Mask
from ..search.top_k import Ranking
from .diversity import diverse_places
from .rules import Quota, Rules
from .scorer import Scorer
from .searches import Search
from .stages import final_logits, rank, retrieval_depth, tier_size

# A block has at least this many items for each open place, because caps will refuse some.
_ITEMS_PER_PLACE = 4
_MAX_BLOCK = 4096
# It also takes up to this many times as much, where the search finds that at no extra cost.
_MAX_SURPLUS = 6


class RuledList:
    """`search` is the request's own, without its rules. `pins` are those that it may list."""

    def __init__(
        self,
        loaded: LoadedRelease,
        request: Recommend,
        rules: Rules,
        pins: list[int],
        search: Search,
    ) -> None:
        self._loaded, self._request, self._rules, self.search = loaded, request, rules, search
        self._end, self._quota = request.offset + request.k, Quota(rules.caps)
        self._items = pins[: self._end]
        if pins and rules.caps:
            self._items = list(self._quota.admitted(np.array(self._items), forced=True))
        self._blocks = self._min_block = 0
        self.done = len(self._items) == self._end

    @property
    def page(self) -> list[int]:
        return self._items[self._request.offset :]

    def next_search(self) -> Search:
        first, loaded, listed = self.search, self._loaded, np.array(self._items, np.intp)
        self._min_block, depth = self._block_size()
        search = Search(
            first.row,
            depth,
            first.filters,
            np.concatenate([first.excluded, listed]),
            first.context,
            first.candidates,
            self._rules.boost,
            optional=depth - self._min_block,
        )
        if self._blocks:
            still_open = Mask(~self._quota.closed(len(loaded.catalogue)))
            search.mask = loaded.eligible(first.filters) & still_open
        self._blocks += 1
        return search

    def take(self, block: Ranking) -> None:
        """Add the items of a block that the caps admit, for as long as there is room."""
        items, quota = block[0], self._quota
        if diversity := self._request.diversity:
            places = diverse_places(
                self._loaded.catalogue.vectors, block, diversity, admit=quota.admit
            )
            admitted = map(items.item, places)
        else:
            admitted = quota.admitted(items)
        self._items += itertools.islice(admitted, self._end - len(self._items))
        is_last = len(items) < self._min_block or self.search.candidates is not None
        self.done = is_last or len(self._items) == self._end

    def _block_size(self) -> tuple[int, int]:
        """The fewest and the most items to search for.

        Only an exact ranking is the same however it is cut. Tiers, and what an index picks, must
        be cut alike for every page.
        """
        loaded, request = self._loaded, self._request
        if not self._rules.caps:
            return (depth := retrieval_depth(loaded, request)), depth
        if (tier := tier_size(loaded, request)) > 1:
            return tier, tier
        if loaded.index and not self._blocks:
            return 1, int(loaded.index.places(_MAX_BLOCK, 1))
        size = min(_ITEMS_PER_PLACE * (self._end - len(self._items)) << self._blocks, _MAX_BLOCK)
        return size, _MAX_SURPLUS * size


def fill(scorer: Scorer, lists: Sequence[RuledList]) -> list[Ranking]:
    """The page of each list, with the model's own logits."""
    if not lists:
        return []
    while unfinished := [listing for listing in lists if not listing.done]:
        blocks = [listing.next_search() for listing in unfinished]
        rank(scorer, blocks)
        for listing, block in zip(unfinished, blocks, strict=True):
            listing.take(block.ranking)
    pages = [listing.page for listing in lists]
    counts = list(map(len, pages))
    items: NDArray[np.intp] = np.fromiter(itertools.chain.from_iterable(pages), np.intp)
    logits = final_logits(scorer, [listing.search for listing in lists], items, counts)
    spans = itertools.pairwise([0, *itertools.accumulate(counts)])
    return [(items[start:end], logits[start:end]) for start, end in spans]
