"""A release's types of event, in the forms that a request needs."""

import numpy as np
from numpy.typing import NDArray

from ...common.entries import OTHER_TYPE, purchase_types
from ...common.event_types import PURCHASE, model_type
from ...store.bundle.manifest import ServingConfig
from ...store.formats import name_hash


class EventTypes:
    """`names`, `purchases` and `returning` have an entry for every number, OTHER_TYPE included."""

    def __init__(self, serving: ServingConfig) -> None:
        names, rest = list(map(model_type, serving.event_types)), OTHER_TYPE + 1
        self.names = names + [""] * (rest - len(names))
        self.purchases, self.returning = np.zeros(rest, bool), np.ones(rest, bool)
        self.purchases[: len(names)] = purchase_types(names)
        self.returning[: len(names)] = np.isin(serving.event_types, serving.returning)
        self._unknown = OTHER_TYPE if serving.in_order and names[0] == PURCHASE else 0
        # An event with no type has the hash 0, and counts as the first type.
        hashes = np.array([0, *map(name_hash, names)], np.uint32)
        order = hashes.argsort()
        self._hashes, self._numbers = hashes[order], (order - 1).clip(min=0).astype(np.uint8)

    def numbers(self, hashes: NDArray[np.uint32]) -> NDArray[np.uint8]:
        """The number of each live event's type."""
        places = self._hashes[:-1].searchsorted(hashes)
        return np.where(self._hashes[places] == hashes, self._numbers[places], self._unknown)
