"""Lets an items file override the older changes to whatever it says differently.

Only the store sees one items file follow another. So publishing compares a bundle's file with that
of the release before it, and sets the end of each change that lost in the catalogue log.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from ..common.errors import UnreadableError
from ..common.values import same_values
from .bundle.folder import ITEM_SIDE, Bundle
from .bundle.items_file import ItemsFile
from .live.catalogue_log import CatalogueLog
from .live.item_change import ItemChange
from .releases.release import Release


def override_changes(
    log: CatalogueLog,
    bundle: Bundle,
    releases: Iterable[Release],
    *,
    now: float,
    first_archived: float | None,
) -> None:
    """End the changes that the bundle's items file overrides. `releases` are those kept."""
    as_of = bundle.manifest.items_read
    if as_of is None or not log.version():
        return

    def may_hold_changes(created: float) -> bool:
        archived = first_archived is not None and first_archived < created
        return archived or any(change.received < created for change in log.stream(0)[0])

    older = [release for release in releases if release.manifest.items_as_of < as_of]
    if before := _latest_file(older, may_hold_changes):
        after = ItemsFile(lambda name: (bundle.path / ITEM_SIDE / name).open("rb"))
        log.revise(functools.partial(_revised, before=before, after=after, as_of=as_of, now=now))


def exported_changes(
    log: CatalogueLog, releases: Iterable[Release], since: float
) -> Iterator[dict[str, Any]]:
    """The changes for an export, each with what the latest items file says of its fields.

    From that, training can tell whether its own items file has changed them since.
    """
    file = _latest_file(releases, lambda _: True) if log.version() else None
    resets: dict[str, float] = {}
    for change in log.stream(0)[0]:
        if change.reset and change.received >= since:
            resets[change.item] = change.received
        # Training applies lines in order of time, so what follows a reset must not precede it.
        received = max(change.received, resets.get(change.item, 0.0))
        if change.until is not None or received < since:
            continue
        line = replace(change, received=received, since=None).stored()
        if file and not change.reset:
            line["in_file"] = file.lists(change.item)
            if change.title is not None:
                line["file_title"] = file.title(change.item)
            if change.description is not None:
                line["file_description"] = file.description(change.item)
            if change.attributes:
                said = {name: file.values(change.item, name) for name in change.attributes}
                # Values outside the file's columns come from a knowledge graph.
                in_file = {name: v for name, v in said.items() if name in file.columns or not v}
                line["file_attributes"] = in_file
        yield line


def _latest_file(
    releases: Iterable[Release], may_hold_changes: Callable[[float], bool]
) -> ItemsFile | None:
    """The latest items file that is known.

    Version 0.1.0 did not keep a file's values apart from the changes that it was trained with, so
    its releases count only if `may_hold_changes` is false for the time of their creation.
    """
    for release in sorted(releases, key=lambda kept: kept.manifest.items_as_of, reverse=True):
        with contextlib.suppress(UnreadableError):
            file, manifest = ItemsFile(release.open_item_file), release.manifest
            if manifest.items_read is not None:
                return file
            if not file.is_recorded:
                return None if may_hold_changes(manifest.items_as_of) else file
    return None


def _revised(
    changes: list[ItemChange], *, before: ItemsFile, after: ItemsFile, as_of: float, now: float
) -> list[ItemChange]:
    """One item's changes, stated anew with their ends. It is empty if the files agree on them."""
    item, columns = changes[0].item, before.columns | after.columns
    standing = [change for change in changes if change.stands_at(as_of) and not change.reset]
    was_listed, is_listed = before.lists(item), after.lists(item)
    differs = {
        "title": before.title(item) != after.title(item),
        "description": before.description(item) != after.description(item),
    }
    texts = {name for change in standing for name in change.given if differs.get(name)}
    names = {
        name
        for change in standing
        for name in change.attributes or ()
        if name in columns and not same_values(before.values(item, name), after.values(item, name))
    }
    # A newer change is stated anew too, so that the next export has it beside the new file.
    if not standing or not (texts or names or was_listed != is_listed):
        return []

    hidden = next((change.hidden for change in changes if change.hidden is not None), None)
    revised = [ItemChange(item, None, None, hidden, now, reset=True)]
    for change in (c.without(["hidden"]) for c in changes if not c.reset):
        rest = change.without(texts, names)
        if change.received >= as_of or not change.stands_at(as_of):
            revised.append(change)
        elif was_listed and not is_listed:
            revised.append(replace(change, until=as_of))
        else:
            lost = change.without(rest.given, rest.attributes or ())
            revised += [] if lost.is_empty else [replace(lost, until=as_of)]
            revised += [] if rest.is_empty and not lost.is_empty else [rest]
    return revised
