"""Checks a caller's arguments, and turns them into the types of a request."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ...common.context import Context
from ...common.errors import InputError

Id = str | int
"""As in JSON, the number 7 means the id "7"."""
ContextValues = Mapping[str, str | float | bool | None]


def text(value: Id, name: str) -> str:
    return texts([value], name)[0]


def texts(values: Iterable[Id], name: str) -> list[str]:
    given: Any = values
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError(f"must be a list, not {type(values).__name__}", field=name)
    found = [value if type(value) is str else _as_text(value, name) for value in values]
    try:
        "".join(found).encode()
    except UnicodeEncodeError as error:
        raise InputError("is not valid text: it holds half a surrogate pair", field=name) from error
    return found


def _as_text(value: Any, name: str) -> str:
    # Otherwise every missing id would be the one user "None", and share that user's history.
    if is_missing(value) or isinstance(value, bytes):
        raise InputError(f"must be text or an integer, not {value!r}", field=name)
    return str(value)


def is_missing(value: Any) -> bool:
    """None, or what a DataFrame has in an empty cell."""
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def context_of(values: Any) -> Context:
    """Every field reads text, which also covers NumPy's numbers and booleans."""
    if values is None:
        return {}
    if not isinstance(values, Mapping) or any(map(np.ndim, values.values())):
        raise InputError("must be a dictionary of text, numbers and booleans", field="context")
    return {name: str(value) for name, value in values.items() if not is_missing(value)}


def whole(number: int, name: str, *, least: int) -> int:
    try:
        number = operator.index(number)
    except TypeError as error:
        raise InputError(f"must be a whole number, not {number!r}", field=name) from error
    if number < least:
        raise InputError(f"must be at least {least}", field=name)
    return number
