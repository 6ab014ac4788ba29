"""Items' attributes as they are now, and the filters over them."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from ...common.cache import Cache
from ...common.errors import InputError
from ...common.values import NUMERIC_SHARE, canonical, number_or_nan
from ...store.bundle.items import NO_ATTRIBUTE, Attribute
from .attribute_index import ANY_NUMBER, AttributeIndex, Condition, Range, ValueTable

_NAMES_IN_ERROR = 50


class Attributes:
    def __init__(self, attributes: Mapping[str, Attribute]) -> None:
        self.trained = {name: ValueTable(attributes[name]) for name in sorted(attributes)}
        self._current = {name: AttributeIndex(table) for name, table in self.trained.items()}
        self.changed_names: frozenset[str] = frozenset()
        """The attributes in which any item may differ from training."""
        self.cache = Cache()
        """For what is computed from these attributes. Each version has its own."""

    def names(self) -> list[str]:
        return [name for name, column in self._current.items() if not column.is_empty]

    def replaced(self, changes: Mapping[str, Mapping[int, list[str]]]) -> "Attributes":
        """A copy in which, for each attribute named, some items have other values."""
        columns = dict(self._current)
        for name, values_by_item in changes.items():
            column = columns.get(name) or AttributeIndex(ValueTable(NO_ATTRIBUTE))
            columns[name] = column.replaced(values_by_item)
        changed = copy.copy(self)
        changed._current = {name: columns[name] for name in sorted(columns)}
        changed.changed_names = self.changed_names.union(changes)
        changed.cache = Cache()
        return changed

    def column(self, name: str, *, field: str | None = None) -> AttributeIndex:
        """An attribute that some item has. An error blames the request's `field`."""
        if name not in self._current or self._current[name].is_empty:
            raise self._unknown(name, field)
        return self._current[name]

    def values_of(self, item: int, name: str) -> list[str]:
        return self._current[name].values_of(item)

    def facts(
        self, item: int, among: Iterable[str] | None = None
    ) -> Iterator[tuple[str, str, int]]:
        """An item's (attribute, value, node), where the node is -1 outside the graph."""
        for name in self._current if among is None else among:
            if not (values := self.values_of(item, name)):
                continue
            table = self.trained.get(name) or ValueTable(NO_ATTRIBUTE)
            trained = table.attribute
            trained_codes = {trained.values[code]: [code] for code in trained.codes_of(item)}
            for value in values:
                codes = trained_codes.get(value) or table.graph_codes.get(canonical(value))
                yield name, value, int(trained.nodes[codes[0]]) if codes else -1

    def matching(self, filters: Sequence[str], size: int) -> NDArray[np.bool_]:
        """The items that have any wanted value of every attribute named, and no unwanted one."""
        conditions: dict[tuple[bool, str], list[Condition]] = defaultdict(list)
        for negated, name, value in map(self._parse, filters):
            conditions[negated, name] += _conditions(self._current[name], name, value, size)
        allowed = np.ones(size, bool)
        for (negated, name), any_of in conditions.items():
            has_one = self._current[name].having(any_of, size)
            allowed &= ~has_one if negated else has_one
        return allowed

    def _parse(self, text: str) -> tuple[bool, str, str]:
        # Names and values may hold any character, so the known names decide where one ends.
        names = self.names()
        for sign in ("", "-"):
            if fitting := [name for name in names if text.startswith(f"{sign}{name}:")]:
                name = max(fitting, key=len)
                return bool(sign), name, text[len(sign) + len(name) + 1 :]
        if ":" not in text:
            raise InputError(f"{text!r} is not of the form attribute:value", field="filter")
        raise self._unknown(text.removeprefix("-").partition(":")[0], "filter")

    def _unknown(self, name: str, field: str | None) -> InputError:
        names = self.names()
        known = ", ".join(names[:_NAMES_IN_ERROR]) + (", …" if names[_NAMES_IN_ERROR:] else "")
        return InputError(
            f"no item has the attribute {name!r}; the known ones are: {known or 'none'}",
            field=field,
        )


def _conditions(column: AttributeIndex, name: str, text: str, size: int) -> list[Condition]:
    """What the text after a filter's colon asks for. A value that some item has is always valid."""

    def count(*conditions: Condition) -> int:
        return int(np.count_nonzero(column.having(conditions, size)))

    value = canonical(text)
    if not math.isnan(number_or_nan(value)):
        return [value]
    span, has_numbers = _range(value), column.has_numbers
    if span and has_numbers:
        return [value, span]
    # Counting is a pass over the catalogue, so an ordinary word is accepted without it.
    if (value and not span and not has_numbers) or count(value):
        return [value]
    if span:
        raise InputError(f"{name!r} has no numbers, so it takes no range", field="filter")
    numbers = count(ANY_NUMBER)
    if numbers >= NUMERIC_SHARE * count(None) or (numbers and ".." in value):
        is_flag = numbers == count("0", "1")
        wanted = "true or false" if is_flag else "a number or a range such as 10..20, ..20 or 10.."
    elif not value:
        wanted = "a value"
    else:
        return [value]
    raise InputError(f"{name!r} takes {wanted}, not {text!r}", field="filter")


def _range(value: str) -> Range | None:
    low, dots, high = value.partition("..")
    ends = low or "-inf", high or "inf"
    valid = all(end in ("-inf", "inf") or not math.isnan(number_or_nan(end)) for end in ends)
    # With three dots, 0...5 could end at 5 or at 0.5.
    if not dots or not valid or "..." in value:
        return None
    span = Range(*map(Decimal, ends))
    return span if span.low <= span.high else None
