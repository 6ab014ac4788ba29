"""Products of SciPy's sparse matrices and PyTorch's dense ones, with gradients.

Each backward pass is another `embedding_bag`, which is several times faster than PyTorch's own.
"""

import functools
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from ..data.ragged import Ragged


def matrix(lists: Ragged, width: int, data: NDArray[Any] | None = None) -> csr_array:
    """A row for each list, holding `data` or ones."""
    values = np.ones(len(lists.members), np.float32) if data is None else data.astype(np.float32)
    return csr_array((values, lists.members, lists.starts.astype(np.int32)), (len(lists), width))


def with_data(pattern: csr_array, data: NDArray[Any]) -> csr_array:
    values = data.astype(np.float32, copy=False)
    return csr_array((values, pattern.indices, pattern.indptr), pattern.shape)


def row_numbers(sparse: csr_array) -> NDArray[Any]:
    """The row of each stored entry."""
    return np.repeat(np.arange(sparse.shape[0], dtype=sparse.indices.dtype), np.diff(sparse.indptr))


def weighted_sums(sparse: csr_array, table: Tensor, weights: Tensor | None = None) -> Tensor:
    """sparse @ table, with `weights` in place of the stored values. Only they get a gradient."""
    device = table.device
    return functional.embedding_bag(
        torch.as_tensor(sparse.indices, device=device),
        table.detach(),
        torch.as_tensor(sparse.indptr, device=device),
        mode="sum",
        per_sample_weights=torch.as_tensor(sparse.data if weights is None else weights).to(device),
        include_last_offset=True,
    )


def pool(sparse: csr_array, table: Tensor) -> Tensor:
    """Multiply sparse [rows, nodes] by table [nodes, dim], with a gradient for the table."""
    return _Pool.apply(sparse, table)  # pyright: ignore[reportReturnType]


def pool_heads(pattern: csr_array, weights: Tensor, table: Tensor) -> Tensor:
    """As `pool`, once for each row of `weights` [heads, stored entries]: [rows, heads, dim].

    The weights get a gradient too.
    """
    return _PoolHeads.apply(pattern, weights, table)  # pyright: ignore[reportReturnType]


def dots(pattern: csr_array, left: Tensor, right: Tensor) -> Tensor:
    """left[row] · right[column] for each stored entry, without gathering either."""
    return _Dots.apply(pattern, left, right)  # pyright: ignore[reportReturnType]


def normalize(rows: Tensor, power: float = 1.0) -> Tensor:
    """Divide each row by its length to a power, where 1 gives unit rows. Zero rows stay zero."""
    return _Normalize.apply(rows, power)  # pyright: ignore[reportReturnType]


class Renumbering:
    """The distinct ids in some arrays, so that a step costs only the rows that it touches."""

    def __init__(self, size: int, *arrays: NDArray[Any]) -> None:
        used = np.zeros(size, bool)
        for ids in arrays:
            used[ids] = True
        self.ids = np.flatnonzero(used)
        self.places = np.empty(size, np.int32)
        self.places[self.ids] = np.arange(len(self.ids))

    def columns(self, sparse: csr_array) -> csr_array:
        parts = sparse.data, self.places[sparse.indices], sparse.indptr
        return csr_array(parts, (sparse.shape[0], len(self.ids)))


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, sparse: csr_array, table: Tensor) -> Tensor:
        ctx.sparse = sparse
        return weighted_sums(sparse, table)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor]:
        return None, weighted_sums(ctx.sparse.T.tocsr(), grads[0].contiguous())


class _PoolHeads(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: csr_array, weights: Tensor, table: Tensor) -> Tensor:
        ctx.pattern, ctx.weights, ctx.table = pattern, weights.detach(), table.detach()
        return torch.stack([weighted_sums(pattern, table, row) for row in ctx.weights], dim=1)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor]:
        pattern, by_head = ctx.pattern, grads[0].transpose(0, 1).contiguous()
        to_weights = torch.stack([dots(pattern, part, ctx.table) for part in by_head])
        # Transposing the entries' numbers once gives the order for every head's weights.
        numbers = np.arange(pattern.nnz, dtype=np.int32)
        flipped = csr_array((numbers, pattern.indices, pattern.indptr), pattern.shape).T.tocsr()
        weights = ctx.weights.index_select(1, torch.as_tensor(flipped.data, device=by_head.device))
        parts = (weighted_sums(flipped, *head) for head in zip(by_head, weights, strict=True))
        return None, to_weights, functools.reduce(Tensor.add_, parts)


class _Dots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: csr_array, left: Tensor, right: Tensor) -> Tensor:
        ctx.pattern, ctx.left, ctx.right = pattern, left.detach(), right.detach()
        places = pattern.indices, pattern.indptr, row_numbers(pattern)
        # The gradient of a weighted sum with respect to its weights is just this product.
        return torch.ops.aten._embedding_bag_per_sample_weights_backward(
            left, right, *(torch.as_tensor(part, device=left.device) for part in places), 0
        )

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[None, Tensor, Tensor]:
        sparse = with_data(ctx.pattern, grads[0].contiguous().cpu().numpy())
        return None, weighted_sums(sparse, ctx.right), weighted_sums(sparse.T.tocsr(), ctx.left)


class _Normalize(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, power: float) -> Tensor:
        lengths = rows.norm(dim=1, keepdim=True)
        ctx.rows, ctx.power = rows.detach(), power
        ctx.inverse = (1 / lengths).where(lengths > 1e-6, 0)
        return rows * ctx.inverse**power

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None]:
        radial = torch.linalg.vecdot(grads[0], ctx.rows)[:, None] * ctx.inverse**2
        tangent = torch.addcmul(grads[0], ctx.rows, radial, value=-ctx.power)
        return tangent.mul_(ctx.inverse**ctx.power), None
