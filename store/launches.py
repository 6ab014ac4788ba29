"""Marks the items that a release is the first to be trained with, so that their launch goes on.

Training cannot tell a new item from one that nobody wants. Only the store sees the catalogue grow.
"""

import contextlib
import itertools
from collections.abc import Iterable

import numpy as np

from ..common.errors import UnreadableError
from .bundle.folder import ITEM_SIDE, Bundle
from .bundle.items import ItemSide
from .live.catalogue_log import CatalogueLog
from .live.item_change import ItemChange
from .releases.release import Release

# With this many recent likes, an item's own record says enough.
_ENOUGH_LIKES = 3
# Where more of the items are new, this is another catalogue and no launch.
_MAX_NEW_SHARE = 0.5


def mark_launches(
    log: CatalogueLog, bundle: Bundle, releases: Iterable[Release], now: float
) -> None:
    """`releases` are those kept. An item dates from its first change, or else from now."""
    side = ItemSide.load(bundle.path / ITEM_SIDE)
    is_new = np.ones(len(side.ids), bool)
    for release in releases:
        if release.manifest.created != bundle.manifest.created:
            with contextlib.suppress(UnreadableError):
                is_new &= ~np.isin(side.id_hashes, release.id_hashes())
    times = dict.fromkeys(itertools.compress(side.ids, is_new & (side.clicks < _ENOUGH_LIKES)), now)
    if not times or is_new.mean() > _MAX_NEW_SHARE:
        return
    for change in log.stream(0)[0]:
        if change.item in times and not change.reset:
            times[change.item] = min(times[change.item], change.first_time)
    log.append(
        [ItemChange(i, None, None, None, now, until=0, launched=t) for i, t in times.items()]
    )
