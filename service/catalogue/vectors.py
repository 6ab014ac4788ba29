"""Tables with a row for each item. Trained rows are never copied, so workers can share them."""

import copy
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.fixed_point import FixedPoint

_ROWS_PER_STEP = 1 << 10


class RowTable:
    def __init__(self, trained: NDArray[Any]) -> None:
        self.trained = trained
        self.added = np.zeros((0, trained.shape[1]), trained.dtype)

    def grown(self, extra: int) -> Self:
        grown = copy.copy(self)
        grown.added = np.pad(self.added, ((0, extra), (0, 0)))
        return grown

    def __getitem__(self, positions: NDArray[np.integer]) -> NDArray[Any]:
        rows = self.trained.take(positions, axis=0, mode="clip")
        if len(self.added):
            new = positions >= len(self.trained)
            rows[new] = self.added[positions[new] - len(self.trained)]
        return rows

    def __setitem__(self, position: int, row: Any) -> None:
        self.added[position - len(self.trained)] = row


class Vectors(RowTable):
    """Holds fixed-point codes, and takes and gives floats.

    It uses `vecdot` in place of a matrix product, because that sums in the same order in any batch.
    """

    def __init__(self, fixed: FixedPoint) -> None:
        super().__init__(fixed.codes)
        self._steps, self._rotation = fixed.steps, fixed.rotation
        self._coding = np.ascontiguousarray((fixed.rotation * fixed.steps).T)
        self._trained_norms = functools.cache(functools.partial(_norms, fixed.codes, fixed.steps))

    def __getitem__(self, positions: NDArray[np.integer]) -> NDArray[np.float32]:
        return np.vecdot(self.rotated(positions)[..., None, :], self._rotation)

    def __setitem__(self, position: int, row: Any) -> None:
        rotated = np.broadcast_to(row, len(self._steps)) @ self._rotation
        super().__setitem__(position, np.rint(rotated / self._steps))

    def rotated(self, positions: NDArray[np.integer]) -> NDArray[np.float32]:
        """[items, dim] with the vectors' lengths and angles, and cheaper than the vectors."""
        return super().__getitem__(positions) * self._steps

    def norms(self) -> NDArray[np.float32]:
        return np.concatenate([self._trained_norms(), _norms(self.added, self._steps)])

    def project(self, queries: NDArray[np.float32]) -> NDArray[np.float32]:
        """Transform [queries, dim] so that projected · codes equals query · vector."""
        return np.vecdot(queries[:, None], self._coding)

    def products(
        self, positions: NDArray[np.integer], projected: NDArray[np.float32], rows: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        """The inner product of each item with its row of `projected`. The others are [pairs]."""
        products = np.empty(len(positions), np.float32)
        for start in range(0, len(positions), _ROWS_PER_STEP):
            part = slice(start, start + _ROWS_PER_STEP)
            codes = super().__getitem__(positions[part]).astype(np.float32)
            np.vecdot(codes, projected.take(rows[part], axis=0), out=products[part])
        return products


def _norms(codes: NDArray[np.int16], steps: NDArray[np.float32]) -> NDArray[np.float32]:
    parts = np.array_split(codes, len(codes) // _ROWS_PER_STEP + 1)
    return np.concatenate([np.linalg.norm(part * steps, axis=1) for part in parts])
