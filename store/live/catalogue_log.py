"""Changes to the catalogue: a snapshot with one change for each item, and a log of the rest."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import orjson
from pydantic import BaseModel

from ...common.errors import UnavailableError
from ...common.iterables import paged
from ..backends.base import Backend, Writes, get_in_pages, update
from ..formats import require_format
from .log import Log, Tail, length_at

_FORMAT = 1
_CHANGES_PER_VALUE = 500
_VALUES_PER_READ = 20


@dataclass(frozen=True)
class ItemChange:
    """What to change about an item. None leaves a field as it is."""

    item: str
    title: str | None
    attributes: dict[str, list[str]] | None
    hidden: bool | None
    received: float

    def then(self, later: "ItemChange") -> "ItemChange":
        """The one change that does what this and a later one do."""
        return ItemChange(
            self.item,
            self.title if later.title is None else later.title,
            (self.attributes or {}) | (later.attributes or {}) or None,
            self.hidden if later.hidden is None else later.hidden,
            max(self.received, later.received),
        )


class _Snapshot(BaseModel):
    format: int = _FORMAT
    position: int = 0
    """Where the log goes on from."""
    pages: int = 0


class CatalogueLog:
    """The catalogue's version is the log's position."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._log = Log(backend, "catalogue")
        self.version_key = self._log.position_key
        self._snapshot_key = f"{self.version_key}:snapshot"
        self._page_prefix = f"{self.version_key}:page:"

    def append(self, changes: Sequence[ItemChange]) -> None:
        self._log.append(*paged(changes, _CHANGES_PER_VALUE))

    def since(self, version: int) -> Tail[ItemChange]:
        """The changes that lead from a version to the latest. Raises as `Log.since` does."""
        start = _Snapshot(position=version) if version else self._snapshot()
        pages = list(get_in_pages(self._backend, self._page_keys(start), _VALUES_PER_READ))
        if None in pages:
            raise UnavailableError("the store lost part of the catalogue; restore a backup")
        tail = self._log.since(start.position)
        entries = [orjson.loads(page) for page in pages if page] + tail.entries
        return Tail([ItemChange(**fields) for entry in entries for fields in entry], tail.position)

    def compact(self) -> None:
        """Take a new snapshot. What it replaces goes the next time, so no reader is cut off."""
        former = self._snapshot()
        self._delete_before(former)
        if self._log.position() == former.position:
            return
        tail = self.since(0)
        pages = list(paged(_merged(tail.entries), _CHANGES_PER_VALUE))
        snapshot = _Snapshot(position=tail.position, pages=len(pages))
        self._backend.put(zip(self._page_keys(snapshot), map(orjson.dumps, pages), strict=True))

        def advance(value: bytes | None) -> Writes:
            if _parse(value).position >= snapshot.position:
                return {}  # Another process was quicker.
            return {self._snapshot_key: snapshot.model_dump_json().encode()}

        update(self._backend, self._snapshot_key, advance)

    def _snapshot(self) -> _Snapshot:
        return _parse(self._backend.get([self._snapshot_key])[0])

    def _page_keys(self, snapshot: _Snapshot) -> list[str]:
        length = length_at(snapshot.position)
        return [f"{self._page_prefix}{number}:{length}" for number in range(snapshot.pages)]

    def _delete_before(self, snapshot: _Snapshot) -> None:
        """The keys of entries and of pages both end in their place in the log."""
        if length := length_at(snapshot.position):
            for keys in self._backend.keys(f"{self.version_key}:"):
                places = {key: key.rpartition(":")[2] for key in keys if key != self._snapshot_key}
                self._backend.delete([key for key, at in places.items() if int(at) < length])


def _merged(changes: Iterable[ItemChange]) -> Iterable[ItemChange]:
    latest: dict[str, ItemChange] = {}
    for change in changes:
        earlier = latest.get(change.item)
        latest[change.item] = earlier.then(change) if earlier else change
    return latest.values()


def _parse(value: bytes | None) -> _Snapshot:
    if value is None:
        return _Snapshot()
    require_format(orjson.loads(value)["format"], _FORMAT, "a catalogue")
    return _Snapshot.model_validate_json(value)
