"""A change to one item, and how it merges with the item's earlier changes."""

from collections.abc import Collection
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

PLAIN_FIELDS = "title", "description", "vector", "hidden", "launched"
"""The fields that a later change replaces whole."""
_OPTIONAL = {"until", "description", "vector", "encodings", "since", "launched"}


@dataclass(slots=True)
class ItemChange:
    """What to change about an item. None leaves a field as it is."""

    item: str
    title: str | None
    attributes: dict[str, list[str]] | None
    hidden: bool | None
    received: float
    reset: bool = False
    """It takes the place of all the item's earlier changes, and sets nothing but `hidden`."""
    until: float | None = None
    """An items file that was read at this time overrides it, as does every later one."""
    description: str | None = None
    """Plain text."""
    vector: list[float] | None = None
    encodings: dict[str, list[str]] | None = None
    """By text model: a digest of the item's text, and its embedding in base64."""
    since: float | None = None
    """When the first change that it has replaced was received."""
    launched: float | None = None
    """When the item first appeared, for the releases that are trained with it. It never stands."""

    @classmethod
    def undo(cls, item: str, received: float) -> Self:
        """The change that returns an item to what the training files say."""
        return cls(item, None, None, False, received, reset=True)

    @classmethod
    def encoded(cls, item: str, model: str, encoding: list[str], received: float) -> Self:
        """It never stands, so it makes no item exist and is in no export."""
        return cls(item, None, None, None, received, until=0, encodings={model: encoding})

    def stands_at(self, as_of: float) -> bool:
        """Whether it applies to a release whose items file was read at this time."""
        return self.until is None or as_of < self.until

    @property
    def first_time(self) -> float:
        return self.received if self.since is None else self.since

    @property
    def given(self) -> list[str]:
        """The plain fields that it sets."""
        return [name for name in PLAIN_FIELDS if getattr(self, name) is not None]

    @property
    def is_empty(self) -> bool:
        return not (self.given or self.attributes or self.encodings or self.reset)

    def without(
        self, fields: Collection[str], names: Collection[str] = (), models: Collection[str] = ()
    ) -> "ItemChange":
        """A copy that leaves alone these plain fields, attributes and encodings."""
        copy = ItemChange(*_VALUES(self))
        for name in fields:
            setattr(copy, name, None)
        copy.attributes = {
            k: v for k, v in (self.attributes or {}).items() if k not in names
        } or None
        copy.encodings = {
            k: v for k, v in (self.encodings or {}).items() if k not in models
        } or None
        return copy

    def stored(self) -> dict[str, Any]:
        """Its fields. Those with their usual values are left out, to keep the log small."""
        pairs = zip(self.__slots__, _VALUES(self), strict=True)
        fields = {name: v for name, v in pairs if v is not None or name not in _OPTIONAL}
        if not self.reset:
            del fields["reset"]
        return fields


# This copies a change several times faster than `dataclasses.replace`, which compaction needs.
_VALUES = attrgetter(*ItemChange.__slots__)


def followed_by(changes: list[ItemChange], later: ItemChange) -> list[ItemChange]:
    """An item's changes and a later one, without what that overwrites. Each keeps its own time."""
    if later.reset:
        return [later]
    fields = later.given, later.attributes or (), later.encodings or ()
    kept = [later]
    for change in reversed(changes):
        rest = change.without(*fields)
        heir = next((n for n, other in enumerate(kept) if other.until == rest.until), None)
        # An empty change still makes its item exist, which matters if the later ones expire.
        if heir is None or not rest.is_empty:
            kept.insert(0, rest)
        else:
            kept[heir] = other = kept[heir].without(())
            other.since = min(rest.first_time, other.first_time)
    return kept
