"""The items that pass a filter, as one bit for each item so that many filters can be cached."""

import copy

import numpy as np
from numpy.typing import NDArray

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_BIASES_OF_BYTE = np.where(_BITS, np.float32(0), np.float32(-np.inf))


class Mask:
    def __init__(self, allowed: NDArray[np.bool_]) -> None:
        self._bytes = np.packbits(allowed, bitorder="little")
        self.nbytes = self._bytes.nbytes

    def __and__(self, other: "Mask") -> "Mask":
        both = copy.copy(self)
        both._bytes = self._bytes & other._bytes
        return both

    def allows(self, items: NDArray[np.integer]) -> NDArray[np.bool_]:
        return _BITS[self._bytes[items >> 3], items & 7] > 0

    def gains_over(self, other: "Mask") -> NDArray[np.intp]:
        """The items that this allows and the other does not, whatever the size of each."""
        gained, shared = self._bytes.copy(), min(self.nbytes, other.nbytes)
        gained[:shared] &= ~other._bytes[:shared]
        places = np.flatnonzero(gained != 0)
        rows, bits = _BITS[gained[places]].nonzero()
        return places[rows] * 8 + bits

    def bias(self, start: int, stop: int) -> NDArray[np.float32]:
        """[stop - start]: zero for each allowed item, and minus infinity for the others."""
        biases = _BIASES_OF_BYTE.take(self._bytes[start >> 3 : (stop + 7) >> 3], axis=0)
        return biases.ravel()[start & 7 :][: stop - start]
