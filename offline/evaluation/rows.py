"""Rows of a log in the forms that the engine takes."""

import math

import numpy as np
from numpy.typing import NDArray

from ..read.parsed import Column, Feature, Interactions


def ids_of(rows: Interactions, chosen: NDArray[np.intp]) -> tuple[list[str], list[str]]:
    """The user ids and the item ids of some rows."""
    return texts(rows.user, chosen), texts(rows.item, chosen)


def texts(column: Column, chosen: NDArray[np.intp]) -> list[str]:
    return [column.values[code] for code in column.codes[chosen].tolist()]


def contexts_of(rows: Interactions, chosen: NDArray[np.intp]) -> list[dict[str, str | float]]:
    """The context of each of some rows, or an empty list if the log has none."""
    columns = [_values(feature, chosen) for feature in rows.context.values()]
    return [
        {name: value for name, value in zip(rows.context, values, strict=True) if value != ""}
        for values in zip(*columns, strict=True)
    ]


def _values(feature: Feature, chosen: NDArray[np.intp]) -> list[str] | list[str | float]:
    if isinstance(feature, Column):
        return texts(feature, chosen)
    return ["" if math.isnan(number) else number for number in feature[chosen].tolist()]
