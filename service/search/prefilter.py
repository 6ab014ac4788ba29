"""Rules out most of a run of items by 8-bit products, without ever ruling out one of the best.

An 8-bit score is within a known error of the exact one. So if k items reach some score in 8 bits,
an item that is over twice the error below it is not among the k best.
"""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.fixed_point import MAX_CODE
from ..runtime import Runtime, Session, graph
from .queries import Pairs, Queries

# Codes keep seven bits. With eight, sums of two products overflow on processors without VNNI.
_SHIFT = 9
_UNIT = 1 << _SHIFT
# The operator spreads 255 steps over the batch's range, and rounds to the nearest.
_QUERY_ERROR = 1 / 255
# Covers the rounding of floats, in a sum with a bias.
_ROUNDING = 1e-4
_MIN_GROUPS = 512
# What an item costs in a product in floats, as against scoring one pair: once, and for each query.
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


class Prefilter:
    def __init__(self, first: int, codes: NDArray[np.int16]) -> None:
        self._span, self._codes = slice(first, first + len(codes)), codes
        narrow = ((codes + _UNIT // 2) >> _SHIFT).astype(np.int8)
        self._largest_sum = float(np.einsum("ij->i", np.abs(narrow), dtype=np.int32).max()) * _UNIT
        text = _NARROW_PRODUCT.format(size=len(codes), width=codes.shape[1], unit=_UNIT)
        self._narrow_product = _session(text, codes=narrow)
        # Two sums in single precision differ by at most this share of their terms' sizes.
        self._sum_error = 2 * codes.shape[1] * 2.0**-24

    def passing(self, queries: Queries, floors: NDArray[np.float32]) -> Pairs:
        """Includes every pair that is among its query's best and reaches its floor."""
        sizes = np.abs(queries.coded)
        sums, from_query = sizes.sum(axis=1), float(sizes.max()) * _QUERY_ERROR * self._largest_sum
        errors = sums * (_UNIT / 2 + self._sum_error * MAX_CODE) + from_query
        if queries.inverse_norms is not None:
            errors *= queries.inverse_norms[self._span].max()
        passed = self._sifted(self._narrow_product, queries, floors, errors + _ROUNDING)

        # Where scores lie too close for 8 bits, a product in floats beats scoring all that passed.
        cost_of_floats = len(self._codes) * (_PAIRS_PER_WIDENING + _PAIRS_PER_PRODUCT * len(sums))
        if len(passed) > cost_of_floats + 2 * queries.depth * len(sums):
            # The terms of a cosine come to 1 at most.
            terms = sums * MAX_CODE if queries.inverse_norms is None else 1.0
            errors = terms * self._sum_error + _ROUNDING
            passed = self._sifted(_wide_product(), queries, floors, errors)
        rows, places = np.divmod(passed, len(self._codes))
        return rows, places + self._span.start

    def _sifted(
        self, product: Session, queries: Queries, floors: NDArray[np.float32], errors: Any
    ) -> NDArray[np.intp]:
        scores = self._scores(product, queries)
        if queries.inverse_norms is not None:
            scores *= queries.inverse_norms[self._span]
        cuts = np.maximum(floors, _reached(scores, queries.depth) - errors) - errors
        return (scores >= cuts[:, None]).ravel().nonzero()[0]

    def _scores(self, product: Session, queries: Queries) -> NDArray[np.float32]:
        span, masks = self._span, queries.masks
        bias = queries.bias[span]
        scores = product.run({"query": queries.coded, "codes": self._codes, "bias": bias})["scores"]
        filters = {mask: mask.bias(span.start, span.stop) for mask in set(masks) if mask}
        for row, mask in enumerate(masks):
            if mask:
                scores[row] += filters[mask]
        scores[queries.excluded_among(span)] = -np.inf
        return scores


def _session(text: str, **constants: NDArray[Any]) -> Session:
    # On one thread, since a search runs several prefilters side by side.
    return Runtime("cpu", threads=1).session(graph(text), **constants)


@functools.cache
def _wide_product() -> Session:
    return _session(_WIDE_PRODUCT)


def _reached(scores: NDArray[np.float32], depth: int) -> NDArray[np.float32] | float:
    """For each row, a score that `depth` items reach. Groups' maxima are cheaper than a top-k."""
    count, size = scores.shape
    if size < depth:
        return -np.inf
    groups = min(max(_MIN_GROUPS, 4 * depth), size)
    maxima = scores[:, : size - size % groups].reshape(count, -1, groups).max(axis=1)
    maxima.partition(-depth, axis=1)
    return maxima[:, -depth]
