"""Click probabilities for given pairs, for all the requests of a batch at once."""

import itertools
from collections.abc import Sequence

import numpy as np

from ...common.context import Context
from ...store.formats import id_hashes
from ..replies import Scores
from ..requests import Score
from ..scoring.scorer import Scorer, probability


def score(scorer: Scorer, batch: Sequence[tuple[Score, list[int]]]) -> list[Scores]:
    """Answer each request for its users' rows of the scorer."""
    loaded, records = scorer.loaded, scorer.histories.records
    ids = itertools.chain.from_iterable(request.items for request, _ in batch)
    hashes = id_hashes(ids)
    items = loaded.catalogue.visible_positions_of_hashes(hashes)
    if loaded.manifest.serving.float_items:
        hashes = np.where(items < 0, hashes, loaded.catalogue.id_index.hashes(items))
    rows = np.empty(len(items), np.intp)
    ends = list(itertools.accumulate(len(request.items) for request, _ in batch))
    spans = list(map(slice, [0, *ends], ends))
    for span, (_, user_rows) in zip(spans, batch, strict=True):
        rows[span] = user_rows

    contexts, counts = list[Context](), list[int]()
    for request, _ in batch if scorer.ranker else ():
        given = request.contexts or [{}]
        contexts += given
        counts += [len(request.items) // len(given)] * len(given)
    scores = probability(scorer.logits(rows, items, (contexts, counts), hashes))
    known = items >= 0
    all_known = known.all()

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
