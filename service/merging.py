"""Moves a visitor's history to the user whom they turn out to be.

The history is stored again as the user's events, and then the visitor is erased. So requests,
exports and training need to know nothing of merges, and erasing the user erases all of it.

Each copy's id follows from its original, so a retry stores only what is missing. The visitor is
erased only if nothing has arrived since their history was read.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..common.errors import InputError, UnavailableError
from ..common.ids import plain_id
from ..common.iterables import paged
from ..store.formats import digest
from ..store.live.event import Event, LikeRule
from ..store.live.records import liked_from
from ..store.store import Store, UserRecords
from .release.loaded import LoadedRelease
from .release.sync import ReleaseSync
from .scoring.full_history import FullHistory

_MAX_ATTEMPTS = 5
_EVENTS_PER_WRITE = 1000
# Copies within a minute of each other would be taken for one event.
_SECONDS_BETWEEN_UNDATED = 60


def merge(
    store: Store, syncs: Sequence[ReleaseSync], rule: LikeRule, visitor: str, *, into: str
) -> int:
    """Returns how many events the user gained. `syncs` are the releases that serve."""
    if plain_id(visitor) == plain_id(into):
        raise InputError(
            "is the user themselves; give the id that they had as a visitor", field="from"
        )
    moved = 0
    for _ in range(_MAX_ATTEMPTS):
        found = [(sync.loaded, store.read(sync.release, [visitor])[1][0]) for sync in syncs]
        if not any(records.known for _, records in found):
            return moved
        record = found[0][1].live
        originals = itertools.chain(
            *itertools.starmap(_trained_events, found),
            (
                replace(e, id=str(number))
                for number, e in store.events.of([record] if record else [])
            ),
        )
        # An id that the visitor reuses after a merge has a new history, which needs new ids.
        source = f"{visitor}/{record.erased_at if record else 0.0!r}"
        for page in paged(originals, _EVENTS_PER_WRITE):
            now = store.now()
            copies = [
                replace(e, user=into, id=f"merged-{digest(f'{source}/{e.id}')}", received=now)
                for e in page
            ]
            # The originals have been counted in popularity and click rates, so the copies are not.
            moved += len(store.events.add(copies, rule).stored)
        if store.erase(visitor, if_changed_at=record.changed_at if record else 0.0):
            return moved
    raise UnavailableError(
        f"events for {visitor!r} keep arriving; stop sending them, and try again"
    )


def _trained_events(loaded: LoadedRelease, records: UserRecords) -> Iterator[Event]:
    """What only the release knows of a user, oldest first. Its ids are the same in any release."""
    manifest, trained = loaded.manifest, FullHistory.of(records, loaded).trained
    # A release keeps only that a rating was low.
    low_rating = min(1.0, liked_from(manifest.serving.positive_rating) - 1)
    rows, copies = zip(*(column.tolist() for column in trained), strict=True), Counter[str]()
    for age, (position, time, liked, kind, quantity, basket) in reversed(list(enumerate(rows, 1))):
        item, whole_return = loaded.side.ids[position], quantity == -math.inf
        copies[key := f"{item}/{time}"] += 1
        is_low = not liked and quantity >= 0
        yield Event(
            user="",
            item=item,
            label=None if is_low else 1,
            rating=low_rating if is_low else None,
            timestamp=time or manifest.created.timestamp() - age * _SECONDS_BETWEEN_UNDATED,
            id=f"{key}/{copies[key]}",
            request_id=None,
            received=0.0,
            event="return" if whole_return else manifest.serving.event_types[kind] or None,
            quantity=None if whole_return or quantity == 1 else quantity,
            basket=str(basket) if basket else None,
        )
