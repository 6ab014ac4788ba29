"""Builds the inputs of a model's heads. Training and serving both use this code.

    Histories ─▶ UserNeighbourhoods ─┐
                 ItemNeighbourhoods ─┴─▶ build_inputs(names) ─▶ PyTorch or ONNX Runtime

A head lists the inputs that it wants as the parameters of its `forward`, and export copies that
list to the manifest. To offer a new input, write one function and list it in `INPUTS`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

RERANK_DEPTH = 200
"""How many of the first stage's best items a second stage reorders at a time."""

ExplanationKind = Literal["factorised", "pairwise", "leave-one-out", "attention-paths"]
"""How a model's score is split among the user's neighbours; see docs/architecture.md."""

Array = Any
"""A NumPy array in serving. In training it may be a PyTorch tensor."""

# Padding to whole blocks fixes the order of each sum, so a score is the same in any batch.
_BLOCK = 16


class Histories(ABC):
    """The items that some users clicked or rated: one row for each user, latest first.

    Args:
        starts: [users + 1]. Row `n` is the entries from `starts[n]` up to `starts[n + 1]`.
        items: [entries], the position of each item in the catalogue.
        liked: [entries], false for a low rating.
        max_neighbours: How many of a user's latest items the model takes.
        uses_dislikes: Whether items with a low rating count as neighbours.
    """

    def __init__(
        self,
        starts: NDArray[np.int64],
        items: NDArray[np.int32],
        liked: NDArray[np.bool_],
        *,
        max_neighbours: int,
        uses_dislikes: bool,
    ) -> None:
        self.items, self.liked, self.uses_dislikes = items, liked, uses_dislikes
        # An edge is an entry that the model takes as a neighbour.
        self._edges = liked.nonzero()[0]
        self._edge_starts = self._edges.searchsorted(starts)
        self.degrees = edge_counts = self._edge_starts[1:] - self._edge_starts[:-1]
        """[users], how many items each user likes."""
        if uses_dislikes:
            self._edges, self._edge_starts = np.arange(len(items)), starts
            edge_counts = np.diff(starts)
        self._widths = np.minimum(edge_counts, max_neighbours)

    @abstractmethod
    def times(self, entries: NDArray[np.intp]) -> NDArray[np.float64]:
        """The Unix time of each entry, in the shape of `entries`."""

    @abstractmethod
    def history_vectors(self, items: NDArray[np.int32]) -> Array:
        """[users, slots, width] for `items` of [users, slots]."""

    @abstractmethod
    def user_embeddings(self, rows: NDArray[np.integer]) -> Array:
        """[users, width], with zeros for a user who came after training."""

    def groups(self, rows: NDArray[np.integer], slots: int) -> Iterator[NDArray[np.intp]]:
        """Split the indices of `rows` by history length, into groups of about `slots` slots."""
        order = np.argsort(-self._widths[rows]) if len(rows) > _BLOCK else np.arange(len(rows))
        while len(order):
            size = max(slots // max(int(self._widths[rows[order[0]]]), _BLOCK), _BLOCK)
            yield order[:size]
            order = order[size:]

    def neighbourhoods(self, rows: NDArray[np.integer]) -> "UserNeighbourhoods":
        """Pad the latest neighbours of some rows to one width. Each row must have a like."""
        widths = self._widths[rows]
        slots = np.arange(-(-max(widths.tolist()) // _BLOCK) * _BLOCK)
        mask = slots < widths[:, None]
        entries = self._edges[self._edge_starts[rows][:, None] + slots * mask]
        return UserNeighbourhoods(self, rows, entries, self.items[entries], mask)


class UserNeighbourhoods(NamedTuple):
    """`entries`, `items` and `mask` are [users, slots]. Padding repeats a row's first entry."""

    histories: Histories
    rows: NDArray[np.integer]
    entries: NDArray[np.intp]
    items: NDArray[np.int32]
    mask: NDArray[np.bool_]


class NeighbourLists(NamedTuple):
    """Each trained item's neighbouring nodes and their weights, as the rows of a CSR matrix."""

    starts: NDArray[np.int64]
    nodes: NDArray[np.int32]
    weights: NDArray[np.float32]
    width: int
    """The length of the longest list."""


class ItemNeighbourhoods:
    """The neighbours of some items. `nodes`, `weights` and `mask` are [items, item slots].

    Args:
        lists: The neighbours of every trained item.
        items: [items], positions in the catalogue.
        node_vectors: Gives [nodes, width] for a list of distinct nodes. It is called once.
        added_vectors: Gives [items, dim] for items that were added after training. Such an item
            is its own only neighbour, and its node is -1.
    """

    def __init__(
        self,
        lists: NeighbourLists,
        items: NDArray[np.integer],
        node_vectors: Callable[[list[int]], Array],
        added_vectors: Callable[[NDArray[np.integer]], Array] | None = None,
    ) -> None:
        trained = items < len(lists.starts) - 1
        known = np.where(trained, items, 0)
        counts = np.where(trained, lists.starts[known + 1] - lists.starts[known], 1)
        slots = np.arange(lists.width)
        self.mask = slots < counts[:, None]
        places = lists.starts[known, None] + slots * self.mask
        self.nodes = np.where(self.mask & trained[:, None], lists.nodes[places], -1)
        self.weights = lists.weights[places] * (self.nodes >= 0)

        distinct, self._table_rows = np.unique(lists.nodes[places], return_inverse=True)
        self._table = node_vectors(distinct.tolist())
        if added_vectors and not trained.all():
            added = added_vectors(items[~trained])
            self._table_rows[~trained] = len(distinct) + np.arange(len(added))[:, None]
            padding = (0, 0), (0, self._table.shape[1] - added.shape[1])
            self._table = np.concatenate([self._table, np.pad(added, padding)])

    def __getitem__(self, span: slice) -> Self:
        part = copy.copy(self)
        for name in ("mask", "nodes", "weights", "_table_rows"):
            setattr(part, name, getattr(self, name)[span])
        return part

    def vectors(self) -> Array:
        """[items, item slots, width]: the row of each neighbouring node."""
        return self._table[self._table_rows]


def _user_embedding(users: UserNeighbourhoods) -> Array:
    """[users, width]: the user's own row, or zeros for a user who came after training."""
    return users.histories.user_embeddings(users.rows)


def _neighbours(users: UserNeighbourhoods) -> Array:
    """[users, slots, width]: the history vectors of the user's items, latest first."""
    return users.histories.history_vectors(users.items)


def _mask(users: UserNeighbourhoods) -> Array:
    """[users, slots]: 1 for a like, 0 for padding, and -1 for a dislike if the model uses them."""
    mask = users.mask.astype(np.float32)
    if users.histories.uses_dislikes:
        mask[users.mask & ~users.histories.liked[users.entries]] = -1
    return mask


def _ages(users: UserNeighbourhoods) -> Array:
    """[users, slots]: the seconds from each item to the user's latest."""
    times = users.histories.times(users.entries)
    return (times[:, :1] - times).astype(np.float32)


def _degree(users: UserNeighbourhoods) -> Array:
    """[users]: how many items the user likes, before the cap on neighbours."""
    return users.histories.degrees[users.rows].astype(np.float32)


def _item_mask(items: ItemNeighbourhoods) -> Array:
    """[items, item slots]: 1 for a neighbour, and 0 for padding."""
    return items.mask.astype(np.float32)


class Input(NamedTuple):
    compute: Callable[[Any], Array]
    side: Literal["user", "item"] = "user"
    has_slots: bool = True
    """Whether the second axis runs over that side's neighbours."""


INPUTS = {
    "user_embedding": Input(_user_embedding, has_slots=False),
    "neighbours": Input(_neighbours),
    "mask": Input(_mask),
    "ages": Input(_ages),
    "degree": Input(_degree, has_slots=False),
    "item_neighbours": Input(ItemNeighbourhoods.vectors, "item"),
    "item_mask": Input(_item_mask, "item"),
}


def build_inputs(
    names: Iterable[str], users: UserNeighbourhoods, items: ItemNeighbourhoods | None = None
) -> dict[str, Array]:
    """Compute the named inputs. A reranker also needs `items`, with one item for each user."""
    sides = {"user": users, "item": items}
    return {name: INPUTS[name].compute(sides[INPUTS[name].side]) for name in names}
