"""A release's types of event, in the forms that a request needs."""

import numpy as np
from numpy.typing import NDArray

from ...common.entries import purchase_types
from ...common.event_types import type_key
from ...store.bundle.manifest import ServingConfig
from ...store.formats import name_hash


class EventTypes:
    def __init__(self, serving: ServingConfig) -> None:
        names = serving.event_types
        self.purchases = purchase_types(names)
        self.returning = np.isin(names, serving.returning)
        hashes = np.array([name_hash(type_key(name)) for name in names], np.uint32)
        self._order = hashes.argsort().astype(np.uint8)
        self._hashes = hashes[self._order]

    def numbers(self, hashes: NDArray[np.uint32]) -> NDArray[np.uint8]:
        """The number of each live event's type. One that training did not know is the first."""
        places = self._hashes[:-1].searchsorted(hashes)
        return self._order[places] * (self._hashes[places] == hashes)
