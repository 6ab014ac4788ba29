"""The bias of an item that was added after training.

An item should have about the share of the places in lists that it has of the likes. That share
starts as the one that earlier launches got, and gives way to the item's own record.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.manifest import ServingConfig
from .popularity import Popularity

LAUNCH = np.dtype([("time", "<f8"), ("appeal", "<f4"), ("placed", "?"), ("unencoded", "?")])
"""When an item was added, what its content adds to its bias, whether it has a vector, and whether
its text waits for the text model."""

# The record of earlier launches weighs as much as this many likes of the item's own.
_PRIOR_LIKES = 2.0
# However many items are added, together they are lifted into at most this share of the places.
_MAX_SHARE = 0.1


def added_biases(
    launches: NDArray[Any],
    hashes: NDArray[np.uint64],
    visible: NDArray[np.bool_],
    popularity: Popularity,
    serving: ServingConfig,
) -> NDArray[np.float32]:
    """[2, added items]: the bias for users with no likes, and for the others."""
    popular = popularity.of_added(hashes)
    biases = np.float32(serving.cold_bias) + serving.trend_weight * popular
    if earlier := serving.launches:
        # Nothing says whom an item without a vector suits, so only its likes can lift it.
        prior = _PRIOR_LIKES * launches["placed"]
        likes, traffic = popularity.records(hashes, launches["time"])
        shares = (likes + prior) / (traffic + _PRIOR_LIKES / earlier.share) * visible
        shares *= _MAX_SHARE / max(shares.sum(), _MAX_SHARE)
        lifted = np.flatnonzero(shares)
        halvings = -np.log2(shares[lifted] * earlier.PLACES / earlier.WIDEST_REACH)
        needed = np.interp(halvings, np.arange(len(earlier.biases)), earlier.biases)
        # A hit takes far more than its share of the places, as a trained one does.
        biases[lifted] = np.where(likes[lifted] > 0, np.maximum(biases[lifted], needed), needed)
    return np.stack([popular, biases + launches["appeal"]])
