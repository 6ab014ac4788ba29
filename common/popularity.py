"""The popularity formula, which training and serving share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Time passes for popularity only while likes arrive at least at this share of their usual rate.
_SLOWEST_TRAFFIC = 0.25


def traffic_ages(times: Any, later_likes: Any, seconds_per_like: float) -> NDArray[np.float64]:
    """The ages of likes at the time of the last one, by a clock that slows down when traffic does.

    By the real clock, three likes after a long silence would outweigh everything before it.

    Args:
        times: [moments], Unix times in ascending order.
        later_likes: [moments], how many likes came after each.
        seconds_per_like: The usual time from one like to the next.
    """
    # From any moment on, only so much time can have passed. Up to that moment, real time counts.
    latest_now = times + later_likes * (seconds_per_like / _SLOWEST_TRAFFIC)
    return np.minimum.accumulate(latest_now[::-1])[::-1] - times


def decay(ages: Any, half_life: float) -> NDArray[np.float64]:
    """The weight of a click of each age. Both arguments are in seconds."""
    return np.exp2(-np.asarray(ages, np.float64) / half_life)


def popularity(clicks: Any, mean: Any, floor: Any, log: Any = np.log) -> Any:
    """log(clicks / mean + floor) for [items] of decayed clicks. Give `torch.log` for tensors."""
    return log(clicks / mean + floor)
