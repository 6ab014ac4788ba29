"""Optimisers that do not need `torch.optim`, which takes a second to import."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import torch
from numpy.typing import NDArray
from torch import Tensor

_DAMPING = 0.6
_MOMENTUM, _SQUARES_MOMENTUM = 0.9, 0.98
_WEIGHT_DECAY = 0.1
_WARM_UP_STEPS = 20


class RowAdagrad:
    """Adagrad with one sum for each row of a table, for sparse gradients.

    A share of the mean sum is added to each row's own, so that a rarely seen row does not jump.
    """

    def __init__(self, tables: Sequence[tuple[Tensor, float]]) -> None:
        """Takes each table with its learning rate."""
        self._tables = tables
        self.sizes = [table.new_zeros(len(table)) for table, _ in tables]

    @torch.no_grad()
    def step(self, pace: float = 1.0) -> None:
        """`pace` scales every learning rate."""
        for (table, rate), sizes in zip(self._tables, self.sizes, strict=True):
            if table.grad is None:
                continue
            # No row comes twice, so there is nothing to coalesce.
            [rows], grads = table.grad._indices(), table.grad._values()  # pyright: ignore[reportPrivateUsage]
            grown = sizes[rows].hypot(grads.norm(dim=1))
            sizes[rows] = grown
            steps = -rate * pace / (grown + _DAMPING * sizes.mean() + 1e-12)
            table.index_copy_(0, rows, table.index_select(0, rows).addcmul_(grads, steps[:, None]))

    def zero_grad(self) -> None:
        for table, _ in self._tables:
            table.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {"sizes": self.sizes}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for sizes, saved in zip(self.sizes, state_dict["sizes"], strict=True):
            sizes.copy_(saved)


class Annealed:
    """RowAdagrad for tables and AdamW for the rest. The rates fall to 0 over the second half.

    Args:
        tables: Updates the parameters with sparse gradients.
        dense: Each other parameter, with its learning rate and whether its weights decay.
        steps: How many steps training will take.
    """

    def __init__(
        self, tables: RowAdagrad, dense: Sequence[tuple[Tensor, float, bool]], steps: int
    ) -> None:
        self._tables, self._dense, self._steps, self._taken = tables, dense, steps, 0
        self._moments = [tensor.new_zeros(2, *tensor.shape) for tensor, _, _ in dense]

    @torch.no_grad()
    def step(self) -> None:
        self._taken = taken = self._taken + 1
        pace = min(2 * (1 - taken / (self._steps + 1)), 1)
        self._tables.step(pace)
        pace *= min(taken / _WARM_UP_STEPS, 1)
        unbiasing = (1 - _SQUARES_MOMENTUM**taken) ** 0.5 / (1 - _MOMENTUM**taken)
        for (tensor, rate, decays), (mean, squares) in zip(self._dense, self._moments, strict=True):
            if tensor.grad is None:
                continue
            mean.lerp_(tensor.grad, 1 - _MOMENTUM)
            squares.lerp_(tensor.grad.square(), 1 - _SQUARES_MOMENTUM)
            tensor.mul_(1 - decays * _WEIGHT_DECAY * rate * pace)
            tensor.addcdiv_(mean, squares.sqrt().add_(1e-8), value=-rate * pace * unbiasing)

    def zero_grad(self) -> None:
        self._tables.zero_grad()
        for tensor, _, _ in self._dense:
            tensor.grad = None

    def state_dict(self) -> dict[str, Any]:
        return {**self._tables.state_dict(), "moments": self._moments, "taken": self._taken}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self._tables.load_state_dict(state_dict)
        self._taken = state_dict["taken"]
        for moments, saved in zip(self._moments, state_dict["moments"], strict=True):
            moments.copy_(saved)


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
