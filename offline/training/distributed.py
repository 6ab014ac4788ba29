"""The processes that train one model together: one, or those that `torchrun` started."""

import importlib
import os
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from ...common.cuda import driver_problem
from ...common.errors import InputError
from ...model.base import Shard

_T = TypeVar("_T")
_NO_GRADIENT, _DENSE, _SPARSE = range(3)


@dataclass(frozen=True)
class DistributedContext:
    """Each process holds the whole model, and takes its share of every batch."""

    device: torch.device
    shard: Shard

    @property
    def is_main(self) -> bool:
        """Whether this is the process that validates, reports and writes."""
        return self.shard.rank == 0

    @property
    def is_single(self) -> bool:
        return self.shard.count == 1

    def broadcast(self, value: _T) -> _T:
        """The main process's value, in every process, so that they all decide alike."""
        if self.is_single:
            return value
        box: list[Any] = [value]
        distributed.broadcast_object_list(box, 0, device=torch.device("cpu"))
        return box[0]

    def mean(self, value: float) -> float:
        return value if self.is_single else float(self._mean(torch.tensor(value)))

    def require_same(self, fingerprint: str) -> None:
        if self.mean(float(fingerprint != self.broadcast(fingerprint))):
            raise InputError(
                "the processes differ in their data, settings or version of kni; "
                "give every machine the same files and flags"
            )

    def synchronise(self, model: nn.Module) -> None:
        """Copy the main process's weights, since machines can differ even with the same seed."""
        for tensor in () if self.is_single else model.state_dict().values():
            distributed.broadcast(tensor, 0)

    def average_gradients(self, model: nn.Module) -> None:
        if self.is_single:
            return
        parameters = list(model.parameters())
        # A share of a batch may leave out a parameter that another share uses.
        kinds = torch.tensor([_kind(parameter.grad) for parameter in parameters])
        distributed.all_reduce(kinds, distributed.ReduceOp.MAX)
        for parameter, kind in zip(parameters, kinds.tolist(), strict=True):
            grad = parameter.grad
            if kind == _DENSE:
                parameter.grad = self._mean(torch.zeros_like(parameter) if grad is None else grad)
            elif kind == _SPARSE:
                # Only Gloo, on the CPU, adds up sparse tensors.
                rows = torch.zeros_like(parameter).to_sparse(1) if grad is None else grad
                parameter.grad = self._mean(rows.cpu()).coalesce().to(self.device)

    def _mean(self, tensor: Tensor) -> Tensor:
        distributed.all_reduce(tensor)
        return tensor / self.shard.count


def _kind(grad: Tensor | None) -> int:
    if grad is None:
        return _NO_GRADIENT
    return _SPARSE if grad.is_sparse else _DENSE


def _make_deterministic() -> None:
    """Stop threads racing to sum an indexed tensor's gradient, which a seed does not fix."""
    # `use_deterministic_algorithms` does the same, but imports the compiler, which is slow.
    torch.set_deterministic_debug_mode("warn")
    torch.utils.deterministic.fill_uninitialized_memory = False  # pyright: ignore[reportAttributeAccessIssue]


def _cuda_problem() -> str:
    if torch.version.cuda is None:
        return "this build of it is for the CPU only"
    return driver_problem(torch.version.cuda, "install PyTorch for CUDA 12") or "it finds no GPU"


@contextmanager
def distributed_context(device: str) -> Generator[DistributedContext]:
    on_gpu = device != "cpu" and torch.cuda.is_available()
    if device == "cuda" and not on_gpu:
        raise InputError(
            f"PyTorch cannot use CUDA: {_cuda_problem()}; to do without it, use --device cpu"
        )
    place = torch.device("cpu")
    if on_gpu:
        place = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        if place.index >= torch.cuda.device_count():
            raise InputError("there are more processes than GPUs; lower --nproc-per-node")
        torch.cuda.set_device(place)
    else:
        _make_deterministic()
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(place, Shard())
        return
    # Imported later, as `torch.optim` would, this module keeps the group in its default arguments.
    # Gloo's threads then outlive the group, and may abort the process as Python shuts down.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    try:
        yield DistributedContext(place, Shard(distributed.get_rank(), distributed.get_world_size()))
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
