"""Tables with a row for each item. Trained rows are never copied, so workers can share them."""

import copy
import functools
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.fixed_point import MAX_CODE, FixedPoint

_ROWS_PER_STEP = 1 << 10


@dataclass
class _Buffer:
    """Rows that are only ever appended to, so that all versions of a table can share them."""

    rows: NDArray[Any]
    used: int


class RowTable:
    """It is immutable. Each added item points to a slot in a buffer, where slot 0 holds zeros."""

    def __init__(self, trained: NDArray[Any]) -> None:
        self.trained = trained
        self._buffer = _Buffer(np.zeros((1, trained.shape[1]), trained.dtype), used=1)
        self._slots = np.empty(0, np.int32)

    def __len__(self) -> int:
        return len(self.trained) + len(self._slots)

    def __getitem__(self, positions: NDArray[np.integer]) -> NDArray[Any]:
        rows = self.trained.take(positions, axis=0, mode="clip")
        return self._with_added(rows, positions, slice(None))

    def columns(self, positions: NDArray[np.integer], span: slice) -> NDArray[Any]:
        """Some columns of some rows, without a copy of the other columns."""
        rows = self.trained[np.minimum(positions, len(self.trained) - 1), span]
        return self._with_added(rows, positions, span)

    def _with_added(
        self, rows: NDArray[Any], positions: NDArray[np.integer], span: slice
    ) -> NDArray[Any]:
        if len(self._slots):
            new = positions >= len(self.trained)
            rows[new] = self.added(positions[new] - len(self.trained))[:, span]
        return rows

    def added(self, numbers: NDArray[np.integer] | slice) -> NDArray[Any]:
        """The stored rows of added items, which are numbered from 0."""
        return self._buffer.rows.take(self._slots[numbers], axis=0)

    def changed(self, size: int, items: NDArray[np.intp], rows: NDArray[Any]) -> Self:
        """A table of `size` items, in which these added ones have these rows. Others get zeros."""
        table, numbers = copy.copy(self), items - len(self.trained)
        table._slots = np.pad(self._slots, (0, size - len(self)))
        rows = rows.astype(self.trained.dtype)
        differs = (table.added(numbers) != rows).any(axis=1)
        count = np.count_nonzero(differs)
        if size == len(self) and not count:
            return self
        if self._buffer.used + count > len(self._buffer.rows):
            table._make_room(int(count))
        slots = table._buffer.used + np.arange(count)
        table._buffer.rows[slots], table._slots[numbers[differs]] = rows[differs], slots
        table._buffer.used += len(slots)
        return table

    def differences(self, earlier: Self) -> NDArray[np.intp]:
        """The numbers of the added items that are new, or whose rows may differ."""
        if self._buffer is not earlier._buffer:
            return np.arange(len(self._slots))
        known = len(earlier._slots)
        moved = np.flatnonzero(self._slots[:known] != earlier._slots)
        return np.concatenate([moved, np.arange(known, len(self._slots))])

    def _make_room(self, extra: int) -> None:
        """Move to a buffer that has only the rows in use, and room for as many again."""
        used, slots = np.unique(np.append(self._slots, 0), return_inverse=True)
        old = self._buffer.rows
        rows = np.zeros((2 * (len(used) + extra) + _ROWS_PER_STEP, old.shape[1]), old.dtype)
        rows[: len(used)] = old[used]
        self._buffer, self._slots = _Buffer(rows, len(used)), slots[:-1].astype(np.int32)


class Vectors(RowTable):
    """Holds fixed-point codes, and takes and gives floats.

    It uses `vecdot` in place of a matrix product, because that sums in the same order in any batch.
    """

    def __init__(self, fixed: FixedPoint) -> None:
        super().__init__(fixed.codes)
        self._steps, self._rotation = fixed.steps, fixed.rotation
        self._coding = np.ascontiguousarray((fixed.rotation * fixed.steps).T)
        self._trained_norms = functools.cache(functools.partial(_norms, fixed.codes, fixed.steps))
        self._added_norms = np.empty(0, np.float32)

    def __getitem__(self, positions: NDArray[np.integer]) -> NDArray[np.float32]:
        return np.vecdot(self.rotated(positions)[..., None, :], self._rotation)

    def changed(self, size: int, items: NDArray[np.intp], rows: NDArray[Any]) -> Self:
        codes = np.rint(np.vecdot(rows[:, None], self._rotation.T.copy()) / self._steps)
        table = super().changed(size, items, codes.clip(-MAX_CODE, MAX_CODE))
        if table is not self:
            moved = table.differences(self)
            table._added_norms = np.pad(self._added_norms, (0, size - len(self)))
            table._added_norms[moved] = _norms(table.added(moved), self._steps)
        return table

    def rotated(self, positions: NDArray[np.integer]) -> NDArray[np.float32]:
        """[items, dim] with the vectors' lengths and angles, and cheaper than the vectors."""
        return super().__getitem__(positions) * self._steps

    def norms(self) -> NDArray[np.float32]:
        return np.concatenate([self._trained_norms(), self._added_norms])

    def project(self, queries: NDArray[np.float32]) -> NDArray[np.float32]:
        """Transform [queries, dim] so that projected · codes equals query · vector."""
        return np.vecdot(queries[:, None], self._coding)

    def products(
        self, positions: NDArray[np.integer], projected: NDArray[np.float32], rows: NDArray[np.intp]
    ) -> NDArray[np.float32]:
        """The inner product of each item in `positions` [pairs] with its `projected[rows]`."""
        products = np.empty(len(positions), np.float32)
        for start in range(0, len(positions), _ROWS_PER_STEP):
            part = slice(start, start + _ROWS_PER_STEP)
            codes = super().__getitem__(positions[part]).astype(np.float32)
            np.vecdot(codes, projected.take(rows[part], axis=0), out=products[part])
        return products


def _norms(codes: NDArray[np.int16], steps: NDArray[np.float32]) -> NDArray[np.float32]:
    parts = np.array_split(codes, len(codes) // _ROWS_PER_STEP + 1)
    return np.concatenate([np.linalg.norm(part * steps, axis=1) for part in parts])
