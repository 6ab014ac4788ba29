"""Changes to the catalogue, as a log that compaction merges into one change for each item."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ...common.iterables import paged
from ..backends.base import Backend
from .log import Log, Tail

_CHANGES_PER_ENTRY = 500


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


class CatalogueLog:
    """The catalogue's version is the log's position."""

    def __init__(self, backend: Backend) -> None:
        self._log = Log(backend, "catalogue", _merged)
        self.version_key = self._log.position_key
        self.compact = self._log.compact

    def append(self, changes: Sequence[ItemChange]) -> None:
        hides = any(change.hidden for change in changes)
        self._log.append(*paged(changes, _CHANGES_PER_ENTRY), replicated=hides)

    def since(self, version: int) -> Tail[ItemChange]:
        """The changes that lead from a version to the latest. Raises as `Log.since` does."""
        tail = self._log.since(version)
        return Tail(list(_changes(tail.entries)), tail.position)


def _changes(entries: Iterable[Any]) -> Iterable[ItemChange]:
    return (ItemChange(**fields) for entry in entries for fields in entry)


def _merged(entries: Iterable[Any]) -> Iterable[list[ItemChange]]:
    latest: dict[str, ItemChange] = {}
    for change in _changes(entries):
        earlier = latest.get(change.item)
        latest[change.item] = earlier.then(change) if earlier else change
    return paged(latest.values(), _CHANGES_PER_ENTRY)
