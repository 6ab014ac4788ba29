"""A shop's rules for a list: `boost`, `pin` and `at_most`."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.values import number_or_nan
from ..catalogue.items import Catalogue
from ..catalogue.value_groups import ValueGroups
from ..requests import Recommend
from ..search.boosts import Boost

_MAX_FACTOR = 1e6


class Cap(NamedTuple):
    groups: ValueGroups
    limit: int


class Rules(NamedTuple):
    """A request's rules, for one version of the catalogue."""

    boost: Boost | None
    pins: list[int]
    """The positions of the pinned items that are visible, once each."""
    caps: list[Cap]

    @classmethod
    def of(cls, request: Recommend, catalogue: Catalogue) -> Self:
        boosts = tuple(request.boost)
        boost = (
            catalogue.attributes.cache.get(boosts, lambda: _boost(boosts, catalogue))
            if boosts
            else None
        )
        pins = dict.fromkeys(
            catalogue.visible_positions(request.pin).tolist() if request.pin else ()
        )
        caps = [_cap(text, catalogue) for text in request.at_most]
        return cls(boost, [pin for pin in pins if pin >= 0], caps)


class Quota:
    """Counts the values of one list's items against its caps."""

    def __init__(self, caps: Sequence[Cap]) -> None:
        self._caps: list[tuple[ValueGroups, int, dict[int, int], set[int]]] = [
            (groups, limit, {}, set()) for groups, limit in caps
        ]

    def admitted(self, items: NDArray[np.integer], *, forced: bool = False) -> Iterator[int]:
        """The items of which no value has reached its cap, or all of them if they are `forced`.

        Each is counted as it is yielded.
        """
        columns = [(cap[0].labels(items), *cap) for cap in self._caps]
        places = range(len(items))
        if columns and not forced:
            # These are lazy, so each item is checked against the counts of all those before it.
            fits = [map(full.isdisjoint, map(g.__getitem__, own)) for own, g, _, _, full in columns]
            places = itertools.compress(places, map(min, *fits) if fits[1:] else fits[0])
        for place in places:
            for labels, groups, limit, counts, full in columns:
                for key in groups[labels[place]]:
                    counts[key] = count = counts.get(key, 0) + 1
                    if count >= limit:
                        full.add(key)
            yield items.item(place)

    def admit(self, item: int) -> bool:
        return list(self.admitted(np.array([item]))) == [item]

    def closed(self, size: int) -> NDArray[np.bool_]:
        """[size]: the items that would not be admitted."""
        return np.logical_or.reduce([groups.having(full, size) for groups, *_, full in self._caps])


def _boost(texts: Sequence[str], catalogue: Catalogue) -> Boost:
    logits = np.zeros(len(catalogue), np.float32)
    for text in texts:
        condition, _, number = text.rpartition("*")
        factor = number_or_nan(number)
        if not condition or math.isnan(factor):
            raise InputError(
                f"{text!r} is not a filter and a factor, such as brand:Acme*1.5", field="boost"
            )
        if not 1 / _MAX_FACTOR <= factor <= _MAX_FACTOR:
            raise InputError(
                f"the factor in {text!r} must be from {1 / _MAX_FACTOR:f} to {_MAX_FACTOR:.0f}; "
                "to remove items, use a filter",
                field="boost",
            )
        try:
            matching = catalogue.attributes.matching([condition], len(catalogue))
        except InputError as error:
            raise InputError(error.reason, field="boost") from None
        logits += matching * np.float32(math.log(factor))
    return Boost(logits)


def _cap(text: str, catalogue: Catalogue) -> Cap:
    name, _, number = text.rpartition(":")
    if not name or not number.strip().isdecimal() or len(number) > 9 or not int(number):
        raise InputError(
            f"{text!r} is not an attribute and a whole number from 1, such as category:2",
            field="at_most",
        )
    return Cap(catalogue.attributes.column(name, field="at_most").groups, int(number))
