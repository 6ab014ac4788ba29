"""Picks candidates on a GPU, in half precision, from an item table that stays in GPU memory.

It returns a few more items than were requested, and the CPU scores them exactly. It also reports
the queries for which rounding may have cut off a better item.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.cache import Cache
from ..runtime import Runtime, graph
from .mask import Mask
from .queries import Queries

_BLOCK = 32
_SPARE = 22
_MAX_QUERIES = 256
_SCORES_PER_RUN = 1 << 28
_BYTES_OF_BIASES = 1 << 28
# Codes are brought within ±1, so that the query's entries stay in the range of half precision.
_UNIT = 1 << 15
# The table, the query, the bias, the product and the sum are each rounded by at most 2^-11.
_RELATIVE_ERROR = 2.0**-9
# CUDA's top-k pads with the lowest finite value, which would outrank minus infinity.
_RULED_OUT = -40_000.0
_MAX_SCORE = 10_000.0

# A filter is part of the bias, so it applies before the top-k. The k best items lie in
# the k blocks with the highest maxima, and maxima are far cheaper than a top-k of everything.
_GRAPH = f"""
search (
    float[queries, width] query, float16[size, width] table, float[size] bias,
    int64[pairs, 2] excluded, float16[pairs] lowest, int64[1] k, int64[1] k_blocks
) => (float[queries, best] scores, int64[queries, best] places, int64[queries, chosen] blocks)
<int64[3] split = {{0, -1, {_BLOCK}}}, int64[2] joined = {{0, -1}}, int64[1] last = {{2}}>
{{
    half_query = Cast<to = 10>(query)
    half_bias = Cast<to = 10>(bias)
    all_scores = Gemm<transB = 1>(half_query, table, half_bias)
    allowed = ScatterND(all_scores, excluded, lowest)
    in_blocks = Reshape(allowed, split)
    maxima = ReduceMax<keepdims = 0>(in_blocks, last)
    best_maxima, blocks = TopK<sorted = 0>(maxima, k_blocks)
    block_index = Unsqueeze(blocks, last)
    chosen_blocks = GatherND<batch_dims = 1>(in_blocks, block_index)
    finalists = Reshape(chosen_blocks, joined)
    half_scores, places = TopK(finalists, k)
    scores = Cast<to = 1>(half_scores)
}}
"""


class _ResidentBias(NamedTuple):
    on_gpu: Any
    largest: float
    """The largest magnitude, among the eligible items."""
    nbytes: int
    source: NDArray[np.float32]
    """Holds a reference, because the cache key is id(bias)."""


class GpuSearch:
    def __init__(self, runtime: Runtime, codes: NDArray[np.int16]) -> None:
        self._runtime = runtime
        self._session = runtime.session(graph(_GRAPH))
        self._size = len(codes)
        table = np.zeros((len(codes) + -len(codes) % _BLOCK, codes.shape[1]), np.float16)
        np.divide(codes, np.float32(_UNIT), out=table[: len(codes)])
        self._table, self._padded_size = runtime.resident(table), len(table)
        self.max_queries = min(max(_SCORES_PER_RUN // len(table), 1), _MAX_QUERIES)
        self._biases = Cache(_BYTES_OF_BIASES)

    def candidates(self, queries: Queries) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Trained items [queries, candidates], padded with -1, for queries that share a filter.

        The second array says, for each query, whether its best items are certain to be included.
        """
        bias, scaled = (
            self._resident_bias(queries.bias, queries.masks[0]),
            queries.projected * _UNIT,
        )
        largest_scores = np.abs(scaled).sum(axis=1) + bias.largest
        in_range = largest_scores < _MAX_SCORE
        excluded = np.column_stack(queries.excluded)[queries.excluded[1] < self._size]
        count = min(queries.depth + queries.depth // 4 + _SPARE, self._padded_size)
        found = self._session.run(
            {
                "query": scaled * in_range[:, None],
                "table": self._table,
                "bias": bias.on_gpu,
                "excluded": excluded,
                "lowest": np.full(len(excluded), _RULED_OUT, np.float16),
                "k": np.array([count]),
                "k_blocks": np.array([min(count, self._padded_size // _BLOCK)]),
            }
        )
        scores, (block, within) = found["scores"], np.divmod(found["places"], _BLOCK)
        items = np.take_along_axis(found["blocks"], block, axis=1) * _BLOCK + within
        cuts = scores[:, min(queries.depth, count) - 1] - 2 * _RELATIVE_ERROR * largest_scores
        beaten = scores < np.maximum(cuts, _RULED_OUT / 2)[:, None]
        items[beaten] = -1
        return items, in_range & (beaten[:, -1] | (count >= self._size))

    def _resident_bias(self, bias: NDArray[np.float32], mask: Mask | None) -> _ResidentBias:
        def make() -> _ResidentBias:
            masked = bias[: self._size] + (mask.bias(0, self._size) if mask else 0)
            largest = float(np.abs(masked).max(initial=0, where=masked > -np.inf))
            padded = np.full(self._padded_size, _RULED_OUT, np.float32)
            masked.clip(_RULED_OUT, _MAX_SCORE, out=padded[: self._size])
            return _ResidentBias(self._runtime.resident(padded), largest, padded.nbytes, bias)

        return self._biases.get((id(bias), mask), make)
