"""An ordered log as steps to predict. A step is one event, or the events of one basket."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.histories import Sequences, spans
from ..data.graph import Graph

# Of the baskets that could be, this share is predicted from a part of itself, the cart.
_CART_SHARE = 0.65
# Where baskets are rare, their carts count for more, up to this share of the loss.
_MIN_CART_WEIGHT, _MAX_CART_FACTOR = 0.15, 8
_VISITOR_SHARE = 0.4
"""The share of carts whose user is hidden."""
_OFF_GOAL_WEIGHT = 2.0
"""All the other types together weigh at most this many times as much as the goal."""
_MAX_WAIT_QUANTILE = 0.9
# A list has about ten places, so a larger basket cannot fill more of them.
_IDEAL_GAINS = (1 / np.log2(np.arange(10) + 2)).cumsum()


class Lesson(NamedTuple):
    """What one epoch knows before each step, and how much each of the step's targets weighs."""

    sequences: Sequences
    weights: NDArray[np.float32]


class Steps:
    """Each step that has something to be predicted from. Arrays are [steps]."""

    def __init__(self, graph: Graph, goal: int | None) -> None:
        events, users = graph.events, graph.events.owners()
        self._entries = entries = graph.rows.entries(events.values).with_baskets(graph.has_baskets)
        # A low rating is a step of its own, so that it never lands in a cart.
        self._numbers = entries.steps() + users + np.diff(entries.liked, prepend=False).cumsum()
        firsts = np.flatnonzero(np.diff(self._numbers, prepend=-1))
        ends, stops = np.append(firsts[1:], len(users)), events.starts[users[firsts] + 1]
        has_past = Sequences(ends, stops, entries).degrees > 0
        kept = entries.liked[firsts] & (has_past | (ends - firsts > 1))
        self._firsts, self._ends, self._stops = firsts[kept], ends[kept], stops[kept]
        self._has_past, self.users = has_past[kept], users[self._firsts]
        self.sizes, self.rows = self._ends - self._firsts, events.values[self._firsts]

        self.off_goal = (entries.types[self._firsts] != goal) & (goal is not None)
        self._weights = np.ones(len(self))
        if 0 < (others := self.off_goal.sum()) < len(self):
            self._weights[self.off_goal] *= min(_OFF_GOAL_WEIGHT * (len(self) / others - 1), 1)
        self._waits = self._relative_waits() if graph.has_baskets and graph.timed else 1.0

    def __len__(self) -> int:
        return len(self._firsts)

    def lesson(self, rng: np.random.Generator) -> Lesson:
        """Draw the carts, and the users to hide."""
        entries, sizes, stops = self._entries, self.sizes, self._stops
        carts = np.zeros(len(self), np.int64)
        if (sizes > 1).any():
            entries = entries.take(np.argsort(self._numbers + rng.random(len(self._numbers)) / 2))
            filling = (sizes > 1) & (~self._has_past | (rng.random(len(self)) < _CART_SHARE))
            carts[filling] = (sizes ** rng.random(len(self))).clip(max=sizes - 1)[filling]
            stops = np.where(filling & (rng.random(len(self)) < _VISITOR_SHARE), self._ends, stops)
        weights = self._weights * np.where(carts > 0, 1, self._waits)
        if 0 < (share := weights[carts > 0].sum() / weights.sum()) < _MIN_CART_WEIGHT:
            weights[carts > 0] *= min(_MIN_CART_WEIGHT / share, _MAX_CART_FACTOR)
        weights /= _IDEAL_GAINS[(sizes - carts).clip(max=len(_IDEAL_GAINS)) - 1]
        sequences = Sequences(self._ends - carts, stops, entries, carts)
        return Lesson(sequences, weights.astype(np.float32))

    def targets(
        self, sequences: Sequences, steps: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        """Each step's distinct items, less its cart: an index into `steps`, and the item."""
        firsts = self._firsts[steps]
        owners, entries = spans(firsts, sequences.starts[steps] - firsts)
        keys = np.unique(owners << 32 | sequences.entries.items[entries])
        return keys >> 32, keys.astype(np.int32)

    def _relative_waits(self) -> NDArray[np.float64]:
        """A list for the next basket is asked for during the wait, so a long wait counts more."""
        times, entries = self._entries.times, self._entries
        before = self._ends.clip(max=len(times) - 1)
        follows = (
            self._has_past & (entries.baskets[self._firsts] > 0) & (entries.baskets[before] > 0)
        )
        waits = (times[self._firsts] - times[before])[follows].clip(min=1)
        relative = np.ones(len(self))
        if len(waits):
            waits = waits.clip(max=np.quantile(waits, _MAX_WAIT_QUANTILE))
            relative[follows] = waits / waits.mean()
        return relative
