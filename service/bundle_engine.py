"""An engine on a bundle, for jobs that have no store and therefore no live data."""

import bisect
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common.errors import KniError
from ..common.ids import plain_id
from ..common.iterables import paged
from ..store.bundle.folder import ITEM_SIDE, Bundle
from ..store.bundle.items import ItemSide
from ..store.store import UserRecords
from .engine import USERS_PER_PAGE, Engine, Reply, RequestBatch
from .release.loaded import LoadedRelease
from .requests import Request
from .runtime import Device, Runtime


class BundleEngine(Engine):
    def __init__(
        self, bundle: Bundle, device: Device = "auto", seen_days: float | None = None
    ) -> None:
        self._seen_days, runtime = seen_days, Runtime(device)
        # Overwriting a memory-mapped file would crash us, so we map a private copy. The maps stay
        # valid after the copy is deleted.
        with tempfile.TemporaryDirectory(prefix="kni-", ignore_cleanup_errors=True) as scratch:
            copy = Bundle(shutil.copytree(bundle.path, Path(scratch, "copy")), bundle.manifest)
            self._users, side = copy.users(), ItemSide.load(copy.path / ITEM_SIDE)
            self._loaded = LoadedRelease(_Unpublished(copy), side, runtime)

    @property
    def loaded(self) -> LoadedRelease:
        return self._loaded

    def answer(self, requests: Sequence[Request]) -> list[Reply | KniError]:
        batch = RequestBatch(requests)
        found, fields = list(map(self._records, batch.users)), self._loaded.manifest.context_fields
        return batch.answer(self._loaded, found, self._seen_days, fields)

    def user_pages(self, users: Iterable[str] | None = None) -> Iterator[list[str]]:
        return paged(self._users.ids if users is None else users, USERS_PER_PAGE)

    def _records(self, user: str) -> UserRecords:
        for name in (user, plain_id(user)):
            row = bisect.bisect_left(self._users.ids, name)
            if self._users.ids[row : row + 1] == [name]:
                return UserRecords(self._users.record(row))
        return UserRecords()


class _Unpublished:
    id = "unpublished"

    def __init__(self, bundle: Bundle) -> None:
        self.manifest = bundle.manifest
        self._nodes = bundle.nodes()

    def nodes(self, nodes: Sequence[int]) -> NDArray[np.float32]:
        return self._nodes.take(nodes, axis=0)
