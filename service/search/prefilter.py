"""An int8 prefilter that discards most of a range of items, but never one of the best.

An int8 score is within a known error of the exact one. So if k items reach some int8 score, an
item that scores more than twice the error below that cannot be among the k best.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.fixed_point import MAX_CODE
from ..runtime import Runtime, Session, graph
from .queries import Pairs, Queries

# Codes keep seven bits. With eight, sums of two products overflow on CPUs without VNNI.
_SHIFT = 9
_UNIT = 1 << _SHIFT
# The operator spreads 255 steps over the batch's range, and rounds to the nearest.
_QUERY_ERROR = 1 / 255
# This covers the rounding of floats when the bias is added.
_ROUNDING = 1e-4
_MIN_GROUPS = 512
# A float product costs this much for each item, and for each item and query, in pairs scored.
_PAIRS_PER_WIDENING, _PAIRS_PER_PRODUCT = 0.25, 0.03

_NARROW_PRODUCT = """
product (float[queries, width] query, float[size] bias) => (float[queries, size] scores)
<int8[{size}, {width}] codes = ["location": "memory"], float unit = {{{unit}}}, int8 zero = {{0}}>
{{
    columns = Transpose(codes)
    scores = com.microsoft.DynamicQuantizeMatMul(query, columns, unit, zero, bias)
}}
"""
_WIDE_PRODUCT = """
product (float[queries, width] query, int16[size, width] codes, float[size] bias)
    => (float[queries, size] scores)
{
    table = Cast<to = 1>(codes)
    scores = Gemm<transB = 1>(query, table, bias)
}
"""


class Candidates(NamedTuple):
    pairs: Pairs
    floors: NDArray[np.float32]
    """[queries]: `pairs` has every item that reaches this, and a query needs none that does not."""


class Prefilter:
    def __init__(self, first: int, codes: NDArray[np.int16]) -> None:
        self._span, self._codes = slice(first, first + len(codes)), codes
        narrow = ((codes + _UNIT // 2) >> _SHIFT).astype(np.int8)
        self._largest_sum = float(np.einsum("ij->i", np.abs(narrow), dtype=np.int32).max()) * _UNIT
        text = _NARROW_PRODUCT.format(size=len(codes), width=codes.shape[1], unit=_UNIT)
        self._narrow_product = _session(text, codes=narrow)
        # Two sums in single precision differ by at most this share of their terms' sizes.
        self._sum_error = 2 * codes.shape[1] * 2.0**-24

    def candidates(self, queries: Queries, floors: NDArray[np.float32]) -> Candidates:
        """A superset of the pairs that are among a query's best and reach `floors` [queries]."""
        sizes = np.abs(queries.projected)
        sums, from_query = sizes.sum(axis=1), float(sizes.max()) * _QUERY_ERROR * self._largest_sum
        errors = sums * (_UNIT / 2 + self._sum_error * MAX_CODE) + from_query
        if queries.inverse_norms is not None:
            errors *= queries.inverse_norms[self._span].max()
        rounding = _ROUNDING + queries.boosts.rounding if queries.boosts else _ROUNDING
        passed, raised = self._passing(self._narrow_product, queries, floors, errors + rounding)

        # Where scores lie too close for 8 bits, a product in floats beats scoring all that passed.
        cost_of_floats = len(self._codes) * (_PAIRS_PER_WIDENING + _PAIRS_PER_PRODUCT * len(sums))
        if len(passed) > cost_of_floats + 2 * queries.depth * len(sums):
            # The absolute terms of a cosine add up to at most 1.
            terms = sums * MAX_CODE if queries.inverse_norms is None else 1.0
            errors = terms * self._sum_error + rounding
            passed, raised = self._passing(_wide_product(), queries, floors, errors)
        rows, places = np.divmod(passed, len(self._codes))
        return Candidates((rows, places + self._span.start), raised)

    def _passing(
        self, product: Session, queries: Queries, floors: NDArray[np.float32], errors: Any
    ) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        scores = self._scores(product, queries)
        if queries.inverse_norms is not None:
            scores *= queries.inverse_norms[self._span]
        floors = np.maximum(floors, _kth_score_bound(scores, queries.depth) - errors)
        return (scores >= (floors - errors)[:, None]).ravel().nonzero()[0], floors

    def _scores(self, product: Session, queries: Queries) -> NDArray[np.float32]:
        span, masks = self._span, queries.masks
        bias = queries.bias[span]
        scores = product.run({"query": queries.projected, "codes": self._codes, "bias": bias})[
            "scores"
        ]
        filters = {mask: mask.bias(span.start, span.stop) for mask in set(masks) if mask}
        for row, mask in enumerate(masks):
            if mask:
                scores[row] += filters[mask]
        if queries.boosts:
            queries.boosts.add_to(scores, span)
        scores[queries.excluded_among(span)] = -np.inf
        return scores


def _session(text: str, **constants: NDArray[Any]) -> Session:
    # Each session has one thread, because a search runs several prefilters side by side.
    return Runtime("cpu", threads=1).session(graph(text), **constants)


@functools.cache
def _wide_product() -> Session:
    return _session(_WIDE_PRODUCT)


def _kth_score_bound(scores: NDArray[np.float32], depth: int) -> NDArray[np.float32] | float:
    """A score that `depth` items of each row reach. Group maxima cost less than a top-k."""
    count, size = scores.shape
    if size < depth:
        return -np.inf
    groups = min(max(_MIN_GROUPS, 4 * depth), size)
    maxima = scores[:, : size - size % groups].reshape(count, -1, groups).max(axis=1)
    maxima.partition(-depth, axis=1)
    return maxima[:, -depth]
