"""ONNX Runtime on the device that was asked for."""

import contextlib
import ctypes
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import onnx.parser
import onnxruntime
from numpy.typing import NDArray

from ..common.errors import InputError
from ..store.bundle.format_1 import ONNX_NAMES

Device = Literal["auto", "cpu", "cuda"]

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_ERRORS_ONLY = 3

_HEADER = '<ir_version: 8, opset_import: ["": 18, "com.microsoft": 1]>'


def graph(text: str) -> bytes:
    """A model from a graph in ONNX's text syntax."""
    return onnx.parser.parse_model(_HEADER + text).SerializeToString()


class Session:
    """An ONNX graph that is ready to run. `renamed` maps our names of inputs to the graph's."""

    def __init__(self, session: Any, renamed: Mapping[str, str]) -> None:
        self._session = session
        ours = {theirs: name for name, theirs in renamed.items()}
        names: list[str] = [entry.name for entry in session.get_inputs()]
        self._inputs = [(name, ours.get(name, name)) for name in names]
        self._outputs = [entry.name for entry in session.get_outputs()]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """The outputs by name. Inputs that the graph does not use are ignored."""
        outputs = self._session.run(None, {theirs: inputs[name] for theirs, name in self._inputs})
        return dict(zip(self._outputs, outputs, strict=True))


class Runtime:
    def __init__(self, device: Device = "auto", threads: int | None = None) -> None:
        self.threads = threads or available_cpus()
        obstacle = "not asked for" if device == "cpu" else _cuda_obstacle()
        if obstacle and device == "cuda":
            raise InputError(f"CUDA is not usable: {obstacle}; use --device cpu")
        self.device: Literal["cpu", "cuda"] = "cpu" if obstacle else "cuda"

    def session(self, model: bytes, **constants: NDArray[Any]) -> Session:
        """Open a graph. Large `constants` are passed separately, to avoid a second copy."""
        return Session(self._checked(model, constants), {})

    def head(self, model: bytes) -> Session:
        """A bundle's head or reranker, which takes inputs by their names in the manifest."""
        return Session(self._checked(model, {}), ONNX_NAMES)

    def _checked(self, model: bytes, constants: Mapping[str, NDArray[Any]]) -> Any:
        session = _open(model, self.device, self.threads, constants)
        if self.device == "cuda" and _CUDA not in session.get_providers():
            raise InputError("ONNX Runtime left CUDA for the CPU; see its log")
        return session

    def resident(self, table: NDArray[Any]) -> Any:
        """The table where the runs happen: copied to the GPU once, or left where it is."""
        return onnxruntime.OrtValue.ortvalue_from_numpy(table, self.device, 0)


def available_cpus() -> int:
    """The CPUs that we may use. ONNX Runtime would count the host's, even in a container."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # No cgroup, or a quota of "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, math.ceil(quota / period))
    return count or 1


def _open(model: bytes, device: str, threads: int, constants: Mapping[str, NDArray[Any]]) -> Any:
    options = onnxruntime.SessionOptions()
    values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, constants.values()))
    options.add_external_initializers(list(constants), values)
    options.intra_op_num_threads = threads
    options.log_severity_level = _ERRORS_ONLY
    # Spinning threads would take the CPU from the one that parses requests.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # An arena keeps the most that its session ever used, and a large catalogue has many sessions.
    options.enable_cpu_mem_arena = False
    # TF32 keeps ten bits of a product, too few to agree with the CPU's scores.
    providers = [(_CUDA, {"use_tf32": "0"}), _CPU] if device == "cuda" else [_CPU]
    session = onnxruntime.InferenceSession(model, options, providers=providers)
    session.disable_fallback()
    return session


def _cuda_obstacle() -> str | None:
    """Why CUDA cannot be used. ONNX Runtime lists it regardless, so only a session can tell."""
    if _CUDA not in onnxruntime.get_available_providers():
        return "this build of ONNX Runtime has no CUDA provider"
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    if driver.cuInit(0) != 0:
        return "the NVIDIA driver finds no GPU"
    onnxruntime.preload_dlls()
    probe = graph("probe (float[1] x) => (float[1] y) { y = Neg(x) }")
    if _CUDA not in _open(probe, "cuda", 1, {}).get_providers():
        return "ONNX Runtime cannot load the CUDA libraries (install kni's `cuda` extra)"
    return None
