"""Dropout, drawn from uniform noise, which on a CPU is several times faster than PyTorch's."""

import torch
from torch import Tensor


def dropout(values: Tensor, rate: float) -> Tensor:
    return values * torch.rand_like(values).ge_(rate).div_(1 - rate) if rate else values
