"""A release's items with the live changes applied. Items are known here by their position."""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...common.errors import NotFoundError
from ...store.bundle.fixed_point import FixedPoint
from ...store.bundle.items import ItemSide
from ...store.formats import id_hashes
from ...store.live.catalogue_log import ItemChange
from ..replies import Item
from .attributes import Attributes
from .id_index import IdIndex
from .vectors import RowTable, Vectors

_PEERS_PER_FACT = 256


@dataclass(frozen=True)
class Centroid:
    """The mean of the trained items that share one fact, which stands in for it in new items."""

    node: int
    weight: float
    vector: NDArray[np.float32]
    history_vector: NDArray[np.float32]


class Catalogue:
    def __init__(self, side: ItemSide) -> None:
        self.version = 0
        self.trained_size = len(side.ids)
        self.ids = side.ids
        self.titles = side.titles
        self.attributes = Attributes(side.attributes)
        self.vectors = Vectors(FixedPoint(side.vectors, side.vector_steps, side.rotation))
        self.history_vectors = RowTable(side.history_vectors)
        self.visible = np.ones(len(side.ids), bool)
        self.visible[side.hidden] = False
        self.id_index = IdIndex(side.id_hashes)
        self._added_facts: dict[int, dict[str, list[str]]] = {}
        self._centroids: dict[tuple[str, str], Centroid] = {}

    def __len__(self) -> int:
        return len(self.visible)

    def positions(self, items: Iterable[str]) -> NDArray[np.int32]:
        """The position of each id, or -1 if it is unknown."""
        return self.id_index.positions(id_hashes(items))

    def visible_positions(self, items: Iterable[str]) -> NDArray[np.int32]:
        """The position of each id, or -1 if it is unknown or hidden."""
        positions = self.positions(items)
        return np.where(self.visible[positions], positions, np.int32(-1))

    def require(self, item: str) -> int:
        [position] = self.visible_positions([item]).tolist()
        if position < 0:
            raise NotFoundError(f"{item!r} is unknown or hidden", field="item")
        return position

    def describe(self, position: int) -> Item:
        return {"item": self.ids[position], "title": self.titles[position]}

    def changed(self, changes: Sequence[ItemChange], version: int) -> "Catalogue":
        """A copy with the changes applied. Requests under way keep this one as it is."""
        items = [change.item for change in changes]
        changed = self._grown(items)
        changed.version = version
        replaced: dict[str, dict[int, list[str]]] = defaultdict(dict)
        moved: set[int] = set()
        for change, position in zip(changes, changed.positions(items).tolist(), strict=True):
            if change.title is not None:
                changed.titles[position] = change.title
            if change.hidden is not None:
                changed.visible[position] = not change.hidden
            for name, values in (change.attributes or {}).items():
                replaced[name][position] = values
            if change.attributes and position >= self.trained_size:
                facts = changed._added_facts.get(position, {})
                changed._added_facts[position] = facts | change.attributes
                moved.add(position)
        changed.attributes = self.attributes.replaced(replaced)
        for position in moved:
            changed._place(position)
        return changed

    def centroids(self, position: int) -> list[tuple[float, Centroid]]:
        """What a new item's vector is made of: each of its facts in the graph, and its share."""
        attributes = self._added_facts.get(position, {})
        facts = sorted({(name, value) for name, values in attributes.items() for value in values})
        centroids = [centroid for fact in facts if (centroid := self._centroid(*fact))]
        total = sum(centroid.weight for centroid in centroids)
        return [(centroid.weight / total, centroid) for centroid in centroids]

    def _grown(self, items: Sequence[str]) -> "Catalogue":
        new = list(dict.fromkeys(itertools.compress(items, self.positions(items) < 0)))
        grown = copy.copy(self)
        grown.titles = self.titles + [None] * len(new)
        grown.visible = np.pad(self.visible, (0, len(new)), constant_values=True)
        grown.vectors = self.vectors.grown(len(new))
        grown.history_vectors = self.history_vectors.grown(len(new))
        if new:
            grown.ids = self.ids + new
            grown.id_index = self.id_index.grown(id_hashes(new))
        grown._added_facts = dict(self._added_facts)
        return grown

    def _place(self, position: int) -> None:
        centroids = self.centroids(position)
        self.vectors[position] = sum(share * c.vector for share, c in centroids)
        self.history_vectors[position] = sum(share * c.history_vector for share, c in centroids)

    def _centroid(self, name: str, value: str) -> Centroid | None:
        if (name, value) not in self._centroids:
            column = self.attributes.trained.get(name)
            code = column.codes.get(value) if column else None
            if column is None or code is None or column.attribute.nodes[code] < 0:
                return None
            peers = column.attribute.items[column.attribute.codes == code]
            sample = peers[:: -(-len(peers) // _PEERS_PER_FACT)]
            self._centroids[name, value] = Centroid(
                node=int(column.attribute.nodes[code]),
                # A fact that few items share says more about each of them.
                weight=float(np.log1p(self.trained_size / len(peers))),
                vector=self.vectors[sample].mean(axis=0),
                history_vector=self.history_vectors[sample].mean(axis=0, dtype=np.float32),
            )
        return self._centroids[name, value]
