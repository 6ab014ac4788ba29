"""What context does to clicks: on any item, and on each item in particular."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.context import ContextField
from ..data.graph import Rows

_SWEEPS = 30
# Each ratio of clicks to expected clicks starts from this many of both.
_ITEM_PRIOR, _CONTEXT_PRIOR, _AFFINITY_PRIOR = 1.0, 5.0, 4.0
_MAX_AFFINITIES = 1 << 22


def with_exposures(fields: Sequence[ContextField], rows: Rows, items: int) -> list[ContextField]:
    """Fit clicks as a product of a factor for the item and one for each field's value.

    The two are fitted together, so a slot gets no credit for the good items that it was given.
    """
    fitted = {n: np.ones(field.size) for n, field in enumerate(fields) if field.source != "user"}
    expected = np.full(len(rows), rows.clicked.mean())

    def refit(factors: NDArray[np.float64], codes: NDArray[np.integer], prior: float) -> None:
        np.divide(expected, factors[codes], out=expected)
        clicks, due = (np.bincount(codes, w, len(factors)) for w in (rows.clicked, expected))
        factors[:] = (clicks + prior) / (due + prior)
        np.multiply(expected, factors[codes], out=expected)

    by_item, columns = np.ones(items), rows.contexts.T.astype(np.intp)
    for _ in range(_SWEEPS if fitted else 0):
        for n, factors in fitted.items():
            refit(factors, columns[n], _CONTEXT_PRIOR)
        refit(by_item, rows.items, _ITEM_PRIOR)

    def relative(n: int) -> list[float]:
        """A missing value counts as a usual one."""
        return [1.0, *(fitted[n][1:] / fitted[n][columns[n]].mean()).tolist()]

    return [
        field.model_copy(update={"exposures": relative(n)}) if n in fitted else field
        for n, field in enumerate(fields)
    ]


def exposures_of(fields: Sequence[ContextField], rows: Rows) -> NDArray[np.float64]:
    """[rows]: `common.context.exposure`, for rows whose contexts are coded already."""
    exposures = np.ones(len(rows))
    for field, codes in zip(fields, rows.contexts.T, strict=True):
        if field.exposures:
            exposures *= np.take(field.exposures, codes)
    return exposures


class Affinities(NamedTuple):
    """How much better each of the most clicked items does in each context than it does in all."""

    rows: NDArray[np.int32]
    """[items]: the row of each. Row 0 is all zeros, for the rest."""
    table: NDArray[np.float32]
    """[rows, codes]: log ratios, with the codes of one field after those of the one before."""

    @classmethod
    def of(
        cls, fields: Sequence[ContextField], rows: Rows, items: int, *, impressions: bool
    ) -> "Affinities":
        """Without `impressions`, every item is taken to have been on show in every context."""
        clicks = np.bincount(rows.items, rows.clicked, items)
        limit = _MAX_AFFINITIES // max(sum(field.size for field in fields), 1)
        best = np.argsort(-clicks, kind="stable")[: min(limit, np.count_nonzero(clicks))]
        places = np.zeros(items, np.int32)
        places[best] = 1 + np.arange(len(best))
        exposures, owners = exposures_of(fields, rows), places[rows.items].astype(np.intp)
        parts = [np.zeros((len(best) + 1, 0))]
        for field, codes in zip(fields, rows.contexts.T, strict=True):
            shape, cells = (len(best) + 1, field.size), owners * field.size + codes
            found, shown = (
                np.bincount(cells, weights * (codes > 0), np.prod(shape)).reshape(shape)
                for weights in (rows.clicked, exposures)
            )
            shown = shown if impressions else found.sum(axis=0, keepdims=True)
            shares = shown / shown.sum(axis=1, keepdims=True).clip(min=1e-9)
            due = shares * found.sum(axis=1, keepdims=True)
            parts.append(np.log((found + _AFFINITY_PRIOR) / (due + _AFFINITY_PRIOR)))
            # A position must not reorder items, and neither may the mix of all the rarer ones.
            parts[-1][slice(None) if field.is_position else 0] = 0
        return cls(places, np.concatenate(parts, axis=1).astype(np.float32))
