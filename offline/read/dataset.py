"""Reads all the files of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ...common.errors import InputError
from . import summary
from .catalogue import gather_catalogue
from .graph import gather_triples
from .interactions import gather_interactions
from .options import ReadOptions
from .parsed import Interactions, ItemTable, Triples
from .social import Friendships, gather_friendships
from .workspace import open_workspace

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Dataset:
    interactions: Interactions
    triples: Triples | None = None
    catalogue: ItemTable | None = None
    social: Friendships | None = None
    notes: Sequence[str] = ()
    """What was made of each file."""
    warnings: Sequence[str] = ()
    """What may have been misread."""

    def describe(self) -> list[str]:
        """Plain lines that say what was understood."""
        users, items = self.interactions.user.values, self.interactions.item.values
        lines = [*self.notes, *summary.describe_interactions(self.interactions)]
        if self.triples:
            lines.append(summary.describe_graph(self.triples, items))
        if self.catalogue:
            lines.append(summary.describe_catalogue(self.catalogue, items))
        if self.social:
            lines.append(summary.describe_friendships(self.social, users))
        doubts = [
            *self.warnings,
            *summary.doubt_ids(self.interactions.user, "user"),
            *summary.doubt_ids(self.interactions.item, "item"),
        ]
        return [*lines, *(f"Warning: {doubt}" for doubt in doubts)]


def read_dataset(
    files: Sequence[str],
    *,
    kg: str | None = None,
    items: str | None = None,
    social: str | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Dataset:
    """Each source is a path, a folder, a glob or a URL."""
    if options.links and kg is None:
        raise InputError("--links maps items to a graph's entities; name the graph with --kg")
    with open_workspace(options) as space:
        interactions = gather_interactions(space, files, {})
        catalogue = gather_catalogue(space, items)
        triples = None if kg is None else gather_triples(space, kg)
        users = interactions.user.values
        friendships = None if social is None else gather_friendships(space, social, users)
        return Dataset(interactions, triples, catalogue, friendships, space.notes, space.warnings)


def read_interactions(
    files: Sequence[str],
    options: ReadOptions = _DEFAULTS,
    erased_at: Mapping[str, float] | None = None,
) -> Interactions:
    """Reads interactions alone. `erased_at` adds erasures to those that the files carry."""
    with open_workspace(options) as space:
        return gather_interactions(space, files, erased_at or {})
