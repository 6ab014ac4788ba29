"""One store: its releases, and the live data that outlasts them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import orjson
from pydantic import BaseModel

from ..common.errors import InputError, UnavailableError
from ..common.ids import other_spelling, plain_id
from .backends.base import JOB_TIMEOUT, Capacity, Writes, update
from .backends.connect import connect
from .bundle.folder import Bundle
from .bundle.users import TrainedRecord
from .defaults import DEFAULT_NAMESPACE
from .formats import require_format, user_tag
from .items_files import override_changes
from .launches import mark_launches
from .live import old_formats
from .live.catalogue_log import CatalogueLog
from .live.counts import COUNT_ROW, IMPRESSION_ROW, Counts
from .live.events import Events
from .live.impressions import impressions_key, stored_impressions
from .live.item_change import ItemChange
from .live.recent import RecentEvents
from .live.records import LiveRecord, live_key, read_pages
from .live.removal import EventRemoval
from .live.spellings import respelled
from .releases.registry import Releases
from .releases.release import Release

UNUSED_WARNING = "the store has no release or event; check --store and --namespace"

_ERASING = "erasing"
# After this long, an erasure that is still listed may have lost its process.
_ERASURE_SECONDS = 10.0
_ARCHIVE_CURSOR = "archived"
_CURSOR_FORMAT = 1


class ArchiveCursor(BaseModel):
    """The unbroken run of archive files that holds this store's events, by their times."""

    format: int = _CURSOR_FORMAT
    first: int
    latest: int


@dataclass(slots=True)
class UserRecords:
    """Everything that a request may use of a user."""

    trained: TrainedRecord | None = None
    live: LiveRecord | None = None
    impressions: bytes = b""
    """Their latest live IMPRESSION values, if the release counts those."""

    @property
    def known(self) -> bool:
        has_events = self.live is not None and self.live.next_event > self.live.first_event
        return has_events or self.trained is not None

    @property
    def nbytes(self) -> int:
        trained, live = self.trained, self.live
        return (len(trained.entries) if trained else 0) + (len(live.entries) if live else 0)


class Positions(NamedTuple):
    """Where the logs that a request must not lag behind stood when it was read."""

    catalogue: int
    impressions: int


class Store:
    def __init__(
        self,
        url: str,
        namespace: str = DEFAULT_NAMESPACE,
        timeout: float = JOB_TIMEOUT,
        *,
        create: bool = True,
    ) -> None:
        """`timeout` is how many seconds to wait for Redis, unless the URL sets it."""
        self._backend = connect(url, namespace, timeout, create=create)
        self.location = self._backend.location
        self.namespace = namespace
        self.releases = Releases(self._backend, self._override_changes)
        self.events = Events(self._backend)
        self.recent = RecentEvents(self._backend, self.events)
        self.removal = EventRemoval(self._backend, self.events)
        self.catalogue = CatalogueLog(self._backend)
        cutoffs, trending = self.releases.cutoffs, partial(old_formats.trending, self._backend)
        self.counts = Counts(self._backend, "counts", COUNT_ROW, cutoffs, trending)
        self.impressions = Counts(self._backend, "impressions", IMPRESSION_ROW, cutoffs)
        self.now = self._backend.now

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._backend.close()

    def read(self, release: Release, users: Sequence[str]) -> tuple[Positions, list[UserRecords]]:
        """The logs' positions, and each user's records with their whole live history.

        It takes one round trip, and another if a user is unknown or has a long live history.
        """
        floats = {at: plain for at, user in enumerate(users) if (plain := plain_id(user)) != user}
        if not floats:
            return self._read(release, users)
        positions, found = self._read(release, [*users, *floats.values()])
        for at, plain in zip(floats, found[len(users) :], strict=True):
            found[at] = _of_both_spellings(found[at], plain)
        return positions, found[: len(users)]

    def _read(self, release: Release, users: Sequence[str]) -> tuple[Positions, list[UserRecords]]:
        tags = list(map(user_tag, users))
        keys = [release.present_key, self.catalogue.version_key]
        for tag in tags:
            keys += (release.user_key(tag), live_key(tag))
        end = len(keys) - 2
        if release.manifest.counts_impressions:
            keys += [self.impressions.position_key, *map(impressions_key, tags)]
        while True:
            present, version, *values = self._backend.get(keys)
            if not present:
                raise release.damaged()
            found = list(map(_user_records, values[:end:2], values[1:end:2]))
            position, *shown = values[end:] or [None]
            for records, value in zip(found, shown, strict=False):
                records.impressions = stored_impressions(value)
            long = [r.live for r in found if r.live and r.live.first_page < r.live.next_page]
            if not long or read_pages(self._backend, long):
                break
        missing = [
            tag
            for tag, records in zip(tags, found, strict=True)
            if not records.trained and not (records.live and records.live.erased_at)
        ]
        if missing:
            release.confirm_absent(missing)
        return Positions(int(version or 0), int(position or 0)), found

    def is_used(self) -> bool:
        used = self.releases.pointer().releases or self.catalogue.version()
        return bool(used) or any(self.events.record_pages())

    def require_used(self) -> None:
        """A mistyped store or namespace must not pass for one in which nothing happened."""
        if not self.is_used():
            raise InputError(UNUSED_WARNING)

    def archive_cursor(self) -> ArchiveCursor | None:
        return _parse_cursor(self._backend.get([_ARCHIVE_CURSOR])[0])

    def move_archive_cursor(self, former: ArchiveCursor | None, cursor: ArchiveCursor) -> None:
        def move(value: bytes | None) -> Writes:
            if _parse_cursor(value) != former:
                raise UnavailableError(
                    "the store was restored, emptied or archived meanwhile; archive it again"
                )
            return {_ARCHIVE_CURSOR: cursor.model_dump_json().encode()}

        update(self._backend, _ARCHIVE_CURSOR, move, even_if_full=True)

    def trained_users(self, release: Release, start: str = "") -> Iterator[list[str]]:
        """Pages of the release's users in order, from `start` on, without the erased."""
        for page in release.user_pages(start):
            _, found = self.read(release, page)
            yield [user for user, records in zip(page, found, strict=True) if records.trained]

    def users(self, release: Release) -> Iterator[list[str]]:
        """Pages of every user who is known to the release or has events, once each."""
        yield from self.trained_users(release)
        for page in self.events.record_pages():
            users = [record.user for record in page]
            _, found = self.read(release, users)
            pairs = zip(users, found, strict=True)
            yield [user for user, records in pairs if records.known and not records.trained]

    def trained_records(
        self, release: Release, live: Sequence[LiveRecord]
    ) -> list[TrainedRecord | None]:
        """What the release knows of these users, unless they have been erased since."""
        values = self._backend.get([release.user_key(user_tag(record.user)) for record in live])
        return list(map(_unless_erased, values, live))

    def erase(self, user: str, if_changed_at: float | None = None) -> bool:
        """As `EventRemoval.erase`, and delete the data. If interrupted, `maintain` finishes it."""
        name = respelled(self._backend, [user]).get(user, user)
        erased, other = self._erase(name, if_changed_at), other_spelling(name)
        if erased and other and (other == plain_id(name) or self._holds(other)):
            self._erase(other, None)
        return erased

    def _holds(self, user: str) -> bool:
        return any(self._backend.get([live_key(user_tag(user)), *self._trained_keys(user)]))

    def _trained_keys(self, user: str) -> list[str]:
        releases = self.releases.pointer().releases
        return [self.releases[name].user_key(user_tag(user)) for name in releases]

    def _erase(self, user: str, if_changed_at: float | None) -> bool:
        started = self.now()
        self._edit_erasures(lambda listed: listed | {user: started})
        erased = self.removal.erase(user, if_changed_at)
        self._delete_erased(user, started)
        return erased

    def maintain(self) -> None:
        """Finish interrupted erasures, and compact the logs that are due. Servers call it."""
        for user, started in orjson.loads(self._backend.get([_ERASING])[0] or b"{}").items():
            if self.now() - started > _ERASURE_SECONDS:
                self._delete_erased(user, started)
        self.catalogue.compact(only_if_due=True)
        self.counts.compact(only_if_due=True)
        self.impressions.compact(only_if_due=True)

    def _delete_erased(self, user: str, started: float) -> None:
        """The tombstone already hides the user's data. This removes the data itself."""
        keys = self._trained_keys(user)
        live, *trained = self._backend.get([live_key(user_tag(user)), *keys])
        voided = (not _user_records(value, live).trained for value in trained)
        self._backend.delete(list(itertools.compress(keys, voided)))
        self.removal.sweep(user)
        self._edit_erasures(lambda old: {k: v for k, v in old.items() if (k, v) != (user, started)})

    def _edit_erasures(self, edit: Callable[[dict[str, float]], dict[str, float]]) -> None:
        def rewrite(value: bytes | None) -> Writes:
            listed = edit(orjson.loads(value or b"{}"))
            return {_ERASING: orjson.dumps(listed) if listed else None}

        update(self._backend, _ERASING, rewrite, even_if_full=True)

    def capacity(self) -> Capacity:
        return self._backend.capacity()

    def change_items(self, changes: Sequence[ItemChange]) -> None:
        self.catalogue.append(changes)

    def _override_changes(self, bundle: Bundle) -> None:
        cursor, kept = self.archive_cursor(), self.releases.readable()
        first = cursor.first / 1000 if cursor else None
        override_changes(self.catalogue, bundle, kept, now=self.now(), first_archived=first)
        mark_launches(self.catalogue, bundle, self.releases.readable(), self.now())


def _parse_cursor(value: bytes | None) -> ArchiveCursor | None:
    if value is None:
        return None
    require_format(orjson.loads(value)["format"], _CURSOR_FORMAT, "an archive cursor")
    return ArchiveCursor.model_validate_json(value)


def _of_both_spellings(as_float: UserRecords, plain: UserRecords) -> UserRecords:
    """What is stored under 17850.0 comes first, and 17850 supplies the rest."""
    trained, recent = as_float.trained or plain.trained, as_float if as_float.live else plain
    if trained and recent.live and recent.live.erased_at > trained.erased_at:
        trained = None
    return UserRecords(trained, recent.live, recent.impressions)


def _user_records(trained: bytes | None, live: bytes | None) -> UserRecords:
    record = LiveRecord.unpack(live) if live else None
    return UserRecords(_unless_erased(trained, record), record)


def _unless_erased(value: bytes | None, live: LiveRecord | None) -> TrainedRecord | None:
    """A release that was trained without an erasure still holds the history that it erased."""
    trained = TrainedRecord.unpack(value) if value else None
    return None if trained and live and live.erased_at > trained.erased_at else trained
