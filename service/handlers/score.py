"""Click probabilities for given pairs, for all the requests of a batch at once."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...common.popularity import popularity
from ..replies import Scores
from ..requests import Score
from ..scoring.scorer import Scorer, probability


def score(scorer: Scorer, batch: Sequence[tuple[Score, list[int]]]) -> list[Scores]:
    """Answer each request for its users' rows of the scorer."""
    loaded, records = scorer.loaded, scorer.histories.records
    ids = itertools.chain.from_iterable(request.items for request, _ in batch)
    items = loaded.catalogue.visible_positions(ids)
    rows = np.empty(len(items), np.intp)
    ends = list(itertools.accumulate(len(request.items) for request, _ in batch))
    spans = list(map(slice, [0, *ends], ends))
    for span, (_, user_rows) in zip(spans, batch, strict=True):
        rows[span] = user_rows

    # An unknown item scores as an item with no clicks would for an unknown user.
    serving = loaded.manifest.serving
    least_popular = popularity(0, 1, serving.popularity_floor)
    prior = serving.popular_scale * least_popular + serving.popular_offset
    known = items >= 0
    logits = np.full(len(items), prior)
    logits[known] = scorer.logits(rows[known], items[known])
    scores, all_known = probability(logits), known.all()

    replies: list[Scores] = []
    for span, (request, user_rows) in zip(spans, batch, strict=True):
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
