"""Writes a head as ONNX, and proves that ONNX Runtime computes what PyTorch does."""

import copy
import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ...common.errors import KniError
from ...common.head_inputs import INPUTS, Input
from ...service.runtime import Runtime
from ...store.bundle.format_1 import ONNX_NAMES

_OPSET = 18
_TOLERANCE = 1e-3


def export_head(head: nn.Module, batches: Sequence[Mapping[str, Tensor]]) -> bytes:
    """Trace on the first batch of named inputs, and check on them all.

    Batches of different shapes show that no size was fixed by the tracing.
    """
    head = copy.deepcopy(head).cpu().eval()
    batches = [{name: tensor.cpu() for name, tensor in batch.items()} for batch in batches]
    names: list[str] = list(head(**batches[0])._fields)
    axes = {ONNX_NAMES.get(name, name): _dynamic_axes(INPUTS.get(name)) for name in batches[0]}
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The newer exporter needs several seconds to start, which is longer than training takes.
        warnings.simplefilter("ignore", DeprecationWarning)
        torch.onnx.export(
            head,
            tuple(batches[0].values()),
            file,  # pyright: ignore[reportArgumentType]
            dynamo=False,
            opset_version=_OPSET,
            input_names=list(axes),
            output_names=names,
            dynamic_axes=axes,
        )
    session = Runtime("cpu").head(file.getvalue())
    for batch in batches:
        outputs = session.run({name: tensor.numpy() for name, tensor in batch.items()})
        for name, expected in head(**batch)._asdict().items():
            require_finite(name, expected)
            if not np.allclose(outputs[name], expected.numpy(), _TOLERANCE, _TOLERANCE):
                raise KniError(f"ONNX Runtime and PyTorch disagree on the head's {name}")
    return file.getvalue()


def _dynamic_axes(head_input: Input | None) -> dict[int, str]:
    if head_input and head_input.has_slots:
        return {0: "batch", 1: f"{head_input.side}_slots"}
    return {0: "batch"}


def require_finite(name: str, tensor: Tensor) -> None:
    # A sum shows any NaN or infinity, without a second array of the table's size.
    if not tensor.sum(dtype=torch.float32).isfinite():
        raise KniError(f"the model's {name} are not all finite; lower learning_rate in --config")
