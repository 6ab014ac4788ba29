"""Runs a release's text model on the items that were added after training.

The one worker that holds the lease appends the embeddings to the catalogue log, where all replicas
read them. Until then an item is placed by its words alone, so no request waits for the model.
"""

import uuid
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ...store.live.item_change import ItemChange
from ...store.store import Store
from ..catalogue.new_items import packed
from ..runtime import Runtime
from .loaded import LoadedRelease
from .sync import ReleaseSync

if TYPE_CHECKING:
    from ..text_model import TextModel

_ITEMS_PER_STEP = 128
_LEASE_SECONDS = 60.0


class TextEncoding:
    def __init__(self, store: Store) -> None:
        self._store, self._holder = store, uuid.uuid4().hex

    def catch_up(self, syncs: Sequence[ReleaseSync]) -> None:
        """Encode whatever waits. The model is in memory only meanwhile."""
        # Two releases may give an item different texts, and would then never stop overwriting.
        first_of_model = {sync.release.manifest.text_model or "": sync for sync in reversed(syncs)}
        for name, sync in first_of_model.items():
            model = None
            while self._claim(name, sync):
                loaded = sync.loaded
                catalogue, model = loaded.catalogue, model or _open(loaded)
                # The newest go first, so that a bulk load does not hold up a later launch.
                waiting = np.flatnonzero(catalogue.launches["unencoded"])[-_ITEMS_PER_STEP:]
                items = (catalogue.new_item(n) for n in (waiting + catalogue.trained_size).tolist())
                ids = [catalogue.ids[catalogue.trained_size + n] for n in waiting.tolist()]
                texts, now = [item.text for item in items], self._store.now()
                encodings = map(packed, texts, model.encode(texts))
                self._store.change_items(
                    [
                        ItemChange.encoded(i, name, e, now)
                        for i, e in zip(ids, encodings, strict=True)
                    ]
                )

    def _claim(self, name: str, sync: ReleaseSync) -> bool:
        def waits() -> bool:
            return bool(name and sync.loaded.catalogue.launches["unencoded"].any())

        if not (waits() and self._store.catalogue.claim(name, self._holder, _LEASE_SECONDS)):
            return False
        sync.sync_catalogue()
        return waits()


def _open(loaded: LoadedRelease) -> "TextModel":
    from ..text_model import TextModel  # Most servers never need the tokenizer's library.

    graph, tokenizer = loaded.side.text_model, loaded.side.tokenizer
    assert graph is not None
    assert tokenizer is not None
    return TextModel(graph.tobytes(), tokenizer.tobytes(), Runtime("cpu", threads=1))
