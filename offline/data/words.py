"""The words that the items' titles share, which tell of an item before its clicks do."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...model.data.ragged import Ragged
from ..read.parsed import numbered

_WORD = re.compile(r"[^\W\d_]\w+")


def title_words(titles: Sequence[str | None]) -> Ragged | None:
    """The numbers of each title's words, or None if no two titles share a word."""
    words = [set(_WORD.findall((title or "").casefold())) for title in titles]
    counts = Counter(word for own in words for word in own)
    numbers = numbered(sorted(word for word, count in counts.items() if count > 1))
    pairs = [(item, numbers[w]) for item, own in enumerate(words) for w in own if w in numbers]
    if not pairs:
        return None
    items, members = np.array(pairs).T
    return Ragged.of_pairs(items, members, len(titles))
