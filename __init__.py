"""A self-hosted recommender built on Knowledge-enhanced Neighborhood Interaction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .common.errors import KniError
    from .offline.python_train import train as train
    from .service.python.client import AsyncClient, Client
    from .service.python.recommender import Recommender
    from .service.python.results import Recommendation, Recommendations, SimilarItem, SimilarItems

# `train` is left out, because `import *` must work where the train extra is not installed.
__all__ = [
    "AsyncClient",
    "Client",
    "KniError",
    "Recommendation",
    "Recommendations",
    "Recommender",
    "SimilarItem",
    "SimilarItems",
]

_HOMES = {
    "KniError": ".common.errors",
    "train": ".offline.python_train",
    "Recommender": ".service.python.recommender",
    **dict.fromkeys(["Client", "AsyncClient"], ".service.python.client"),
    **dict.fromkeys(
        ["Recommendation", "Recommendations", "SimilarItem", "SimilarItems"],
        ".service.python.results",
    ),
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `kni --help` does not wait for ONNX Runtime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(_HOMES[name], __name__), name)
    except ModuleNotFoundError as error:
        if name == "train":
            error.add_note("kni.train needs the train extra: pip install '.[train]'")
        raise


def __dir__() -> list[str]:
    return [*globals(), *__all__]
