"""A change to one item, and how it merges with the item's earlier changes."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self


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

    @classmethod
    def undo(cls, item: str, received: float) -> Self:
        """The change that returns an item to what the training files say."""
        return cls(item, None, None, False, received, reset=True)

    def stands_at(self, as_of: float) -> bool:
        """Whether it applies to a release whose items file was read at this time."""
        return self.until is None or as_of < self.until

    @property
    def is_empty(self) -> bool:
        return self.title is None and not self.attributes and self.hidden is None and not self.reset

    def without(self, *, title: bool, names: Collection[str], hidden: bool) -> "ItemChange":
        """A copy that leaves these fields alone."""
        attributes = {k: v for k, v in (self.attributes or {}).items() if k not in names}
        return ItemChange(
            self.item,
            None if title else self.title,
            attributes or None,
            None if hidden else self.hidden,
            self.received,
            self.reset,
            self.until,
        )

    def stored(self) -> dict[str, Any]:
        """Its fields. Those with their usual values are left out, to keep the log small."""
        fields = {
            "item": self.item,
            "title": self.title,
            "attributes": self.attributes,
            "hidden": self.hidden,
            "received": self.received,
        }
        if self.reset:
            fields["reset"] = True
        if self.until is not None:
            fields["until"] = self.until
        return fields


def followed_by(changes: list[ItemChange], later: ItemChange) -> list[ItemChange]:
    """An item's changes and a later one, without what that overwrites. Each keeps its own time."""
    if later.reset or not changes:
        return [later]
    title, names, hidden = later.title is not None, later.attributes or (), later.hidden is not None
    rest = (change.without(title=title, names=names, hidden=hidden) for change in changes)
    # An empty change still makes its item exist, which matters if the later one expires.
    return [*(change for change in rest if not change.is_empty or later.until is not None), later]
