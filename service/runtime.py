"""ONNX Runtime on the device that was asked for."""

import logging
from collections.abc import Mapping
from typing import Any, Literal

import onnx.parser
import onnxruntime
from numpy.typing import NDArray

from ..common.cpus import available_cpus
from ..common.cuda import NO_DRIVER, NO_GPU, driver_problem
from ..common.errors import InputError
from ..store.bundle.format_1 import ONNX_NAMES

Device = Literal["auto", "cpu", "cuda"]

_CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_ERRORS_ONLY = 3
_CPU_BUILD = "this build of ONNX Runtime has no CUDA provider"
_CUDA_12_BUILD = "install 'onnxruntime-gpu[cuda,cudnn]<1.27', which needs CUDA 12"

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
        on_gpu = device != "cpu" and _can_use_cuda(required=device == "cuda")
        self.device: Literal["cpu", "cuda"] = "cuda" if on_gpu else "cpu"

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


def _can_use_cuda(*, required: bool) -> bool:
    problem = _cuda_problem()
    if problem and required:
        raise InputError(f"CUDA is not usable: {problem}; to do without it, use --device cpu")
    if problem not in (None, _CPU_BUILD, NO_DRIVER, NO_GPU):
        logging.getLogger("kni").warning("running on the CPU, because %s", problem)
    return problem is None


def _cuda_problem() -> str | None:
    """Why CUDA cannot be used. ONNX Runtime lists it regardless, so only a session can tell."""
    if _CUDA not in onnxruntime.get_available_providers():
        return _CPU_BUILD
    if problem := driver_problem(onnxruntime.cuda_version or "0", _CUDA_12_BUILD):
        return problem
    onnxruntime.preload_dlls()
    probe = graph("probe (float[1] x) => (float[1] y) { y = Neg(x) }")
    if _CUDA not in _open(probe, "cuda", 1, {}).get_providers():
        return "ONNX Runtime cannot load the CUDA libraries; install kni's `cuda` extra"
    return None
