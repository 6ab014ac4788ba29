"""Writes new events.

A user's events are written in one commit with their live record, which guards the commit, so that
concurrent writers lose nothing.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson

from ..backends.base import Backend, Change, Writes
from ..formats import id_hashes, user_tag
from . import old_formats
from .event import Event, LikeRule
from .event_keys import TICK_SECONDS, event_key, id_key, record_or_new
from .impressions import impressions_key, with_impressions
from .pairs import CountChange, PairState, pair_key
from .records import Feedback, LiveRecord, live_key
from .spellings import respelled

ImpressionChange = tuple[int, float, float, float, int, int, float, int]
"""The fields of an IMPRESSION_ROW."""


class Added(NamedTuple):
    stored: list[Event]
    """The events that were not repeats of an id."""
    likes: list[Event]
    """Those of them that are clicks or high ratings."""
    count_changes: list[CountChange]
    impressions: list[ImpressionChange]


def append_events(backend: Backend, events: Sequence[Event], rule: LikeRule) -> Added:
    pending: dict[str, list[Event]] = defaultdict(list)
    plain = respelled(backend, (event.user for event in events))
    for given in events:
        event = replace(given, user=plain[given.user]) if given.user in plain else given
        pending[user_tag(event.user)].append(event)
    added = Added([], [], [], [])
    while pending:
        drafts = _drafts(backend, pending, rule)
        applied = backend.commit([change for change, _ in drafts.values()])
        retried: dict[str, list[Event]] = {}
        for (tag, (_, outcome)), done in zip(drafts.items(), applied, strict=True):
            if done and outcome:
                added.stored.extend(outcome.stored)
                added.likes.extend(outcome.likes)
                added.count_changes.extend(outcome.count_changes)
                added.impressions.extend(outcome.impressions)
            else:
                retried[tag] = pending[tag]
        pending = retried
    return added


def _drafts(
    backend: Backend, pending: Mapping[str, list[Event]], rule: LikeRule
) -> dict[str, tuple[Change, Added | None]]:
    """The change that stores each user's events, or one that must come before it."""
    hashes = {tag: id_hashes(e.item for e in batch).tolist() for tag, batch in pending.items()}
    # The records are read first, so a write that lands after them fails the commit.
    keys = list(map(live_key, pending))
    keys += (id_key(t, e.id) for t, batch in pending.items() for e in batch if e.id is not None)
    keys += {pair_key(tag, item) for tag, batch in hashes.items() for item in batch}
    keys += map(impressions_key, pending if rule.exposure else ())
    found = dict(zip(keys, backend.get(keys), strict=True))

    records = {
        t: record_or_new(backend, batch[0].user, found[live_key(t)]) for t, batch in pending.items()
    }
    pairs: dict[str, PairState] = {}
    unknown: dict[str, tuple[LiveRecord, set[int]]] = {}
    for tag, record in records.items():
        for item in hashes[tag]:
            value = found[key := pair_key(tag, item)]
            if value and (pair := PairState.unpack(value)).event >= record.first_event:
                pairs[key] = pair
            else:
                unknown.setdefault(tag, (record, set()))[1].add(item)
    pairs |= rule.trained_pairs(unknown) if unknown else {}

    drafts: dict[str, tuple[Change, Added | None]] = {}
    for tag, record in records.items():
        value, outcome = found[live_key(tag)], None
        if value and old_formats.predates_pairs(value):
            writes = old_formats.pairs_of_history(tag, value, rule.min_rating)
        else:
            fresh = _unrepeated(tag, zip(pending[tag], hashes[tag], strict=True), found)
            writes, outcome = _append(tag, record, fresh, pairs, rule)
            if shown := [(row[0], row[1], bool(row[4])) for row in outcome.impressions]:
                key = impressions_key(tag)
                writes[key] = with_impressions(found[key], shown)
        if writes or not outcome:
            writes |= record.seal() | {live_key(tag): record.pack()}
            drafts[tag] = Change(live_key(tag), value, writes), outcome
    return drafts


def _unrepeated(
    tag: str, events: Iterable[tuple[Event, int]], found: dict[str, bytes | None]
) -> Iterator[tuple[Event, int]]:
    for event, item in events:
        if event.id is not None:
            if found[key := id_key(tag, event.id)] is not None:
                continue
            found[key] = b""
        yield event, item


def _append(
    tag: str,
    record: LiveRecord,
    events: Iterable[tuple[Event, int]],
    pairs: dict[str, PairState],
    rule: LikeRule,
) -> tuple[Writes, Added]:
    """Add events, each with its item's hash, to a record. Return the writes that go with it."""
    writes: Writes = {}
    added, feedback = Added([], [], [], []), list[Feedback]()
    for event, item in events:
        event = _arriving_after(event, record.changed_at)
        number, record.changed_at = record.next_event, event.received
        record.next_event += 1
        added.stored.append(event)
        writes[event_key(tag, number)] = event.pack()
        if event.id is not None:
            writes[id_key(tag, event.id)] = orjson.dumps(event.received)
        if rule.exposure and (clicked := rule.outcome(event)) is not None:
            counts = (
                rule.exposure(event.context or {}, event.timestamp),
                int(clicked),
                int(not clicked),
            )
            added.impressions.append((item, event.timestamp, event.timestamp, *counts, 0, 0))
        if entry := rule.feedback(event, number):
            feedback.append(entry)
            if liked := entry.is_like(rule.min_rating):
                added.likes.append(event)
            before = pairs.get(key := pair_key(tag, item), PairState())
            pairs[key] = before.after(number, event.timestamp, liked)
            writes[key] = pairs[key].pack()
            added.count_changes.extend(before.count_changes(item, pairs[key]))
    record.prepend(feedback)
    return writes, added


def _arriving_after(event: Event, earlier: float) -> Event:
    """Keep a user's events and erasures in their order of arrival, whatever the clocks said."""
    if event.received > earlier:
        return event
    received = earlier + TICK_SECONDS
    timestamp = received if event.timestamp == event.received else event.timestamp
    return replace(event, timestamp=timestamp, received=received)
