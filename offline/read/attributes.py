"""Chooses which item attributes enter the graph, where only shared values are of any use."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...common.values import NUMERIC_SHARE, canonical, number_or_nan
from ...store.formats import id_hashes
from .column_names import CODE_NAME
from .parsed import Column, ItemTable, Triples

MAX_BINS = 10
MAX_UNBINNED_NUMBERS = 30
NEAR_UNIQUE_SHARE = 0.9
_MAX_AMOUNTS_PER_ITEM = 1.1
_AMOUNT_NAME = re.compile("price|cost|amount|weight|grams|year", re.IGNORECASE)


@dataclass(frozen=True)
class AttributeColumn:
    """How one attribute enters the graph."""

    name: str
    use: Literal["kept", "binned", "dropped"]
    rows: NDArray[np.intp]
    """The positions of its facts in `ItemTable.attributes`."""
    tails: NDArray[np.object_]
    """The value that each of those facts has in the graph."""


def graph_attributes(catalogue: ItemTable) -> Triples:
    """The items' attributes, with numbers binned into ranges and near-unique ones left out."""
    facts = catalogue.attributes
    tails = np.full(len(facts.tail.codes), "", dtype=object)
    kept = np.zeros(len(tails), dtype=np.bool_)
    for attribute in assess_attributes(catalogue):
        tails[attribute.rows] = attribute.tails
        kept[attribute.rows] = attribute.use != "dropped"
    values, tail_codes = np.unique(tails[kept], return_inverse=True)
    # Two of an item's numbers may share a bin, so repeated facts are removed.
    head, relation, tail = np.unique(
        np.stack([facts.head.codes[kept], facts.relation.codes[kept], tail_codes]), axis=1
    )
    columns = (facts.head.values, head), (facts.relation.values, relation), (values.tolist(), tail)
    return Triples(*(Column(*column).compacted() for column in columns))


def assess_attributes(catalogue: ItemTable) -> Iterator[AttributeColumn]:
    facts = catalogue.attributes
    texts = np.array(facts.tail.values, dtype=object)
    numbers = np.array([number_or_nan(text) for text in facts.tail.values])
    forms = id_hashes(map(canonical, facts.tail.values))
    for code, name in enumerate(facts.relation.values):
        rows = np.flatnonzero(facts.relation.codes == code)
        codes = facts.tail.codes[rows]
        tails, distinct = texts[codes], len(np.unique(forms[codes]))
        near_unique = distinct > NEAR_UNIQUE_SHARE * len(rows)
        is_number = np.isfinite(numbers[codes])
        is_measure = is_number.mean() >= NUMERIC_SHARE and not _are_codes(
            name, tails[is_number], facts.head.codes[rows][is_number]
        )
        if is_measure and (near_unique or distinct > MAX_UNBINNED_NUMBERS):
            tails[is_number] = _ranges(numbers[codes][is_number])
            yield AttributeColumn(name, "binned", rows, tails)
        else:
            yield AttributeColumn(name, "dropped" if near_unique else "kept", rows, tails)


def _are_codes(name: str, numbers: NDArray[np.object_], items: NDArray[np.int32]) -> bool:
    """An item has one length, but several tags. Only its variants give it several prices."""
    are_lists = len(items) > _MAX_AMOUNTS_PER_ITEM * len(np.unique(items))
    return bool(CODE_NAME.search(name)) or (
        are_lists and not _AMOUNT_NAME.search(name) and all(map(str.isdecimal, numbers))
    )


def _ranges(numbers: NDArray[np.float64]) -> NDArray[np.object_]:
    """Labels each number with its quantile bin, such as "10 to 20"."""
    count = min(MAX_BINS, math.isqrt(len(numbers)))
    edges = np.quantile(numbers, np.arange(1, count) / count)
    bins = np.searchsorted(edges, numbers)
    names = np.empty(count, dtype=object)
    for at in np.unique(bins):
        low, high = numbers[bins == at].min(), numbers[bins == at].max()
        names[at] = f"{low:.15g}" if low == high else f"{low:.15g} to {high:.15g}"
    return names[bins]
