"""Chooses the fields of context that a ranker will know, and codes the rows' values."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...common.context import HOUR, WEEKDAY, ContextField, time_fields
from ...common.errors import InputError
from ...common.event_types import type_key
from ...common.values import canonical
from ..read.parsed import Column, Feature

_MIN_ROWS = 10
_MAX_CATEGORIES = 1000
_MAX_RANGES = {"request": 48, "time": 96, "user": 8}
_POSITION = re.compile(
    r"(list|item|itemlist|display|ad|result|impression|page|rec|recommendation)?"
    r"(position|pos|rank|slot|index)(id|number|inlist|onpage)?"
)
# Until an hour or a weekday has come round again, its effect is only that of one moment.
_MIN_DAYS = {HOUR: 2, WEEKDAY: 13}


def context_fields(
    context: Mapping[str, Feature], attributes: Mapping[str, Feature], times: NDArray[np.float64]
) -> list[ContextField]:
    """The fields of the rows' context, of their times and of the users' attributes, in turn."""
    if both := sorted(context.keys() & attributes.keys()):
        raise InputError(f"{both[0]!r} is in both --context and --users; rename one of them")
    fields = [_field(name, values, "request") for name, values in context.items()]
    days = np.ptp(times) / 86_400
    for name, values in time_fields(times).items() if days else ():
        if name not in context and name not in attributes:
            fields.append(_field(name, values[: len(values) * (days >= _MIN_DAYS[name])], "time"))
    return fields + [_field(name, values, "user") for name, values in attributes.items()]


def coded(
    fields: Sequence[ContextField], features: Mapping[str, Feature], rows: int
) -> NDArray[np.int16]:
    """[rows, fields], with 0 for each field that `features` lacks."""
    codes = np.zeros((rows, len(fields)), np.int16)
    for column, field in enumerate(fields):
        feature = features.get(field.name)
        if isinstance(feature, Column):
            codes[:, column] = np.take(
                [field.code(v or None) for v in feature.values], feature.codes
            )
        elif feature is not None and field.edges is not None:
            places = np.searchsorted(field.edges, feature, "right")
            codes[:, column] = np.where(np.isnan(feature), 0, 1 + places)
        elif feature is not None:
            values, places = np.unique(feature, return_inverse=True)
            known = [0 if np.isnan(value) else field.code(value) for value in values.tolist()]
            codes[:, column] = np.take(known, places)
    return codes


def _field(name: str, feature: Feature, source: Literal["request", "time", "user"]) -> ContextField:
    is_position = source == "request" and bool(_POSITION.fullmatch(type_key(name)))
    if not isinstance(feature, Column):
        edges = _edges(feature[~np.isnan(feature)], _MAX_RANGES[source])
        return ContextField(name=name, source=source, edges=edges, is_position=is_position)
    counts = Counter[str]()
    for value, count in zip(feature.values, np.bincount(feature.codes).tolist(), strict=False):
        counts[canonical(value)] += count * bool(value)
    common = (value for value, count in counts.most_common(_MAX_CATEGORIES) if count >= _MIN_ROWS)
    categories = {value: code for code, value in enumerate(common, 1)}
    return ContextField(name=name, source=source, categories=categories, is_position=is_position)


def _edges(numbers: NDArray[np.float64], ranges: int) -> list[float]:
    """Halfway between some typical values, so that a rare one shares the range of the nearest."""
    ranges = min(ranges, len(numbers) // _MIN_ROWS)
    if not ranges:
        return []
    typical = np.unique(np.quantile(numbers, (np.arange(ranges) + 0.5) / ranges, method="lower"))
    return (typical[1:] / 2 + typical[:-1] / 2).tolist()
