"""A self-hosted recommender built on Knowledge-enhanced Neighborhood Interaction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .common.errors import KniError
    from .service.recommender import Recommendation, Recommender

__all__ = ["KniError", "Recommendation", "Recommender"]

_HOMES = {
    "KniError": ".common.errors",
    "Recommendation": ".service.recommender",
    "Recommender": ".service.recommender",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `kni --help` does not wait for ONNX Runtime.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
