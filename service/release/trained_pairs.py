"""Looks up what training saw of a user and an item, so that a live repeat is not counted again."""

from collections.abc import Mapping

import numpy as np

from ...store.bundle.users import trained_entries
from ...store.live.pairs import PairState, pair_key
from ...store.live.records import LiveRecord
from ...store.store import Store
from .sync import ReleaseSync


def trained_pairs(
    store: Store, sync: ReleaseSync, wanted: Mapping[str, tuple[LiveRecord, set[int]]]
) -> dict[str, PairState]:
    """See `LikeRule.trained_pairs`."""
    loaded, pairs = sync.loaded, dict[str, PairState]()
    records = store.trained_records(sync.release, [record for record, _ in wanted.values()])
    for (tag, (_, items)), record in zip(wanted.items(), records, strict=True):
        if record is None:
            continue
        entries = trained_entries(record.entries, loaded.manifest.format)
        hashes = loaded.side.id_hashes[entries["item"]]
        # The latest entry of each item comes last here, so that it decides.
        for place in np.isin(hashes, np.fromiter(items, np.uint64)).nonzero()[0][::-1]:
            _, time, liked, *_ = entries[place].item()
            time = min(time, loaded.manifest.cutoff)
            pairs[pair_key(tag, int(hashes[place]))] = PairState(0, time, time if liked else None)
    return pairs
