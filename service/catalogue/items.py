"""A release's items with the live changes applied. Items are known here by their position.

An item that training did not know gets the next position when a change first names it, and keeps
it even if it ceases to exist. So every replica numbers the items alike, and breaks ties alike.
"""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...common.errors import NotFoundError
from ...common.values import canonical
from ...store.bundle.fixed_point import FixedPoint
from ...store.bundle.items import NO_ATTRIBUTE, ItemSide, Origin
from ...store.formats import id_hashes
from ...store.live.item_change import ItemChange
from ..replies import Item
from .attributes import Attributes
from .id_index import IdIndex
from .vectors import RowTable, Vectors

_PEERS_PER_FACT = 256

_Facts = tuple[tuple[str, str], ...]
_NewValues = dict[str, dict[int, list[str]]]


@dataclass(frozen=True)
class Centroid:
    """The mean of the trained items that share one fact, which stands in for it in new items."""

    node: int
    weight: float
    vector: NDArray[np.float32]
    history_vector: NDArray[np.float32]


class Catalogue:
    def __init__(self, side: ItemSide, as_of: float) -> None:
        """`as_of` is the time at which training read the items file."""
        self.trained_size = len(side.ids)
        self.ids = side.ids
        self.titles = side.titles
        """Later versions write to both lists, so they may be longer than this catalogue."""
        self.attributes = Attributes(side.attributes)
        self.vectors = Vectors(FixedPoint(side.vectors, side.vector_steps, side.rotation))
        self.history_vectors = RowTable(side.history_vectors)
        self.id_index = IdIndex(side.id_hashes)
        self._side, self._as_of = side, as_of
        self._hidden, self._exists = np.zeros(len(side.ids), bool), np.ones(len(side.ids), bool)
        self._hidden[side.hidden] = True
        self.visible = ~self._hidden
        self._centroids: dict[tuple[str, str], Centroid] = {}

    def __len__(self) -> int:
        return len(self.visible)

    def positions(self, items: Iterable[str]) -> NDArray[np.int32]:
        """The position of each id, or -1 if it is unknown."""
        return self.positions_of_hashes(id_hashes(items))

    def positions_of_hashes(self, hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
        positions = self.id_index.positions(hashes)
        return np.where(self._exists.take(positions), positions, np.int32(-1))

    def visible_positions(self, items: Iterable[str]) -> NDArray[np.int32]:
        """The position of each id, or -1 if it is unknown or hidden."""
        return self.visible_positions_of_hashes(id_hashes(items))

    def visible_positions_of_hashes(self, hashes: NDArray[np.uint64]) -> NDArray[np.int32]:
        positions = self.id_index.positions(hashes)
        return np.where(self.visible[positions], positions, np.int32(-1))

    def require(self, item: str) -> int:
        [position] = self.visible_positions([item]).tolist()
        if position < 0:
            raise NotFoundError(f"{item!r} is unknown or hidden", field="item")
        return position

    def describe(self, position: int) -> Item:
        return {"item": self.ids[position], "title": self.titles[position]}

    def changed(self, changes: Sequence[ItemChange]) -> "Catalogue":
        """A copy with the changes applied. Requests under way keep this one, but for its titles."""
        changed, positions = self._grown([change.item for change in changes])
        values: _NewValues = defaultdict(dict)
        for change, position in zip(changes, positions, strict=True):
            if change.reset:
                changed._reset(position, values)
            elif change.stands_at(self._as_of):
                changed._exists[position] = True
                if change.title is not None:
                    changed.titles[position] = change.title
                for name, given in (change.attributes or {}).items():
                    values[name][position] = list(dict.fromkeys(given))
            if change.hidden is not None:
                changed._hidden[position] = change.hidden
        visible = changed._exists & ~changed._hidden
        changed.visible = self.visible if np.array_equal(visible, self.visible) else visible
        changed.attributes = self.attributes.replaced(values)
        moved = {item for name in self._graph_names(values) for item in values[name]}
        changed._place([item for item in moved if item >= self.trained_size], len(visible))
        return changed

    def centroids(self, position: int) -> list[tuple[float, Centroid]]:
        """What a new item's vector is made of: each of its facts in the graph, and its share."""
        return self._shares(self._graph_facts(position))

    def _grown(self, items: Sequence[str]) -> tuple["Catalogue", list[int]]:
        """A copy to write to, which has a position for each of the items, and those positions."""
        hashes, size = id_hashes(items), len(self)
        new = list(dict.fromkeys(itertools.compress(items, self.id_index.positions(hashes) < 0)))
        grown = copy.copy(self)
        # Copying the lists would cost more than all the rest of a small change.
        if self.ids is self._side.ids or len(self.ids) != size:
            grown.ids, grown.titles = self.ids[:size], self.titles[:size]
        grown.ids += new
        grown.titles += [None] * len(new)
        blank = np.zeros(len(new), bool)
        grown._hidden = np.concatenate([self._hidden, blank])
        grown._exists = np.concatenate([self._exists, blank])
        if new:
            grown.id_index = self.id_index.grown(id_hashes(new))
        return grown, grown.id_index.positions(hashes).tolist()

    def _reset(self, position: int, values: _NewValues) -> None:
        """Return an item to what the training files say without any change."""
        side, trained = self._side, position < self.trained_size
        listing = side.listing
        self._exists[position] = trained and listing.origin(position) != Origin.CHANGE
        title = listing.titles.get(position, side.titles[position]) if trained else None
        self.titles[position] = title
        for name in {*values, *self.attributes.changed_names, *listing.attributes}:
            original = listing.attributes.get(name) or side.attributes.get(name, NO_ATTRIBUTE)
            values[name][position] = original.values_of(position)

    def _place(self, items: Sequence[int], size: int) -> None:
        """Give these added items the vectors that follow from their attributes."""
        groups: dict[_Facts, list[int]] = defaultdict(list)
        for item in items:
            groups[self._graph_facts(item)].append(item)
        vectors, history_vectors = [], []
        for facts, members in groups.items():
            shares = self._shares(facts)
            vectors.append((members, sum(share * c.vector for share, c in shares)))
            history_vectors.append((members, sum(share * c.history_vector for share, c in shares)))
        self.vectors = self.vectors.changed(size, vectors)
        self.history_vectors = self.history_vectors.changed(size, history_vectors)

    def _graph_names(self, names: Iterable[str]) -> list[str]:
        trained = self.attributes.trained
        return [name for name in names if name in trained and trained[name].graph_codes]

    def _graph_facts(self, item: int) -> _Facts:
        attributes = self.attributes
        facts = {
            (name, form)
            for name in self._graph_names(attributes.changed_names)
            for form in map(canonical, attributes.values_of(item, name))
            if form in attributes.trained[name].graph_codes
        }
        return tuple(sorted(facts))

    def _shares(self, facts: _Facts) -> list[tuple[float, Centroid]]:
        centroids = list(itertools.starmap(self._centroid, facts))
        total = sum(centroid.weight for centroid in centroids)
        return [(centroid.weight / total, centroid) for centroid in centroids]

    def _centroid(self, name: str, value: str) -> Centroid:
        if (name, value) not in self._centroids:
            table = self.attributes.trained[name]
            attribute, codes = table.attribute, table.graph_codes[value]
            peers = attribute.items[np.isin(attribute.codes, codes)]
            sample = peers[:: -(-len(peers) // _PEERS_PER_FACT)]
            self._centroids[name, value] = Centroid(
                node=int(attribute.nodes[codes[0]]),
                # A fact that few items share says more about each of them.
                weight=float(np.log1p(self.trained_size / len(peers))),
                vector=self.vectors[sample].mean(axis=0),
                history_vector=self.history_vectors[sample].mean(axis=0, dtype=np.float32),
            )
        return self._centroids[name, value]
