"""The loss of each target against all the candidates that are no target, in few passes."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

RULED_OUT = -1e4


def low_precision(device: torch.device) -> torch.autocast:
    """Multiply matrices in bfloat16 where the hardware can, which is several times faster."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def softmax_loss(
    logits: Tensor,
    targets: Tensor,
    weights: Tensor,
    masked: Tensor,
    replaced: tuple[Tensor, Tensor, Tensor] | None = None,
) -> Tensor:
    """The weighted mean of -log(exp(target) / (exp(target) + Σ exp(its row's other logits))).

    A row's targets do not compete, since each is certain to be a candidate and the others are not.
    Positions are those in the flattened logits. Call `backward` on the loss, or on a sum of it.

    Args:
        logits: [rows, candidates], which are overwritten.
        targets: [targets], distinct positions.
        weights: [targets].
        masked: The positions to leave out. A target among them counts for nothing.
        replaced: Distinct positions, and a factor and an addend for the logit at each.
    """
    return _SoftmaxLoss.apply(logits, targets, weights, masked, *replaced or [None] * 3)  # pyright: ignore[reportReturnType]


class _SoftmaxLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        logits: Tensor,
        targets: Tensor,
        weights: Tensor,
        masked: Tensor,
        places: Tensor | None,
        factors: Tensor,
        addends: Tensor,
    ) -> Tensor:
        flat, rows = logits.view(-1), targets // logits.shape[1]
        before = flat[:0] if places is None else flat.index_select(0, places).float()
        if places is not None:
            flat.index_copy_(0, places, addends.addcmul(before, factors).to(flat.dtype))
        chosen = flat.index_fill_(0, masked, RULED_OUT).index_select(0, targets).float()
        weights = functional.normalize(weights * (chosen > RULED_OUT / 2), p=1, dim=0)
        flat.index_fill_(0, targets, RULED_OUT)
        grads = logits.softmax(dim=1)
        totals = logits.amax(dim=1).float() - grads.amax(dim=1).float().log()
        margins = totals[rows] - chosen

        pulls = weights * margins.sigmoid()
        grads.mul_(torch.zeros_like(totals).index_add_(0, rows, pulls).to(grads.dtype)[:, None])
        grads.view(-1).index_copy_(0, targets, -pulls.to(grads.dtype))
        ctx.grads = grads, *[None] * 6
        if places is not None:
            after = grads.view(-1).index_select(0, places).float()
            grads.view(-1).index_copy_(0, places, (after * factors).to(grads.dtype))
            ctx.grads = *ctx.grads[:5], after * before, after
        return functional.softplus(margins) @ weights

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.grads
