"""Replays a timed log to a store of its own, so that each step is predicted as it was served."""

import math
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...service.runtime import Device
from ...service.store_engine import StoreEngine, engine_on
from ...store.bundle.folder import Bundle
from ...store.live.item_change import ItemChange
from ...store.store import Store
from ..read.parsed import Interactions
from .rows import events_of, texts

# Popularity is computed afresh from all the likes, which would outweigh the rest of a small step.
_MAX_REFRESHES = 200


@contextmanager
def scratch_engine(bundle: Bundle, device: Device = "auto") -> Generator[StoreEngine]:
    """An engine on a temporary store that holds this bundle and nothing else."""
    with (
        tempfile.TemporaryDirectory(prefix="kni-") as scratch,
        Store(f"sqlite:///{scratch}/store.db") as store,
    ):
        store.releases.publish(bundle, force=True)
        with engine_on(store, device) as engine:
            yield engine


def replayed(engine: StoreEngine, rows: Interactions, seconds: float) -> Iterator[NDArray[np.intp]]:
    """The rows of each step of so many seconds, or with 0, of each distinct time.

    A step's new items join the catalogue before it is given, and its rows are sent as events after.
    """
    if np.isnan(rows.time).any():
        raise InputError("--replay needs a time for every row; name it with --time-column")
    if np.median(rows.time) <= engine.loaded.manifest.cutoff:
        raise InputError("--replay needs rows that are later than those the bundle was trained on")
    order = rows.time.argsort(kind="stable")
    moments = rows.time[order] // seconds if seconds else rows.time[order]
    steps = np.split(order, np.flatnonzero(np.diff(moments)) + 1)
    for number, step in enumerate(steps):
        items, now = list(dict.fromkeys(texts(rows.item, step))), engine.store.now()
        is_new = engine.loaded.catalogue.positions(items) < 0
        new = (item for item, unknown in zip(items, is_new, strict=True) if unknown)
        if changes := [ItemChange(item, None, None, None, now) for item in new]:
            engine.store.change_items(changes)
        yield step
        engine.record(events_of(rows, step, now))
        if number % math.ceil(len(steps) / _MAX_REFRESHES) == 0:
            engine.flush_usage()
            engine.refresh()
        engine.sync_impressions()
