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
from ..catalogue.items import Catalogue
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
                model = model or _open(sync.loaded)
                self._encode_some(name, model, sync.loaded.catalogue)

    def _encode_some(self, name: str, model: "TextModel", catalogue: Catalogue) -> None:
        # The newest go first, so that a bulk load does not hold up a later launch.
        waiting = np.flatnonzero(catalogue.launches["unencoded"])[-_ITEMS_PER_STEP:]
        positions = (waiting + catalogue.trained_size).tolist()
        texts, now = [catalogue.new_item(at).text for at in positions], self._store.now()
        pairs = zip(positions, map(packed, texts, model.encode(texts)), strict=True)
        self._store.change_items(
            [ItemChange.encoded(catalogue.ids[at], name, e, now) for at, e in pairs]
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
