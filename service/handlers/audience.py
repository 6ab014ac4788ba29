"""Scores users for one item.

A score is the chance of a like, given that the user comes and looks. Who will like the item soon
also depends on how often each user comes, so their priority is the odds times their recent likes.
"""

from collections.abc import Sequence

import numpy as np

from ..replies import UserScores
from ..requests import ScoreUsers
from ..scoring.scorer import Scorer, probability
from .recommend import seen_cutoff

# Half-lives from 14 to 120 days did about as well on validation rows.
_HALF_LIFE = 30 * 86_400


def score_users(
    scorer: Scorer, request: ScoreUsers, rows: Sequence[int], seen_days: float | None
) -> UserScores:
    histories, item = scorer.histories, scorer.loaded.catalogue.require(request.item)
    logits = scorer.logits(np.array(rows), np.full(len(rows), item))
    # Every like decays at the same rate, so the order does not depend on the present time.
    log_weights = np.where(
        histories.entries.liked, histories.times * np.log(2) / _HALF_LIFE, -np.inf
    )
    activity, since = np.full(len(rows), -np.inf), seen_cutoff(seen_days)
    for number, row in enumerate(rows):
        if item not in histories.left_out(row, since, request.include_seen):
            activity[number] = np.logaddexp.reduce(log_weights[histories.span(row)])
    return {"scores": probability(logits), "log_priorities": logits + activity}
