"""Judges a new release and the live one on the same recent rows, which neither was trained on.

Both are asked what they would have answered just before those rows, with the histories and the
popularity that the store had by then. Each user then gives one pair of results.
This runs in `kni publish`, so it needs none of the libraries that only training has.
"""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from ...common.context import Context, time_fields
from ...common.errors import InputError
from ...common.event_types import model_type
from ...common.intervals import mean_interval
from ...common.iterables import paged
from ...service.requests import Recommend, Score
from ...store.bundle.folder import HELD_BACK, Bundle
from ...store.bundle.manifest import Manifest
from ...store.live.event import Event, LikeRule
from ...store.live.records import liked_from
from ...store.releases.head_to_head import HeadToHead
from ...store.releases.release import Release
from ...store.store import Store
from .metrics import group_aucs, ndcg
from .past import PastRelease

MIN_USERS = 30
MAX_USERS = 5000

_K = 10
_USERS_PER_BATCH = 128


class _Rows(NamedTuple):
    """What one user went on to do, in order of time."""

    events: list[Event]
    liked: list[bool]


def head_to_head(store: Store, bundle: Bundle, candidate: Release, live: Release) -> HeadToHead:
    """It uses the rows that the bundle held back, or else the store's latest events."""
    since = max(map(_trained_until, (bundle.manifest, live.manifest)))
    moment = datetime.fromtimestamp(int(since), UTC)
    events = _later(_held_back(bundle), since) or _stored(store, since)
    users = list(itertools.islice(_by_user(events, bundle.manifest), MAX_USERS))

    with_skips = [rows for rows in users if not all(rows.liked)]
    if bundle.manifest.main_metric == "auc" and len(with_skips) >= MIN_USERS:
        metric, measure, users = "user_auc", _aucs, with_skips
    else:
        metric, measure = f"ndcg@{_K}", _ndcgs
    if len(users) < MIN_USERS:
        goal = bundle.manifest.serving.goal
        raise InputError(
            f"one or both were trained on rows up to {moment:%Y-%m-%d %H:%M} UTC, and only "
            f"{len(users)} of the {MIN_USERS} users needed had a later {goal or 'like'}; "
            "`kni train --hold-back HOURS` keeps recent rows for this"
        )

    new, old = (_measured(store, release, since, measure, users) for release in (candidate, live))
    low, high = mean_interval(new - old)
    return HeadToHead(
        against=live.id,
        since=moment,
        users=len(users),
        metric=metric,
        candidate=float(new.mean()),
        live=float(old.mean()),
        difference_interval=(low, high),
        verdict="better" if low > 0 else "worse" if high < 0 else "no_clear_difference",
    )


def _trained_until(manifest: Manifest) -> float:
    """A log without times may have held anything that happened before training."""
    return manifest.cutoff or manifest.created.timestamp()


def _held_back(bundle: Bundle) -> list[Event]:
    path = bundle.path / HELD_BACK
    try:
        lines = path.read_bytes().splitlines() if path.exists() else []
        return [Event(**orjson.loads(line)) for line in lines]
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is damaged; copy or train the bundle again") from error


def _stored(store: Store, since: float) -> Iterator[Event]:
    """The later events of some users. Records come in the order of their hashes, so at random."""
    for page in store.events.record_pages():
        for records in paged((r for r in page if r.changed_at > since), _USERS_PER_BATCH):
            events = store.recent.since({record.user: since for record in records})
            yield from _later(events, since)


def _later(events: Iterable[Event], since: float) -> list[Event]:
    return sorted((e for e in events if e.timestamp > since), key=lambda e: (e.user, e.timestamp))


def _by_user(events: Iterable[Event], manifest: Manifest) -> Iterator[_Rows]:
    """The rows of those who liked something, from events that come one user at a time."""
    serving = manifest.serving
    rule = LikeRule(liked_from(serving.positive_rating), event_labels=serving.event_labels)
    goal = serving.goal and model_type(serving.goal)
    for _, own in itertools.groupby(events, lambda event: event.user):
        rows = _Rows([], [])
        for event in own:
            liked = rule.is_like(event)
            if liked and goal and event.event and model_type(event.event) != goal:
                continue
            if liked or event.rating is not None or rule.outcome(event) is False:
                rows.events.append(event)
                rows.liked.append(liked)
        if any(rows.liked):
            yield rows


def _measured(
    store: Store,
    release: Release,
    since: float,
    measure: Callable[[PastRelease, Sequence[_Rows]], NDArray[np.float64]],
    users: Sequence[_Rows],
) -> NDArray[np.float64]:
    """[users]. Only one release is in memory at a time."""
    with tempfile.TemporaryDirectory(prefix="kni-", ignore_cleanup_errors=True) as cache:
        past = PastRelease(store, release, since, Path(cache))
        return np.concatenate([measure(past, page) for page in paged(users, _USERS_PER_BATCH)])


def _ndcgs(past: PastRelease, users: Sequence[_Rows]) -> NDArray[np.float64]:
    firsts = (rows.events[0] for rows in users)
    replies = past.ask([Recommend(e.user, _K, context=_context(past, e)) for e in firsts])
    hits, wanted = np.zeros((len(users), _K), bool), np.zeros(len(users), int)
    for number, (rows, reply) in enumerate(zip(users, replies, strict=True)):
        liked = {event.item for event, liked in zip(*rows, strict=True) if liked}
        hits[number, : len(reply["items"])] = [entry["item"] in liked for entry in reply["items"]]
        wanted[number] = len(liked)
    return ndcg(hits, wanted, _K)


def _aucs(past: PastRelease, users: Sequence[_Rows]) -> NDArray[np.float64]:
    requests = [
        Score([events[0].user], [e.item for e in events], [_context(past, e) for e in events])
        for events, _ in users
    ]
    scores = np.concatenate([reply["scores"] for reply in past.ask(requests)])
    groups = np.arange(len(users)).repeat([len(rows.events) for rows in users])
    return group_aucs(groups, scores, np.concatenate([rows.liked for rows in users]))


def _context(past: PastRelease, event: Event) -> Context:
    fields = time_fields(event.timestamp) | (event.context or {})
    return {name: value for name, value in fields.items() if name in past.fields}
