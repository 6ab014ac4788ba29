"""Click probabilities for given pairs, for all the requests of a batch at once."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..requests import Score
from ..scoring.scorer import Scorer, probability


def score(scorer: Scorer, asked: Sequence[tuple[Score, list[int]]]) -> list[dict[str, Any]]:
    """Answer each request for its users' rows of the scorer."""
    loaded, records = scorer.loaded, scorer.histories.records
    ids = itertools.chain.from_iterable(request.items for request, _ in asked)
    items = loaded.catalogue.visible_positions(ids)
    rows = np.empty(len(items), np.intp)
    ends = list(itertools.accumulate(len(request.items) for request, _ in asked))
    spans = list(map(slice, [0, *ends], ends))
    for span, (_, user_rows) in zip(spans, asked, strict=True):
        rows[span] = user_rows

    # Nothing is known of an unknown item, so it scores as the least popular would for anyone.
    serving = loaded.manifest.serving
    prior = serving.popular_scale * math.log(serving.popularity_floor) + serving.popular_offset
    known = items >= 0
    logits = np.full(len(items), prior)
    logits[known] = scorer.logits(rows[known], items[known])
    scores, all_known = probability(logits), known.all()

    replies: list[dict[str, Any]] = []
    for span, (request, user_rows) in zip(spans, asked, strict=True):
        row_of = dict(zip(request.users, user_rows, strict=True))
        unknown = () if all_known else itertools.compress(request.items, ~known[span])
        replies.append(
            {
                "scores": scores[span],
                "unknown_users": [user for user, row in row_of.items() if not records[row].known],
                "unknown_items": list(dict.fromkeys(unknown)),
                "release": loaded.release.id,
            }
        )
    return replies
