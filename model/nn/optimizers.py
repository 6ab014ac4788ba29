"""Optimisers that do not need `torch.optim`, which takes a second to import."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor

_DAMPING = 0.6


class RowAdagrad:
    """Adagrad with one sum for each row of a table, for sparse gradients.

    A share of the mean sum is added to each row's own, so that a rarely seen row does not jump.
    """

    def __init__(self, tables: Sequence[tuple[Tensor, float]]) -> None:
        """Takes each table with its learning rate."""
        self._tables = tables
        self._sizes = [table.new_zeros(len(table)) for table, _ in tables]

    @torch.no_grad()
    def step(self) -> None:
        for (table, rate), sizes in zip(self._tables, self._sizes, strict=True):
            if table.grad is None:
                continue
            # No row comes twice, so there is nothing to coalesce.
            [rows], grads = table.grad._indices(), table.grad._values()  # pyright: ignore[reportPrivateUsage]
            grown = sizes[rows].hypot(grads.norm(dim=1))
            sizes[rows] = grown
            steps = -rate / (grown + _DAMPING * sizes.mean() + 1e-12)
            table.index_copy_(0, rows, table.index_select(0, rows).addcmul_(grads, steps[:, None]))

    def zero_grad(self) -> None:
        for table, _ in self._tables:
            table.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"sizes": self._sizes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for sizes, saved in zip(self._sizes, state_dict["sizes"], strict=True):
            sizes.copy_(saved)


def minimise(
    loss: Callable[[], Tensor], scalars: Sequence[Tensor], rows: int, bound: float
) -> None:
    """Fit a few numbers in place by L-BFGS, to a loss that is a mean over `rows` rows.

    A unit normal prior and the bound matter only where the rows are very few.
    """
    sizes = [scalar.numel() for scalar in scalars]

    def assign(values: NDArray[np.float64]) -> None:
        for scalar, part in zip(scalars, torch.tensor(values).split(sizes), strict=True):
            scalar.detach().copy_(part.view_as(scalar))

    @torch.enable_grad()
    def objective(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        assign(values)
        value = loss() + sum(scalar.square().sum() for scalar in scalars) / (2 * max(rows, 1))
        grads = torch.autograd.grad(value, scalars)
        return value.item(), torch.cat([grad.flatten() for grad in grads]).double().cpu().numpy()

    for scalar in scalars:
        scalar.requires_grad_()
    start = np.zeros(sum(sizes))
    limits = [(-bound, bound)] * len(start)
    fitted = scipy.optimize.minimize(
        objective, start, jac=True, bounds=limits, options={"maxiter": 50, "ftol": 1e-6}
    )
    assign(fitted.x)
    for scalar in scalars:
        scalar.requires_grad_(False)
