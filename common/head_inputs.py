"""Builds the inputs of a model's heads. Training and serving both use this code.

    Histories ─▶ UserNeighbourhoods ─┐
                 ItemNeighbourhoods ─┴─▶ build_inputs(names) ─▶ PyTorch or ONNX Runtime

A head lists the inputs that it wants as the parameters of its `forward`, and export copies that
list to the manifest. To offer a new input, write one function and list it in `INPUTS`.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from .entries import OTHER_TYPE
from .histories import Array, UserNeighbourhoods

RERANK_DEPTH = 200
"""How many of the first stage's best items a second stage reorders at a time."""

ExplanationKind = Literal[
    "factorised", "linearised", "pairwise", "leave-one-out", "attention-paths"
]
"""How a model's score is split among the user's neighbours; see docs/architecture.md."""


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
        mask[users.mask & ~users.histories.entries.liked[users.entries]] = -1
    return mask


def _ages(users: UserNeighbourhoods) -> Array:
    """[users, slots]: the seconds from each item to the user's latest."""
    return users.histories.ages(users.rows[:, None], users.entries)


def _places(users: UserNeighbourhoods) -> Array:
    """[users, slots]: 0 for the cart, 1 for the latest event or basket, and so on."""
    return users.histories.places(users.rows[:, None], users.entries)


def _types(users: UserNeighbourhoods) -> Array:
    """[users, slots]: the number of each event's type, with 0 for OTHER_TYPE."""
    return (users.histories.entries.types[users.entries] % OTHER_TYPE).astype(np.int64)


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
    "places": Input(_places),
    "types": Input(_types),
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
