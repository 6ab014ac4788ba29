"""How many clicks a release predicted for some impressions, and how many they got."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...store.formats import id_hashes
from ...store.live.appending import ImpressionChange
from ...store.live.event import Event
from ..catalogue.impressions import ItemImpressions
from ..replies import Scores
from ..requests import Score

# A new item surprises by itself, which says nothing about the scores of the others.
_MIN_IMPRESSIONS = 50


class Prediction(NamedTuple):
    release: str
    impressions: int
    predicted: float
    observed: int
    change: ImpressionChange
    """The counts from which the next drift follows. They leave the present drift out."""

    @classmethod
    def of(
        cls, shown: Sequence[tuple[Event, bool]], reply: Scores, counted: ItemImpressions
    ) -> "Prediction":
        """`shown` has each event with its outcome, and `reply` answers their `score_request`."""
        scores, clicked = reply["scores"], np.array([clicked for _, clicked in shown])
        counts = counted.counts(id_hashes(event.item for event, _ in shown))
        known = counts.item[:, 0, -1] >= _MIN_IMPRESSIONS
        [release], time = id_hashes([reply["release"]]).tolist(), max(e.timestamp for e, _ in shown)
        clicks = float(scores[known].sum()) / math.exp(counted.drift), int(clicked[known].sum())
        change = release, time, time, 0, 0, 0, *clicks
        return cls(reply["release"], len(shown), float(scores.sum()), int(clicked.sum()), change)


def score_request(shown: Sequence[tuple[Event, bool]], fields: frozenset[str]) -> Score:
    """An event may carry fields of context that no release knows yet."""
    events = [event for event, _ in shown]
    contexts = [{k: v for k, v in (e.context or {}).items() if k in fields} for e in events]
    return Score([event.user for event in events], [event.item for event in events], contexts)
