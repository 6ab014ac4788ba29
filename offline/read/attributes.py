"""Chooses the attribute facts that enter the graph, where a value must join several items."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...service.catalogue.attributes import number_or_nan
from .numbers import NUMERIC_SHARE
from .parsed import Column, ItemTable, Triples

MAX_BINS = 10
MAX_UNBINNED_NUMBERS = 30
NEAR_UNIQUE_SHARE = 0.9

# Brand 17 is no closer to brand 18 than to any other.
_CODE_NAME = re.compile(
    r"(?i:(^|[\W_])(ids?|no)|codes?|category|categories|brand|zip|isbn\d*|ean|upc|gtin|sku)$"
    r"|[a-z](Id|ID)s?$"
)

Use = Literal["kept", "binned", "dropped"]


@dataclass(frozen=True)
class AttributeColumn:
    """How one attribute enters the graph."""

    name: str
    use: Use
    rows: NDArray[np.intp]
    """Its facts among the catalogue's."""
    tails: NDArray[np.object_]
    """The value that each of them has in the graph."""


def graph_attributes(catalogue: ItemTable) -> Triples:
    """The catalogue's facts with numbers as ranges, and without near-unique attributes."""
    facts = catalogue.attributes
    tails = np.full(len(facts.tail.codes), "", dtype=object)
    kept = np.zeros(len(tails), dtype=np.bool_)
    for attribute in assess_attributes(catalogue):
        tails[attribute.rows] = attribute.tails
        kept[attribute.rows] = attribute.use != "dropped"
    values = sorted(set(tails[kept]))
    code_of = {value: code for code, value in enumerate(values)}
    tail_codes = np.array([code_of[tail] for tail in tails[kept]], dtype=np.int32)
    # Two of an item's numbers may share a bin.
    head, relation, tail = np.unique(
        np.stack([facts.head.codes[kept], facts.relation.codes[kept], tail_codes]), axis=1
    )
    return Triples(
        _used(facts.head.values, head), _used(facts.relation.values, relation), _used(values, tail)
    )


def assess_attributes(catalogue: ItemTable) -> Iterator[AttributeColumn]:
    facts = catalogue.attributes
    texts = np.array(facts.tail.values, dtype=object)
    numbers = np.array([number_or_nan(text) for text in facts.tail.values])
    for code, name in enumerate(facts.relation.values):
        rows = np.flatnonzero(facts.relation.codes == code)
        codes = facts.tail.codes[rows]
        tails, distinct = texts[codes], len(np.unique(codes))
        near_unique = distinct > NEAR_UNIQUE_SHARE * len(rows)
        is_number = np.isfinite(numbers[codes])
        is_measure = is_number.mean() >= NUMERIC_SHARE and not _CODE_NAME.search(name)
        if is_measure and (near_unique or distinct > MAX_UNBINNED_NUMBERS):
            tails[is_number] = _ranges(numbers[codes][is_number])
            yield AttributeColumn(name, "binned", rows, tails)
        else:
            yield AttributeColumn(name, "dropped" if near_unique else "kept", rows, tails)


def _ranges(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    """Names each number's bin. The bins hold about equally many."""
    count = min(MAX_BINS, math.isqrt(len(numbers)))
    edges = np.quantile(numbers, np.arange(1, count) / count)
    bins = np.searchsorted(edges, numbers)
    names = np.empty(count, dtype=object)
    for at in np.unique(bins):
        low, high = numbers[bins == at].min(), numbers[bins == at].max()
        names[at] = f"{low:.15g}" if low == high else f"{low:.15g} to {high:.15g}"
    return names[bins]


def _used(values: list[str], codes: NDArray[np.int32]) -> Column:
    used, compact = np.unique(codes, return_inverse=True)
    return Column([values[code] for code in used], compact.astype(np.int32))
