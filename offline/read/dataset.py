"""Reads all the files of one run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...common.errors import InputError
from ...common.ids import plain_id
from . import summary
from .loaders.graph import load_graph
from .loaders.interactions import load_interactions
from .loaders.items import load_items
from .loaders.social import load_friendships
from .loaders.users import load_users
from .options import ReadOptions
from .parsed import Friendships, Interactions, ItemTable, Triples, UserTable
from .workspace import open_workspace

_DEFAULTS = ReadOptions()


@dataclass(frozen=True)
class Dataset:
    interactions: Interactions
    triples: Triples | None = None
    catalogue: ItemTable | None = None
    social: Friendships | None = None
    notes: Sequence[str] = ()
    """How each file was understood."""
    warnings: Sequence[str] = ()
    """What may have been misread."""
    users: UserTable | None = None

    def describe(self) -> list[str]:
        """The lines that `kni inspect` prints."""
        users, items = self.interactions.named_users, self.interactions.item.values
        lines = [*self.notes, *summary.describe_interactions(self.interactions)]
        if self.triples:
            lines.append(summary.describe_graph(self.triples, items))
        if self.catalogue:
            lines.append(summary.describe_catalogue(self.catalogue, items))
        if self.social:
            lines.append(summary.describe_friendships(self.social, users))
        if self.users:
            lines += summary.describe_users(self.users, users)
        warnings = [*self.warnings, *summary.item_warnings(items)]
        return [*lines, *(f"Warning: {warning}" for warning in warnings)]


def read_dataset(
    files: Sequence[str],
    *,
    kg: str | None = None,
    items: str | None = None,
    social: str | None = None,
    users: str | None = None,
    options: ReadOptions = _DEFAULTS,
) -> Dataset:
    """Reads the interactions in `files` and any side files, each a path, folder, glob or URL."""
    if options.links and kg is None:
        raise InputError("--links maps items to a graph's entities; name the graph with --kg")
    with open_workspace(options) as space:
        interactions = load_interactions(space, files, {})
        catalogue = load_items(space, items, interactions)
        if space.float_items:
            plain = interactions.item.renamed(plain_id)
            interactions = replace(interactions, item=plain, float_items=True)
        triples = None if kg is None else load_graph(space, kg, interactions.item.values)
        # The users come first, because reading friendships replaces the table `user_codes`.
        user_table = None if users is None else load_users(space, users)
        friendships = None if social is None else load_friendships(space, social)
        notes, warnings = space.notes.lines(), space.warnings.lines()
        return Dataset(interactions, triples, catalogue, friendships, notes, warnings, user_table)


def read_interactions(
    files: Sequence[str],
    options: ReadOptions = _DEFAULTS,
    erased_at: Mapping[str, float] | None = None,
) -> Interactions:
    """Reads rows to measure on, and so leaves out guests. Items keep the files' spelling.

    `erased_at` adds erasures to those that the files carry.
    """
    with open_workspace(options) as space:
        return load_interactions(space, files, erased_at or {}).without_guests()
