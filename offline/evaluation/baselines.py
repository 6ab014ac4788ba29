"""The simple lists that a model must beat."""

import numpy as np
from numpy.typing import NDArray

from ...model.data.graph import Graph
from ...model.data.ragged import Ragged

MOST_BOUGHT = "their own most bought"


def most_popular(
    popularity: NDArray[np.floating], left_out: Ragged, depth: int
) -> NDArray[np.int64]:
    """[users, depth]: the most popular items that are not left out, padded with -1."""
    best = np.argsort(-popularity, kind="stable")
    lists = np.full((len(left_out), depth), -1)
    for row, items in enumerate(_each(left_out)):
        rest = np.setdiff1d(best[: depth + len(items)], items, assume_unique=True)[:depth]
        lists[row, : len(rest)] = rest
    return lists


def own_items_first(
    graph: Graph, users: NDArray[np.integer], popular: NDArray[np.int64], *, by_count: bool
) -> NDArray[np.int64]:
    """Each user's most liked items, or else their latest, and then their row of `popular`."""
    lists = np.full_like(popular, -1)
    events = graph.events.take(users)
    for row, items in enumerate(_each(events.where(graph.rows.clicked[events.values]))):
        own, latest, counts = np.unique(items, return_index=True, return_counts=True)
        own = own[np.lexsort((latest, -counts * by_count))]
        ranked = np.r_[own, np.setdiff1d(popular[row], own, assume_unique=True)][: lists.shape[1]]
        lists[row, : len(ranked)] = ranked
    return lists


def _each(lists: Ragged) -> list[NDArray[np.int32]]:
    return np.split(lists.members, lists.starts[1:-1])[: len(lists)]
