"""Rows of a log in the forms that the engine takes."""

import math

import numpy as np
from numpy.typing import NDArray

from ...store.live.event import Event
from ..read.parsed import Column, Feature, Interactions

# The reader keeps only whether a rating was high.
_HIGH_RATING, _LOW_RATING = 100.0, -100.0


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


def events_of(rows: Interactions, chosen: NDArray[np.intp], now: float) -> list[Event]:
    """Some rows, as events that arrive at the time `now`."""
    contexts = contexts_of(rows, chosen) or [None] * len(chosen)
    columns = rows.positive, rows.rated, rows.time, rows.quantity, rows.basket
    fields = (
        *ids_of(rows, chosen),
        texts(rows.event, chosen),
        *(c[chosen].tolist() for c in columns),
    )
    return [
        Event(
            user,
            item,
            label=None if rated else int(positive),
            rating=(_HIGH_RATING if positive else _LOW_RATING) if rated else None,
            timestamp=time,
            id=None,
            request_id=None,
            received=now,
            event="return" if quantity == -math.inf else kind or None,
            quantity=quantity if math.isfinite(quantity) else None,
            basket=str(basket) if basket else None,
            context=context,
        )
        for user, item, kind, positive, rated, time, quantity, basket, context in zip(
            *fields, contexts, strict=True
        )
    ]


def _values(feature: Feature, chosen: NDArray[np.intp]) -> list[str] | list[str | float]:
    if isinstance(feature, Column):
        return texts(feature, chosen)
    return ["" if math.isnan(number) else number for number in feature[chosen].tolist()]
