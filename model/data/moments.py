"""Held-out rows as the service would meet them: each with all that its user did before it."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...common.histories import spans
from ...common.own_items import MAX_ENTRIES
from .graph import Graph, Rows

_MAX_MOMENTS = 3000


@dataclass(frozen=True)
class Moments:
    """A moment is one user just before some held-out rows. It takes a user's place in a graph."""

    graph: Graph
    """Its users are the moments, and its rows are their histories."""
    rows: Rows
    """The held-out rows, with a moment in place of each user."""
    users: NDArray[np.int32]
    """[moments]: the user of each."""

    @classmethod
    def unordered(cls, graph: Graph, held_out: Rows) -> "Moments":
        """One moment for each user, with all that the graph has of them."""
        return cls(graph, held_out, np.arange(graph.users, dtype=np.int32))

    @classmethod
    def of(
        cls, graph: Graph, held_out: Rows, goal: int | None, rng: np.random.Generator
    ) -> "Moments":
        """A sample of the moments. With a `goal` type, other clicks are only history."""

        def asked(rows: Rows) -> NDArray[np.bool_]:
            return ~rows.clicked | (rows.types == goal) | (goal is None)

        strangers, held = held_out[held_out.users < 0], held_out[held_out.users >= 0]
        if not asked(held).any() or not _follows_in_order(graph, held):
            return cls.unordered(graph, held_out[asked(held_out)])
        past = graph.rows[(graph.rows.clicked | graph.rows.rated)]
        past = past[np.isin(past.users, held.users)]
        rows = Rows.joined(past, held)
        order = np.lexsort((rows.times, rows.users))
        rows, is_asked = rows[order], (order >= len(past)) & asked(rows)[order]

        # Rows of one basket share a moment, and so do impressions of one time.
        steps = rows.entries(np.arange(len(rows))).steps()
        apart = np.diff(rows.times if graph.labelled and graph.timed else steps, prepend=-1) != 0
        apart |= np.diff(rows.users, prepend=-1) != 0
        in_history = rows.clicked | rows.rated
        cuts = np.maximum.accumulate((in_history.cumsum() - in_history) * apart)
        keys = rows.users[is_asked].astype(np.int64) << 32 | cuts[is_asked]
        chosen = _spread_over_users(np.unique(keys), rng)

        users, stops = (chosen >> 32).astype(np.int32), chosen & 0xFFFFFFFF
        history = rows[in_history]
        starts = np.maximum(history.users.searchsorted(users), stops - MAX_ENTRIES)
        owners, places = spans(starts, stops - starts)
        history = replace(history[places], users=owners.astype(np.int32))
        sampled = np.isin(keys, chosen)
        numbers = chosen.searchsorted(keys[sampled]).astype(np.int32)
        later = replace(rows[is_asked][sampled], users=numbers)
        strangers = strangers[asked(strangers) & (rng.random(len(strangers)) < sampled.mean())]
        moments = replace(graph, users=len(chosen), rows=history, friends=None)
        return cls(moments, Rows.joined(later, strangers), users)

    def of_users(self, rows: Rows) -> Rows:
        """Some of the rows, with their users back in place of the moments."""
        return replace(rows, users=np.where(rows.users < 0, -1, self.users[rows.users]))


def _follows_in_order(graph: Graph, held: Rows) -> bool:
    """Labelled rows that were held out at random stand for the end of the log, as scores do."""
    if not graph.timed:
        return graph.ordered
    return bool(np.median(held.times) > (graph.rows.times.max() if graph.labelled else 0))


def _spread_over_users(keys: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.int64]:
    """Take a moment of every user before a second of any, so that a few busy users cannot rule."""
    shuffled = keys[np.lexsort((rng.random(len(keys)), keys >> 32))]
    turns = np.arange(len(keys)) - (shuffled >> 32).searchsorted(shuffled >> 32)
    return np.sort(shuffled[np.lexsort((rng.random(len(keys)), turns))[:_MAX_MOMENTS]])
