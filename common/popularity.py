"""The popularity formula, which training and serving share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Time passes for popularity only while likes arrive at least at this share of their usual rate.
_SLOWEST_TRAFFIC = 0.25


def traffic_ages(ages: Any, later_likes: Any, seconds_per_like: float) -> NDArray[np.float64]:
    """The ages of likes by a clock that slows down when traffic does.

    By the real clock, three likes after a long silence would outweigh everything before it.

    Args:
        ages: [likes], in real seconds.
        later_likes: [likes], how many likes came after each.
        seconds_per_like: The usual time from one like to the next.
    """
    return np.minimum(ages, later_likes * (seconds_per_like / _SLOWEST_TRAFFIC))


def decay(ages: Any, half_life: float) -> NDArray[np.float64]:
    """The weight of a click of each age. Both arguments are in seconds."""
    return np.exp2(-np.asarray(ages, np.float64) / half_life)


def popularity(clicks: Any, mean: Any, floor: Any, log: Any = np.log) -> Any:
    """log(clicks / mean + floor) for [items] of decayed clicks. Give `torch.log` for tensors."""
    return log(clicks / mean + floor)
