"""Items' attributes as they are now, and the filters over them."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...store.bundle.items import Attribute

_NO_ROWS = np.empty(0, np.int32)
_NAMES_IN_ERROR = 50


class AttributeIndex:
    """One attribute, with its look-ups built when they are first needed."""

    def __init__(self, attribute: Attribute) -> None:
        self.attribute = attribute

    @cached_property
    def codes(self) -> dict[str, int]:
        return {value: code for code, value in enumerate(self.attribute.values)}

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        return np.array([number_or_nan(value) for value in self.attribute.values])

    def items_with(self, wanted: NDArray[np.bool_]) -> NDArray[np.int32]:
        return self.attribute.items.compress(wanted.take(self.attribute.codes))

    def replaced(self, values_by_item: Mapping[int, Sequence[str]]) -> "AttributeIndex":
        old, codes = self.attribute, dict(self.codes)
        rows = np.array(
            [
                (item, codes.setdefault(value, len(codes)))
                for item, values in values_by_item.items()
                for value in dict.fromkeys(values)
            ],
            np.int32,
        ).reshape(-1, 2)
        kept = ~np.isin(old.items, list(values_by_item))
        column = AttributeIndex(
            Attribute(
                values=list(codes),
                nodes=np.pad(old.nodes, (0, len(codes) - len(old.nodes)), constant_values=-1),
                items=np.concatenate([old.items[kept], rows[:, 0]]),
                codes=np.concatenate([old.codes[kept], rows[:, 1]]),
            ).by_item()
        )
        column.codes = codes
        return column


class Attributes:
    def __init__(self, attributes: Mapping[str, Attribute]) -> None:
        self.trained = {name: AttributeIndex(attribute) for name, attribute in attributes.items()}
        self._current = dict(self.trained)

    def names(self) -> list[str]:
        return sorted(name for name, column in self._current.items() if len(column.attribute.items))

    def replaced(self, changes: Mapping[str, Mapping[int, Sequence[str]]]) -> "Attributes":
        """A copy in which, for each attribute named, some items have other values."""
        blank = AttributeIndex(Attribute([], _NO_ROWS, _NO_ROWS, _NO_ROWS))
        changed = copy.copy(self)
        changed._current = self._current | {
            name: self._current.get(name, blank).replaced(values_by_item)
            for name, values_by_item in changes.items()
        }
        return changed

    def facts(self, item: int) -> Iterator[tuple[str, str, int]]:
        """An item's (attribute, value, node), where the node is -1 outside the graph."""
        for name, column in self._current.items():
            attribute = column.attribute
            for code in attribute.codes_of(item):
                yield name, attribute.values[code], int(attribute.nodes[code])

    def matching(self, filters: Sequence[str], size: int) -> NDArray[np.bool_]:
        """The items that have any wanted value of every attribute named, and no unwanted one."""
        values: dict[tuple[bool, str], NDArray[np.bool_]] = {}
        for negated, name, value in map(self._parse, filters):
            matches = _matching_values(self._current[name], name, value)
            values[negated, name] = matches | values.get((negated, name), False)
        allowed = np.ones(size, bool)
        for (negated, name), matches in values.items():
            has_one = np.zeros(size, bool)
            has_one[self._current[name].items_with(matches)] = True
            allowed &= has_one != negated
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
        known = ", ".join(names[:_NAMES_IN_ERROR]) + (", …" if names[_NAMES_IN_ERROR:] else "")
        asked = text.removeprefix("-").partition(":")[0]
        raise InputError(
            f"no item has the attribute {asked!r}; the known ones are: {known or 'none'}",
            field="filter",
        )


def _matching_values(column: AttributeIndex, name: str, value: str) -> NDArray[np.bool_]:
    # Files write TRUE or True where JSON writes true.
    flag = value.lower() in ("true", "false")
    spellings = {value.lower(), value.upper(), value.title()} if flag else {value}
    matches = np.zeros(len(column.codes), bool)
    matches[[column.codes[text] for text in spellings if text in column.codes]] = True
    if matches.any():
        return matches

    low, dots, high = value.partition("..")
    bounds = (
        (number_or_nan(low or "-inf"), number_or_nan(high or "inf"))
        if dots
        else (number_or_nan(value),) * 2
    )
    numeric = ~np.isnan(column.numbers)
    if bounds[0] <= bounds[1]:
        if dots and not numeric.any():
            raise InputError(f"{name!r} has no numbers, so it takes no range", field="filter")
        return (column.numbers >= bounds[0]) & (column.numbers <= bounds[1])
    if numeric.all() or not value:
        wanted = "a number or a range such as 10..20, ..20 or 10.." if numeric.all() else "a value"
        raise InputError(f"{name!r} takes {wanted}, not {value!r}", field="filter")
    return matches


def number_or_nan(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
