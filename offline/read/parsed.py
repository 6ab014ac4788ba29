"""The input files as NumPy arrays: what the readers return and the graph builder takes."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ...common.ids import other_spelling

GUEST = "\U0010ffff"
"""Starts the name of each visit by an unknown user. Such names sort after all real ids."""


def count_named(users: list[str]) -> int:
    """How many of these sorted users are no guests."""
    return bisect_left(users, GUEST)


@dataclass(frozen=True)
class Column:
    """A column of text, stored as positions in its sorted distinct values."""

    values: list[str]
    codes: NDArray[np.int32]

    def among(self, numbers: Mapping[str, int]) -> NDArray[np.int32]:
        """Maps every row through `numbers`, giving -1 where its text is not a key."""
        return np.array([numbers.get(value, -1) for value in self.values], np.int32)[self.codes]

    def renamed(self, rename: Callable[[str], str]) -> "Column":
        """Values that get the same name become one."""
        names = {value: rename(value) for value in self.values}
        numbers = numbered(sorted(set(names.values())))
        return Column(list(numbers), self.among({old: numbers[new] for old, new in names.items()}))

    def compacted(self) -> "Column":
        """Without the values that no row has."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return Column([self.values[code] for code in used], codes.astype(np.int32))


Feature = Column | NDArray[np.float64]
"""Categories, among which "" is a missing value, or numbers, among which NaN is."""


def present(feature: Feature) -> NDArray[np.bool_]:
    """Which rows have a value."""
    if isinstance(feature, Column):
        return np.array(list(map(bool, feature.values)), np.bool_)[feature.codes]
    return ~np.isnan(feature)


def numbered(values: Iterable[str]) -> dict[str, int]:
    return {value: number for number, value in enumerate(values)}


@dataclass(frozen=True)
class Interactions:
    """The rows of the logs in file order, repeats included. Every array has shape (rows,)."""

    user: Column
    item: Column
    positive: NDArray[np.bool_]
    """A click, or a rating of at least `positive_rating`."""
    rated: NDArray[np.bool_]
    """The row held a rating, so the user knows the item even if it is not positive."""
    time: NDArray[np.float64]
    """Unix seconds, NaN where the row has none."""
    exported: NDArray[np.bool_]
    """The row comes from an event export, so the store's clock vouches for its time."""
    event: Column
    """The types, each in its commonest spelling, with "" for a row that has none."""
    quantity: NDArray[np.float32]
    """1 where none is given. A row with a negative one is a return, and is neither positive nor
    rated. A return of the whole purchase has -inf."""
    basket: NDArray[np.uint32]
    """The `name_hash` of the basket's id, or 0. Ids may recur among users.

    Where no file has types, quantities or baskets, that array is a read-only constant.
    """
    event_labels: dict[str, bool | None] = field(default_factory=dict[str, bool | None])
    """What each type meant in the files or the options, as `EventLabels`. Returns are left out."""
    positive_rating: float | None = None
    erased_at: dict[str, float] = field(default_factory=dict[str, float])
    """When each erased user was last erased. Their earlier rows are already left out."""
    ends: dict[str, float] = field(default_factory=dict[str, float])
    """The latest time that is not in the future, among the `logs` and among exported `events`."""
    context: dict[str, Feature] = field(default_factory=dict[str, Feature])
    """The fields that `ReadOptions.context` names, under those names and in that order."""

    float_items: bool = False
    """The files spell the item 17850 as 17850.0, and `item` has the plain spelling."""

    @property
    def named_users(self) -> list[str]:
        return self.user.values[: count_named(self.user.values)]

    def without_guests(self) -> "Interactions":
        named = count_named(self.user.values)
        if named == len(self.user.values):
            return self
        rows = self.where(self.user.codes < named)
        return replace(rows, user=rows.user.compacted(), item=rows.item.compacted())

    def spelled_as(self, items: Iterable[str]) -> "Interactions":
        """With 17850 for 17850.0, or the reverse, where only that spelling is among `items`."""
        known = set(items)
        others = {name: other_spelling(name) for name in self.item.values if name not in known}
        names = {name: other for name, other in others.items() if other and other in known}
        return replace(self, item=self.item.renamed(lambda n: names.get(n, n))) if names else self

    def where(self, kept: NDArray[np.bool_]) -> "Interactions":
        """Some of the rows. The columns keep all their values."""
        if kept.all():
            return self
        texts = {name: getattr(self, name) for name in ("user", "item", "event")}
        arrays = "positive", "rated", "time", "exported", "quantity", "basket"
        return replace(
            self,
            **{name: Column(column.values, column.codes[kept]) for name, column in texts.items()},
            **{name: getattr(self, name)[kept] for name in arrays},
            context={
                name: Column(f.values, f.codes[kept]) if isinstance(f, Column) else f[kept]
                for name, f in self.context.items()
            },
        )


@dataclass(frozen=True)
class UserTable:
    """The users file. Its users need not be in the interactions."""

    ids: list[str]
    """Distinct and sorted."""
    attributes: dict[str, Feature]
    """The columns that may generalise, by name. Each has one row for each id."""


@dataclass(frozen=True)
class Triples:
    """Distinct facts. A head or a tail that equals an item's id is that item."""

    head: Column
    relation: Column
    tail: Column

    def where(self, kept: NDArray[np.bool_]) -> "Triples":
        columns = self.head, self.relation, self.tail
        return Triples(*(Column(column.values, column.codes[kept]) for column in columns))


@dataclass(frozen=True)
class Friendships:
    """Distinct pairs of different users, in the direction that the file gives."""

    user: Column
    friend: Column


@dataclass(frozen=True)
class Unchanged:
    """What the items file says by itself, where the changes in the exports may differ."""

    read_at: float | None
    """When it was read, or None if there is no items file."""
    titles: dict[str, str | None]
    """Every item that it lists, with its title if it has one."""
    columns: list[str]
    changed_names: list[str]
    attributes: Triples
    """Its facts of the attributes in `changed_names`."""
    descriptions: dict[str, str] = field(default_factory=dict[str, str])
    hidden: frozenset[str] = frozenset()


@dataclass(frozen=True)
class ItemVectors:
    """One column of ready-made vectors, for the items that have one."""

    items: list[str]
    values: NDArray[np.float32]
    """[items, width]"""

    @property
    def width(self) -> int:
        return self.values.shape[1]


@dataclass(frozen=True)
class ItemTable:
    """The items file, with the changes in the exports applied.

    Its attributes are triples of item, attribute name and one value.
    """

    titles: dict[str, str | None]
    """Every listed item, with its title if it has one."""
    attributes: Triples
    hidden: frozenset[str]
    """The items that the file or the exports leave hidden."""
    unchanged: Unchanged
    descriptions: dict[str, str] = field(default_factory=dict[str, str])
    """The text of the items that have some, with any HTML still in it."""
    vectors: dict[str, ItemVectors] = field(default_factory=dict[str, ItemVectors])
    """By the name of their column."""
