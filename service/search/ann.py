"""An inverted-file index that picks the candidates in a large catalogue.

The index only picks items. The exact model then scores them.
"""

import math
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

_CANDIDATES = 128
_DEPTH = 50
_MIN_ELIGIBLE_SHARE = 0.6
# If a seen list needs more than this many items fetched, the exact search is as quick.
_MAX_FETCHED = 4096
_TRAINING_ROWS_PER_LIST = 40
_ROWS_PER_STEP = 1 << 16
# The bias is one more column. FAISS is fast only on widths that are multiples of this.
_LANES = 16

_faiss: Any = faiss  # Its wrappers take arguments that its annotations do not know.


def build_index(vectors: NDArray[np.float32], bias: NDArray[np.float32], seed: int) -> Any:
    """Serialise an IVF index of `vectors` [items, dim] and `bias` [items], at 4 bits a value."""
    lists = round(math.sqrt(len(vectors)))
    size = min(lists * _TRAINING_ROWS_PER_LIST, len(vectors))
    chosen = np.sort(np.random.default_rng(seed).choice(len(vectors), size, replace=False))
    # The extremes of the bias must be among the rows that set the quantiser's range.
    chosen = np.union1d(chosen, [bias.argmin(), bias.argmax()])
    clusters = _faiss.Kmeans(
        vectors.shape[1], lists, niter=8, spherical=True, seed=seed >> 1, min_points_per_centroid=1
    )
    clusters.train(vectors[chosen])
    centroids = _widened(clusters.centroids, 0.0)
    index = _faiss.index_factory(centroids.shape[1], f"IVF{lists},SQ4", faiss.METRIC_INNER_PRODUCT)
    index.quantizer.add(centroids)
    index.by_residual = False
    index.train(_widened(vectors[chosen], bias[chosen]))
    for start in range(0, len(vectors), _ROWS_PER_STEP):
        part = slice(start, start + _ROWS_PER_STEP)
        index.add(_widened(vectors[part], bias[part]))
    return _faiss.serialize_index(index)


class AnnIndex:
    def __init__(self, serialised: NDArray[np.uint8], probes: int, threads: int) -> None:
        # FAISS reads the array in place so that workers share it, so we must hold a reference.
        self._serialised = serialised
        reader = _faiss.ZeroCopyIOReader(_faiss.swig_ptr(serialised), serialised.size)
        self._index = _faiss.read_index(reader, faiss.IO_FLAG_MMAP_IFC)
        self._index.nprobe = probes
        self._threads = threads

    def places(self, depth: Any, eligible_share: Any) -> Any:
        """How many of a ranking's first `depth` places the index fills, for numbers or arrays.

        Export measured its recall on the top of an unfiltered ranking. So it fills only the top,
        and nothing at all when a filter or hidden items remove much of what it picks.
        """
        return np.minimum(depth, _DEPTH) * (eligible_share >= _MIN_ELIGIBLE_SHARE)

    def candidates(
        self, queries: NDArray[np.float32], excluded: Sequence[NDArray[np.integer]]
    ) -> NDArray[np.int64]:
        """[queries, candidates] for [queries, dim]. A row is -1 if too few items were found."""
        _faiss.omp_set_num_threads(self._threads)
        widened = _widened(queries, 1.0)
        found = np.full((len(queries), _CANDIDATES), -1)
        # A result must not depend on its batch, so each query's seen list sets how much it fetches.
        sizes = np.array([1 << (_CANDIDATES + len(seen) - 1).bit_length() for seen in excluded])
        for size in np.unique(sizes[sizes <= _MAX_FETCHED]).tolist():
            rows = np.flatnonzero(sizes == size)
            _, fetched = self._index.search(widened[rows], size)
            for row, items in zip(rows.tolist(), fetched.tolist(), strict=True):
                unwanted = {-1, *excluded[row].tolist()}
                kept = [item for item in items if item not in unwanted][:_CANDIDATES]
                if len(kept) == _CANDIDATES:
                    found[row] = kept
        return found


def _widened(vectors: NDArray[np.float32], last: Any) -> NDArray[np.float32]:
    width = vectors.shape[1]
    wide = np.zeros((len(vectors), (width // _LANES + 1) * _LANES), np.float32)
    wide[:, :width], wide[:, width] = vectors, last
    return wide
