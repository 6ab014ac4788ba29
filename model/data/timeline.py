"""The interaction graph as it stood at earlier moments, so that training sees no future."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .graph import Graph
from .ragged import Ragged, pair_keys

_SAMPLED_FROM = 8


def lacks_times(graph: Graph) -> str | None:
    if graph.timed:
        return None
    return "the time of each row; add a timestamp column, or name yours with --time-column"


def spans(lists: Ragged, owners: NDArray[Any], firsts: NDArray[Any], count: int) -> NDArray[Any]:
    """[..., count]: the positions from each of `firsts` on, with -1 past its owner's list."""
    places = firsts[..., None] + np.arange(count)
    return np.where(places < lists.starts[owners + 1][..., None], places, -1)


def bipartite(graph: Graph) -> Ragged:
    """Each item's users, then each user's items, latest first, with positions in `likes`."""
    places = _latest_first(graph)
    users, items = graph.likes.owners()[places] + graph.items, graph.likes.members[places]
    size = graph.items + graph.users
    return Ragged.group(np.r_[users, items], np.r_[items, users], np.tile(places, 2), size)


def _latest_first(graph: Graph) -> NDArray[np.intp]:
    return np.argsort(-graph.likes.values, kind="stable")


class Timeline:
    """Nodes are items, then users; -1 is padding.

    A like's age is how many likes came after it, so an age of -1 is after them all.
    """

    def __init__(self, graph: Graph) -> None:
        self._lists = bipartite(graph)
        self.ages = np.argsort(_latest_first(graph))
        """[likes]: the age of each entry of `graph.likes`."""
        self._keys = pair_keys(self._lists.owners(), self.ages[self._lists.values])
        self._members = np.append(self._lists.members, -1)
        self._importance = np.append(1 / self._lists.lengths.clip(min=1), 0)

    def latest(self, nodes: NDArray[Any], ages: NDArray[Any], count: int) -> NDArray[Any]:
        """[..., count]: each node's latest neighbours among those older than its age."""
        firsts = np.searchsorted(self._keys, pair_keys(nodes.clip(min=0), ages + 1))
        return self._members[spans(self._lists, nodes, firsts, count)]

    def sample(
        self, nodes: NDArray[Any], ages: NDArray[Any], root: NDArray[Any], rng: np.random.Generator
    ) -> NDArray[Any]:
        """One of each node's latest neighbours other than `root`, with a chance ∝ 1 / degree."""
        around = self.latest(nodes, ages, _SAMPLED_FROM)
        around[around == root[..., None]] = -1
        bounds = self._importance[around].cumsum(axis=-1)
        drawn = bounds > rng.random((*nodes.shape, 1)) * bounds[..., -1:]
        return np.take_along_axis(around, drawn.argmax(axis=-1, keepdims=True), axis=-1)[..., 0]
