"""Places new items for a bundle that has no content model, such as one of version 0.1.0."""

import functools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...common.values import canonical
from .attributes import Attributes
from .new_items import NewItem, Placement
from .vectors import RowTable, Vectors

_PEERS_PER_FACT = 256


class CentroidPlacer:
    """Each of an item's facts stands for the mean of the trained items that share it."""

    def __init__(self, attributes: Attributes, vectors: Vectors, history_vectors: RowTable) -> None:
        self._trained, self._tables = attributes.trained, (vectors, history_vectors)
        self._centroid = functools.cache(self._mean_of_peers)

    def place(self, items: Sequence[NewItem]) -> Placement:
        dim, width = (table.trained.shape[1] for table in self._tables)
        rows, nodes, terms = np.zeros((len(items), dim + width + 1), np.float32), list[int](), []
        for row, item in zip(rows, items, strict=True):
            facts = {
                (name, canonical(value)): node for name, value, node in item.facts if node >= 0
            }
            centroids = [self._centroid(*fact) for fact in sorted(facts)]
            total = sum(weight for weight, _ in centroids)
            parts = [weight / total * mean for weight, mean in centroids]
            row[:-1] = sum(parts)
            nodes += (facts[fact] for fact in sorted(facts))
            terms += (part[:dim] for part in parts)
        return Placement(rows, np.array(nodes, np.int64), np.reshape(terms, (-1, dim)))

    def _mean_of_peers(self, name: str, value: str) -> tuple[float, NDArray[np.float32]]:
        """With a weight, because a fact that few items share says more about each of them."""
        table = self._trained[name]
        peers = table.attribute.items[np.isin(table.attribute.codes, table.graph_codes[value])]
        sample = peers[:: -(-len(peers) // _PEERS_PER_FACT)]
        means = [rows[sample].mean(axis=0, dtype=np.float32) for rows in self._tables]
        return float(np.log1p(len(self._tables[0].trained) / len(peers))), np.concatenate(means)
