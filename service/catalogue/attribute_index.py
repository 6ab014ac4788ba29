"""One attribute of every item, stored so that a change costs about its own size.

Most items are in a table that many versions of the catalogue share, with the filters cached on it.
The few that changed lately are kept beside it, and move into a new table when there are enough.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.cache import Cache
from ...common.values import canonical, number_or_nan
from ...store.bundle.items import NO_ATTRIBUTE, Attribute
from ...store.formats import id_hashes
from .value_groups import KeyTable, ValueGroups

_MAX_RECENT = 128
_BYTES_OF_FILTERS = 4 << 20
_PARSED = np.dtype([("hash", "u8"), ("number", "f8")], align=True)


class Range(NamedTuple):
    low: Decimal
    high: Decimal


ANY_NUMBER = Range(Decimal("-inf"), Decimal("inf"))

Condition = str | Range | None
"""A canonical value, a range of numbers with both its ends, or None for any value."""


class ValueTable:
    """Values by item. It never changes, and builds its look-ups when they are first needed."""

    def __init__(self, attribute: Attribute, parsed: NDArray[Any] | None = None) -> None:
        self.attribute, self._parsed = attribute, parsed
        self._filters = Cache(_BYTES_OF_FILTERS)

    @cached_property
    def graph_codes(self) -> dict[str, list[int]]:
        """The codes of the values that are in the graph, by their canonical form."""
        codes: dict[str, list[int]] = defaultdict(list)
        for code in np.flatnonzero(self.attribute.nodes >= 0).tolist():
            codes[canonical(self.attribute.values[code])].append(code)
        return dict(codes)

    @cached_property
    def keys(self) -> KeyTable:
        return KeyTable(self.attribute.items, self.parsed["hash"][self.attribute.codes])

    @property
    def parsed(self) -> NDArray[Any]:
        """[values]: the `hash` of each one's canonical form, and its `number` or NaN."""
        if self._parsed is None:
            self._parsed = _parse(self.attribute.values)
        return self._parsed

    def having(self, conditions: frozenset[Condition], size: int) -> NDArray[np.bool_]:
        """[size], a new array: whether each item has a value that meets any of the conditions."""

        def make() -> NDArray[np.bool_]:
            found = np.zeros(size, bool)
            found[self.items_with(conditions)] = True
            return found

        return _cached(self._filters, conditions, make, size)

    def items_with(self, conditions: Iterable[Condition]) -> NDArray[np.int32]:
        wanted = np.zeros(len(self.attribute.values), bool)
        for condition in conditions:
            wanted |= condition is None or self._meeting(condition)
        return self.attribute.items.compress(wanted.take(self.attribute.codes))

    def replaced(self, values_by_item: Mapping[int, Sequence[str]]) -> "ValueTable":
        """A table in which these items have other values, without any that are left unused."""
        old = self.attribute
        kept = ~np.isin(old.items, list(values_by_item))
        used = np.bincount(old.codes[kept], minlength=len(old.values)) > 0
        values = list(itertools.compress(old.values, used.tolist()))
        given = list(itertools.chain.from_iterable(values_by_item.values()))
        distinct = dict.fromkeys(given)
        codes = {value: code for code, value in enumerate(values) if value in distinct}
        new = [value for value in distinct if value not in codes]
        codes.update(zip(new, itertools.count(len(values))))
        items = np.repeat(list(values_by_item), list(map(len, values_by_item.values())))
        old_codes = (used.cumsum() - 1)[old.codes[kept]]
        attribute = Attribute(
            values=values + new,
            nodes=np.broadcast_to(np.int32(-1), len(values) + len(new)),
            items=np.r_[old.items[kept], items].astype(np.int32),
            codes=np.r_[old_codes, [codes[value] for value in given]].astype(np.int32),
        )
        parsed = None if self._parsed is None else np.concatenate([self._parsed[used], _parse(new)])
        return ValueTable(attribute.by_item(), parsed)

    def _meeting(self, condition: str | Range) -> NDArray[np.bool_]:
        if isinstance(condition, str):
            return self.parsed["hash"] == id_hashes([condition])[0]
        numbers, (low, high) = self.parsed["number"], map(float, condition)
        inside = (numbers > low) & (numbers < high)
        # Many long numbers round to the same float, so those at the ends are compared exactly.
        for code in np.flatnonzero((numbers == low) | (numbers == high)).tolist():
            exact = Decimal(canonical(self.attribute.values[code]))
            inside[code] = condition.low <= exact <= condition.high
        return inside


class AttributeIndex:
    """It is immutable."""

    def __init__(self, settled: ValueTable, recent: dict[int, list[str]] | None = None) -> None:
        self._settled, self._recent = settled, recent or {}
        self._filters = Cache(_BYTES_OF_FILTERS)

    def replaced(self, values_by_item: Mapping[int, list[str]]) -> "AttributeIndex":
        recent = {**self._recent, **values_by_item}
        if len(recent) > _MAX_RECENT:
            return AttributeIndex(self._settled.replaced(recent))
        return AttributeIndex(self._settled, recent)

    def values_of(self, item: int) -> list[str]:
        recent = self._recent.get(item)
        return self._settled.attribute.values_of(item) if recent is None else recent

    @cached_property
    def groups(self) -> ValueGroups:
        recent = {item: _parse(values)["hash"].tolist() for item, values in self._recent.items()}
        return ValueGroups(self._settled.keys, recent)

    @cached_property
    def table(self) -> ValueTable:
        """All the values as they are now. After a change, it costs a pass over them."""
        return self._settled.replaced(self._recent) if self._recent else self._settled

    @cached_property
    def is_empty(self) -> bool:
        if any(self._recent.values()):
            return False
        items, replaced = self._settled.attribute.items, self._recent_items
        rows = items.searchsorted(replaced, "right") - items.searchsorted(replaced)
        return int(rows.sum()) == len(items)

    @cached_property
    def has_numbers(self) -> bool:
        size = 1 + max([*self._recent, *self._settled.attribute.items[-1:].tolist()], default=0)
        return bool(self.having([ANY_NUMBER], size).any())

    def having(self, conditions: Iterable[Condition], size: int) -> NDArray[np.bool_]:
        """[size]: whether each item has a value that meets any of the conditions."""
        key = frozenset(conditions)
        if not self._recent:
            return self._settled.having(key, size)

        def make() -> NDArray[np.bool_]:
            found = self._settled.having(key, size)
            found[self._recent_items] = False
            found[self._recent_table.items_with(key)] = True
            return found

        return _cached(self._filters, key, make, size)

    @cached_property
    def _recent_items(self) -> NDArray[np.int32]:
        return np.array(list(self._recent), np.int32)

    @cached_property
    def _recent_table(self) -> ValueTable:
        return ValueTable(NO_ATTRIBUTE).replaced(self._recent)


def _cached(
    cache: Cache, key: Hashable, make: Callable[[], NDArray[np.bool_]], size: int
) -> NDArray[np.bool_]:
    """Keeps one bit for each item. Items that were added since then get False."""
    return np.unpackbits(cache.get(key, lambda: np.packbits(make())), count=size).view(bool)


def _parse(values: Sequence[str]) -> NDArray[Any]:
    forms = list(map(canonical, values))
    parsed = np.empty(len(forms), _PARSED)
    parsed["hash"], parsed["number"] = id_hashes(forms), list(map(number_or_nan, forms))
    return parsed
