"""The start of the ranking for users with no likes, from the release's most popular items."""

import numpy as np

from ..release.popular_items import highest
from ..search.boosts import Boost, QueryBoosts
from ..search.top_k import Ranking
from .scorer import Scorer
from .searches import NOTHING, Search


class PopularRankings:
    """It serves one batch, in which searches with the same filters and boost share a ranking."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._boosted: dict[tuple[tuple[str, ...], Boost], Ranking] = {}

    def best(self, search: Search) -> Ranking:
        """It may fall short of the search's depth, although more items are eligible."""
        size = None if search.mask else search.depth + len(search.excluded)
        if search.boost:
            if (key := (search.filters, search.boost)) not in self._boosted:
                self._boosted[key] = self._with_boost(search.row, *key)
            items, logits = (column[:size] for column in self._boosted[key])
        else:
            items = self._scorer.loaded.most_popular(search.filters)[:size]
            logits = self._scorer.popular_logits(items)
        if search.mask or len(search.excluded):
            kept = ~np.isin(items, search.excluded)
            kept &= search.mask.allows(items) if search.mask else True
            items, logits = items[kept], logits[kept]
        return items[: search.depth], logits[: search.depth]

    def _with_boost(self, row: int, filters: tuple[str, ...], boost: Boost) -> Ranking:
        """The popular items that the highest boost could not lift any other item above."""
        scorer, popularity = self._scorer, self._scorer.loaded.bias[0]
        if not len(items := np.sort(scorer.loaded.most_popular(filters))):
            return NOTHING
        boosts = QueryBoosts([boost], scorer.scales[[row]])
        raw = popularity[items] + boosts.of(np.zeros(len(items), np.intp), items)
        bar = popularity[items].min() + boosts.ceilings[0]
        best = highest(np.where(raw > bar, raw, -np.inf), len(items))
        return items[best], scorer.calibrated(np.array([row]), raw[best])
