"""A release's items with the live changes applied. Items are known here by their position.

An item that training did not know gets the next position when a change first names it, and keeps
it even if it ceases to exist. So every replica numbers the items alike, and breaks ties alike.
"""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.cache import Cache
from ...common.errors import NotFoundError
from ...common.iterables import paged
from ...store.bundle.fixed_point import FixedPoint
from ...store.bundle.items import NO_ATTRIBUTE, ItemSide, Origin
from ...store.formats import id_hashes
from ...store.live.item_change import ItemChange
from ..replies import Item
from .attributes import Attributes
from .centroids import CentroidPlacer
from .id_index import IdIndex
from .new_items import LAUNCH, ContentPlacer, Details, NewItem, Placement
from .vectors import RowTable, Vectors

_PLACED_PER_STEP, _ROWS_PER_WRITE = 128, 2048
_NO_DETAILS = Details()

_NewValues = dict[str, dict[int, list[str]]]


class Catalogue:
    def __init__(self, side: ItemSide, as_of: float, text_model: str | None = None) -> None:
        """`as_of` is the time at which training read the items file."""
        self.trained_size = len(side.ids)
        self.ids = side.ids
        self.titles = side.titles
        self._details: list[Details] = []
        """Later versions write to these lists, so they may be longer than this catalogue."""
        self.launches: NDArray[Any] = np.empty(0, LAUNCH)
        """One for each added item."""
        self.names = side.names
        self.attributes = Attributes(side.attributes)
        self.vectors = Vectors(FixedPoint(side.vectors, side.vector_steps, side.rotation))
        self.history_vectors = RowTable(side.history_vectors)
        self.id_index = IdIndex(side.id_hashes)
        self.launched = np.zeros(len(side.ids))
        """When each trained item was launched, or 0 if it is not known to be new."""
        self._side, self._as_of, self._text_model = side, as_of, text_model
        self._hidden, self._exists = np.zeros(len(side.ids), bool), np.ones(len(side.ids), bool)
        self._hidden[side.hidden] = True
        self.visible = ~self._hidden
        self._trained_cache = Cache()
        self._placer = (
            ContentPlacer(side.content)
            if side.content
            else CentroidPlacer(self.attributes, self.vectors, self.history_vectors)
        )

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
            if position >= self.trained_size:
                changed._describe(position - self.trained_size, change)
            if change.reset and position in self._side.listing.hidden:
                changed._hidden[position] = True
            elif change.hidden is not None:
                changed._hidden[position] = change.hidden
        changed.launched = self._launch_times(changes, positions)
        visible = changed._exists & ~changed._hidden
        changed.visible = self.visible if np.array_equal(visible, self.visible) else visible
        changed.attributes = self.attributes.replaced(values)
        added = (
            pair for pair in zip(changes, positions, strict=True) if pair[1] >= self.trained_size
        )
        changed._place({at for change, at in added if at >= len(self) or self._moves(change)})
        if changed.launches.tobytes() == self.launches.tobytes():
            changed.launches = self.launches
        return changed

    def new_item(self, position: int) -> NewItem:
        facts = self.attributes.facts(
            position, filter(self._in_graph, self.attributes.changed_names)
        )
        details = self._details[position - self.trained_size]
        return NewItem(self.titles[position], list(facts), details)

    def placement(self, position: int) -> Placement:
        """What an added item's vector is made of."""
        return self._placer.place([self.new_item(position)])

    def words(self, position: int) -> dict[int, str]:
        """An item's words that are in the graph, by their nodes."""
        if not (content := self._side.content):
            return {}
        if position < self.trained_size:
            nodes = self._side.neighbours[slice(*self._side.neighbour_starts[position:][:2])]
        else:
            nodes = self.placement(position).nodes
        first = content.first_word
        return {node: content.words[node - first] for node in nodes.tolist() if node >= first}

    def share_with(self, node: int) -> float:
        """The share of the trained items that have a word, or another node as a neighbour."""
        if (content := self._side.content) and node >= content.first_word:
            return content.share_with(node - content.first_word)

        def count() -> NDArray[np.int32]:
            counts = np.zeros(self._side.neighbours.max(initial=0) + 1, np.int32)
            # `bincount` would first copy all the neighbours, at twice their width.
            np.add.at(counts, self._side.neighbours, np.int32(1))
            return counts

        counts = self._trained_cache.get("items with each node", count)
        return int(counts[node]) / self.trained_size if node < len(counts) else 0.0

    def _grown(self, items: Sequence[str]) -> tuple["Catalogue", list[int]]:
        """A copy to write to, which has a position for each of the items, and those positions."""
        hashes, size = id_hashes(items), len(self)
        new = list(dict.fromkeys(itertools.compress(items, self.id_index.positions(hashes) < 0)))
        grown = copy.copy(self)
        # Copying the lists would cost more than all the rest of a small change.
        if self.ids is self._side.ids or len(self.ids) != size:
            grown.ids, grown.titles = self.ids[:size], self.titles[:size]
            grown._details = self._details[: len(self.launches)]
        grown.ids += new
        grown.titles += [None] * len(new)
        grown._details += [_NO_DETAILS] * len(new)
        grown.launches = np.concatenate([self.launches, np.zeros(len(new), LAUNCH)])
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

    def _launch_times(self, changes: Sequence[ItemChange], positions: list[int]) -> NDArray[Any]:
        times = self.launched
        for change, position in zip(changes, positions, strict=True):
            if position < len(times) and (change.launched or (change.reset and times[position])):
                times = times.copy() if times is self.launched else times
                times[position] = change.launched or 0
        return times

    def _describe(self, number: int, change: ItemChange) -> None:
        """Apply the parts of a change that only an added item keeps."""
        details, times = self._details[number], self.launches["time"]
        if change.reset:
            details, times[number] = _NO_DETAILS, 0
        elif change.stands_at(self._as_of):
            times[number] = min(times[number] or np.inf, change.first_time)
            if change.description is not None:
                details = details._replace(description=change.description)
            if change.vector is not None:
                vector = np.array(change.vector, np.float32)
                details = details._replace(vector=vector if vector.any() else None)
        if change.encodings and self._text_model in change.encodings:
            details = details._replace(encoding=change.encodings[self._text_model])
        self._details[number] = details

    def _in_graph(self, name: str) -> bool:
        return name in self.attributes.trained and bool(self.attributes.trained[name].graph_codes)

    def _moves(self, change: ItemChange) -> bool:
        """Whether it can change an added item's vector, which a feed of prices cannot."""
        is_content = change.reset or change.encodings or {*change.given} - {"hidden", "launched"}
        return bool(is_content) or any(map(self._in_graph, change.attributes or ()))

    def _place(self, positions: set[int]) -> None:
        """Give these added items the vectors that follow from their content."""
        dim, width = self.vectors.trained.shape[1], self.history_vectors.trained.shape[1]
        for page in paged(sorted(positions), _ROWS_PER_WRITE):
            items, places = list(map(self.new_item, page)), np.array(page)
            rows = np.vstack(
                [self._placer.place(part).rows for part in paged(items, _PLACED_PER_STEP)]
            )
            self.vectors = self.vectors.changed(len(self), places, rows[:, :dim])
            history = rows[:, dim : dim + width]
            self.history_vectors = self.history_vectors.changed(len(self), places, history)
            launches, numbers = self.launches, places - self.trained_size
            launches["appeal"][numbers], launches["placed"][numbers] = rows[:, -1], rows.any(axis=1)
            if self._text_model:
                launches["unencoded"][numbers] = [
                    bool(item.text) and item.text_embedding is None for item in items
                ]
