"""Exports of the live data, as the JSON Lines that `kni train` reads."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from ..common.errors import InputError
from ..common.files import drafted
from .items_files import exported_changes
from .releases.release import Release
from .store import ArchiveCursor, Store

EXPORT_FORMAT = 2

# An event gets its time of arrival a moment before it is stored, so each export overlaps the one
# before. Training counts an event once however often it is exported.
_OVERLAP_SECONDS = 60
# A line has these only if they are set. It always has the other fields, as in version 1.
_OPTIONAL_FIELDS = frozenset({"event", "quantity", "basket", "context"})
_FILE = re.compile(r"events-(?P<namespace>.+)-(?P<milliseconds>\d{13})\.jsonl")


@dataclass(frozen=True)
class Archived:
    file: Path | None = None
    """None if the store had nothing in it."""
    lines: int = 0
    trimmed: int = 0
    held_back: bool = False
    """Whether events past retention stayed, because a release that is kept may lack them."""


def export(store: Store, out: BinaryIO, since: float = 0.0) -> int:
    """Write what arrived from `since` on, and count the lines after the header."""
    out.write(orjson.dumps({"type": "kni-export", "version": EXPORT_FORMAT}) + b"\n")
    count = 0
    for line in _lines(store, since):
        if line["received"] >= since:
            out.write(orjson.dumps(line) + b"\n")
            count += 1
    return count


def export_to_file(store: Store, path: Path, since: float = 0.0) -> int:
    """As `export`, to a file that appears only once it is whole and on the disk."""
    with drafted(path) as draft, draft.open("wb") as out:
        return export(store, out, since)


def archive(store: Store, folder: Path, retention_days: float | None = None) -> Archived:
    """Add what is new to a folder of exports; then trim what is archived, learned and old."""
    runs = _runs(folder, store.namespace)
    used = store.is_used()
    folder.mkdir(parents=True, exist_ok=True)
    if not used:
        if not runs:
            # `kni train` refuses a folder with no file, and a first training finds such a store.
            export_to_file(store, folder / "empty.jsonl")
        return Archived()

    now = int(store.now() * 1000)
    former = store.archive_cursor()
    # The folder alone proves nothing: the store may have been restored, or may be another.
    if former and runs and former.latest == runs[-1] <= now:
        first, since = former.first, former.latest / 1000 - _OVERLAP_SECONDS
    else:
        first, since = now, 0.0
    file = folder / f"events-{store.namespace}-{now}.jsonl"
    lines = export_to_file(store, file, since)
    store.move_archive_cursor(former, ArchiveCursor(first=first, latest=now))

    trimmed, held_back = 0, False
    if retention_days is not None:
        expired = now / 1000 - max(retention_days * 86_400, _OVERLAP_SECONDS)
        learned = _learned_until(store, [run / 1000 for run in runs if run >= first])
        trimmed = store.removal.trim(min(expired, learned))
        held_back = learned < expired and store.removal.any_before(expired)
    store.catalogue.compact()
    return Archived(file, lines, trimmed, held_back)


def _runs(folder: Path, namespace: str) -> list[int]:
    """When each of the folder's exports began, in milliseconds, oldest first."""
    names = [name for file in folder.glob("*") if (name := _FILE.fullmatch(file.name))]
    if others := {name["namespace"] for name in names} - {namespace}:
        raise InputError(
            f"{folder} is the archive of the namespace {min(others)!r}, not of {namespace!r}; "
            "check --namespace, or give each its own folder"
        )
    return sorted(int(name["milliseconds"]) for name in names)


def _learned_until(store: Store, exports: list[float]) -> float:
    """Every release that may serve again was trained on the events that arrived before this."""

    def by(release: Release) -> float:
        manifest = release.manifest
        # Training can only have read the exports that were there by then.
        read = max((at for at in exports if at <= manifest.created.timestamp()), default=0.0)
        return min(read - _OVERLAP_SECONDS, manifest.cutoff)

    # A damaged release can never serve again. The one that replaces it has yet to be published.
    live, kept = store.releases.pointer().live, store.releases.readable()
    return min(map(by, kept)) if any(release.id == live for release in kept) else 0.0


def _lines(store: Store, since: float) -> Iterator[dict[str, Any]]:
    for change in exported_changes(store.catalogue, store.releases.readable(), since):
        yield {"type": "item", **change}
    for page in store.events.record_pages():
        changed = [record for record in page if record.changed_at >= since]
        for record in changed:
            if record.erased_at:
                yield {"type": "erasure", "user": record.user, "received": record.erased_at}
        for number, event in store.events.of(changed):
            # An id of our own lets training recognise an event in overlapping exports.
            own_id = f"{event.received!r}/{number}" if event.id is None else event.id
            fields = {
                name: value
                for name, value in vars(event).items()
                if value is not None or name not in _OPTIONAL_FIELDS
            }
            yield {"type": "event", **fields, "id": own_id}
