"""A user's latest impressions and clicks, which a ranker reads. Their number is bounded.

They have a key of their own, so that a release without a ranker never reads them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.impressions import IMPRESSION, MAX_IMPRESSIONS
from ..formats import require_format

_FORMAT = 1


def impressions_key(tag: str) -> str:
    return f"impressions:{tag}"


def stored_impressions(value: bytes | None) -> bytes:
    """The IMPRESSION values, latest first."""
    if value:
        require_format(value[0], _FORMAT, "impressions")
    return (value or b"")[1:]


def with_impressions(value: bytes | None, added: Sequence[tuple[int, float, bool]]) -> bytes | None:
    """Add impressions, each an item's hash, a time and whether it was clicked."""
    new = np.array([(item & 0xFFFFFFFF, *rest) for item, *rest in reversed(added)], IMPRESSION)
    joined = np.frombuffer(new.tobytes() + stored_impressions(value), IMPRESSION)
    return _packed(joined[np.argsort(-joined["time"], kind="stable")[:MAX_IMPRESSIONS]])


def without_earlier(value: bytes | None, time: float) -> bytes | None:
    impressions = np.frombuffer(stored_impressions(value), IMPRESSION)
    return _packed(impressions[impressions["time"] >= time])


def _packed(impressions: NDArray[Any]) -> bytes | None:
    return bytes([_FORMAT]) + impressions.tobytes() if len(impressions) else None
