"""The bias of an item that was added after training, or that is new in it.

An item should have about the share of the places in lists that it has of the likes. That share
starts as the one that earlier launches got, and gives way to the item's own record.
"""

import numpy as np
from numpy.typing import NDArray

from ...store.bundle.manifest import ServingConfig
from .items import Catalogue
from .popularity import Popularity

# The record of earlier launches weighs as much as this many likes of the item's own.
_PRIOR_LIKES = 2.0
# However many items are added, together they are lifted into at most this share of the places.
_MAX_SHARE = 0.1


def item_biases(
    learned: NDArray[np.float32],
    catalogue: Catalogue,
    popularity: Popularity,
    serving: ServingConfig,
) -> NDArray[np.float32]:
    """[2, items]: the bias for users with no likes, and for the others."""
    added, hashes, first = catalogue.launches, catalogue.id_index.added, catalogue.trained_size
    popular = np.concatenate([popularity.trained, popularity.of_added(hashes)])
    biases = np.concatenate([learned, np.full(len(added), serving.cold_bias, np.float32)])
    biases += serving.trend_weight * popular
    if earlier := serving.launches:
        trained = np.flatnonzero(catalogue.launched)
        items = np.concatenate([trained, np.arange(first, len(catalogue))])
        # A trained item's likes are in its bias already.
        likes = np.pad(popularity.likes_of_added(hashes), (len(trained), 0))
        traffic = popularity.likes_since(np.append(catalogue.launched[trained], added["time"]))
        # Nothing says whom an item without a vector suits, so only its likes can lift it.
        placed = np.append(catalogue.vectors.trained[trained].any(axis=1), added["placed"])
        shares = (likes + _PRIOR_LIKES * placed) * catalogue.visible[items]
        shares /= np.maximum(traffic, likes) + _PRIOR_LIKES / earlier.share
        shares *= _MAX_SHARE / max(shares.sum(), _MAX_SHARE)
        items, likes, shares = items[shares > 0], likes[shares > 0], shares[shares > 0]
        halvings = -np.log2(shares * earlier.PLACES / earlier.WIDEST_REACH)
        needed = np.interp(halvings, np.arange(len(earlier.biases)), earlier.biases)
        # A hit takes far more than its share of the places, so a record is never marked down.
        has_record = (likes > 0) | (items < first)
        biases[items] = np.where(has_record, np.maximum(biases[items], needed), needed)
    biases[first:] += added["appeal"]
    return np.stack([popular, biases])
