"""The attributes and their commonest values, from which a person can choose a filter or a rule."""

import itertools

import numpy as np
from numpy.typing import NDArray

from ...common.values import NUMERIC_SHARE
from ..catalogue.attribute_index import ValueTable
from ..release.loaded import LoadedRelease
from ..replies import Attributes, AttributeValue, AttributeValues
from ..requests import FindValues

_MAX_ATTRIBUTES = 100


def find_values(loaded: LoadedRelease, request: FindValues) -> Attributes:
    attributes, text = loaded.catalogue.attributes, request.text.strip().casefold()
    names = attributes.names()
    # Text that starts with a name and a colon is a filter being typed, so only its value is open.
    parts = {n: text[len(n) + 1 :].strip() for n in names if text.startswith(f"{n.casefold()}:")}
    parts = parts or {name: "" if text in name.casefold() else text for name in names}
    found = (
        _values(name, attributes.column(name).table, loaded.catalogue.visible, part, request.limit)
        for name, part in parts.items()
    )
    with_values = (attribute for attribute in found if attribute["values"])
    return {"attributes": list(itertools.islice(with_values, _MAX_ATTRIBUTES))}


def _values(
    name: str, table: ValueTable, visible: NDArray[np.bool_], part: str, limit: int
) -> AttributeValues:
    """The spellings of a value count together, under the commonest one."""
    attribute, parsed = table.attribute, table.parsed
    counts = np.bincount(attribute.codes[visible[attribute.items]], minlength=len(parsed))
    codes = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    _, firsts, groups = np.unique(parsed["hash"][codes], return_index=True, return_inverse=True)
    totals = np.bincount(groups, counts[codes]).astype(int)
    order = np.lexsort((firsts, -totals))
    values = (
        AttributeValue(value=attribute.values[code], items=total)
        for code, total in zip(codes[firsts[order]].tolist(), totals[order].tolist(), strict=True)
        if part in attribute.values[code].casefold()
    )
    numeric = codes[np.isfinite(parsed["number"][codes])]
    numbers, span = parsed["number"][numeric], None
    if len(numeric) and counts[numeric].sum() >= NUMERIC_SHARE * counts.sum():
        span = [float(numbers.min()), float(numbers.max())]
    return {"name": name, "values": list(itertools.islice(values, limit)), "range": span}
