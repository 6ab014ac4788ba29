"""The popularity formula, which training and serving share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def decay(ages: Any, half_life: float) -> NDArray[np.float64]:
    """The weight of a click of each age. Both arguments are in seconds."""
    return np.exp2(-np.asarray(ages, np.float64) / half_life)


def popularity(clicks: Any, mean: Any, floor: Any, log: Any = np.log) -> Any:
    """log(clicks / mean + floor) for [items] of decayed clicks. Give `torch.log` for tensors."""
    return log(clicks / mean + floor)
