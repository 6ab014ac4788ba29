"""Item vectors in 16-bit fixed point, which halves their memory and converts quickly to int8."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

MAX_CODE = 32_000
_ROWS_PER_STEP = 1 << 14


class FixedPoint(NamedTuple):
    """vector @ rotation = codes * steps.

    Trained vectors have a few very large entries, which would leave the others few bits. A random
    rotation evens them out, and changes no inner product.
    """

    codes: NDArray[np.int16]
    steps: NDArray[np.float32]
    rotation: NDArray[np.float32]

    @classmethod
    def of(cls, vectors: NDArray[np.float32]) -> Self:
        """Encode [items, dim]."""
        width = vectors.shape[1]
        rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width))).Q.astype("f")
        parts = [slice(n, n + _ROWS_PER_STEP) for n in range(0, len(vectors), _ROWS_PER_STEP)]
        extremes = np.max([np.abs(vectors[part] @ rotation).max(axis=0) for part in parts], axis=0)
        steps = np.maximum(extremes / MAX_CODE, np.finfo(np.float32).tiny)
        codes = np.empty(vectors.shape, np.int16)
        for part in parts:
            codes[part] = np.rint(vectors[part] @ rotation / steps)
        return cls(codes, steps, rotation)
