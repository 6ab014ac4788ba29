"""The fields of context that a ranker knows, and how their values become its codes.

A field comes with a request or an event, from the time, or from the user's attributes. Code 0
stands for a value that is missing or new. Training and serving both use this code.
"""

import bisect
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from .values import canonical, number_or_nan

Context = Mapping[str, str | float]

HOUR, WEEKDAY = "hour", "weekday"

_canonical = functools.lru_cache(4096)(canonical)


def time_fields(time: Any) -> dict[str, Any]:
    """The hour and the weekday in UTC, where Monday is 0, of a Unix time or an array of them."""
    return {HOUR: time // 3600 % 24, WEEKDAY: (time // 86_400 + 3) % 7}


class ContextField(BaseModel, frozen=True):
    name: str
    source: Literal["request", "time", "user"]
    categories: dict[str, int] = {}
    """The code of each category, by its `canonical` spelling."""
    edges: list[float] | None = None
    """For a numeric field, where each range after the first begins. The first has the code 1."""
    exposures: list[float] = []
    """By code, how many times likelier than usual any item is to be clicked there."""
    is_position: bool = False

    @property
    def size(self) -> int:
        """The number of codes."""
        return 1 + (len(self.categories) if self.edges is None else len(self.edges) + 1)

    def code(self, value: str | float | None) -> int:
        if value is None:
            return 0
        if self.edges is None:
            return self.categories.get(_canonical(str(value)), 0)
        number = number_or_nan(_canonical(value)) if isinstance(value, str) else value
        return 0 if math.isnan(number) else 1 + bisect.bisect_right(self.edges, number)


def context_codes(fields: Sequence[ContextField], context: Context, time: float) -> list[int]:
    """The code of each field. The context may set those that come from the time, too."""
    implied = time_fields(time)
    return [
        field.code(context.get(field.name, implied[field.name] if field.source == "time" else None))
        for field in fields
    ]


def exposure(fields: Sequence[ContextField], context: Context, time: float) -> float:
    """How much an impression counts. One at the foot of a page says less than one at its top."""
    pairs = zip(fields, context_codes(fields, context, time), strict=True)
    return math.prod(field.exposures[code] for field, code in pairs if field.exposures)


def first_codes(fields: Sequence[ContextField]) -> NDArray[np.int64]:
    """[fields]: where each one's codes begin, in a table that has those of all."""
    return np.cumsum([0, *(field.size for field in fields)])[:-1]
