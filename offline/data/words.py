"""The words and phrases that items share, which tell of an item before its clicks do."""

from array import array
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

import numpy as np

from ...common.text import terms
from ...model.data.ragged import Ragged

_MAX_WORDS = 60_000


def item_words(texts: Sequence[tuple[str | None, str | None]]) -> tuple[list[str], Ragged | None]:
    """From each item's title and description: the vocabulary, and each item's weighted words.

    The vocabulary has the commonest of those that at least two items have.
    """
    numbers: dict[str, int] = defaultdict(count().__next__)
    members, weights, starts = array("i"), array("f"), array("q", [0])
    for title, description in texts:
        if title or description:
            own = terms(title, description)
            members.extend(map(numbers.__getitem__, own))
            weights.extend(own.values())
        starts.append(len(members))
    words = Ragged(np.array(starts), np.array(members), np.array(weights))
    counts = np.bincount(words.members)
    kept = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts > 1), _MAX_WORDS)]
    if not len(kept):
        return [], None
    renumbered, names = np.full(len(counts), -1, np.int32), list(numbers)
    renumbered[kept] = np.arange(len(kept))
    words = Ragged(words.starts, renumbered[words.members], words.values)
    return [names[number] for number in kept.tolist()], words.where(words.members >= 0)
