"""Measures a bundle on labelled rows, by asking the engine that serves it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.event_types import type_key
from ...model.data.ragged import pair_keys
from ...service.engine import Engine
from ...service.requests import History, Recommend, Score
from ..progress import Progress
from ..read.parsed import Interactions
from .baselines import MOST_BOUGHT
from .metrics import click_metrics, ranking_metrics

_ROWS_PER_REQUEST = 10_000
_USERS_PER_BATCH = 256
_SAMPLE = 200
_NO_LIMIT = 1 << 30


Metrics = dict[str, float]
_Lists = Callable[[Sequence[str], int], list[list[str] | None]]
"""Gives some users' lists up to a length, with None for a user who has no likes."""


def evaluate(engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress) -> Metrics:
    """Click metrics over all rows, if some are not clicks, and top-N metrics.

    Top-N takes the lists that are served by default, and is averaged over the users who have a
    like in the bundle and a like among the rows. With a goal, only likes of its type count.
    """
    rows = _without_returns(rows)
    _check_overlap(engine, rows, progress)
    metrics: Metrics = {}
    if not rows.positive.all():
        metrics |= click_metrics(_probabilities(engine, rows, progress), rows.positive)
    metrics |= _top_n(engine, partial(_served, engine), rows, ks, progress)
    if not metrics:
        raise InputError(
            "there is nothing to measure: give rows with likes by users whom the bundle knows, "
            "or rows of both labels"
        )
    return metrics


def evaluate_baselines(
    engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress
) -> dict[str, Metrics]:
    """Where lists rank a user's own items, simply counting those is the baseline to beat."""
    if not engine.loaded.manifest.serving.returning:
        return {}
    lists = partial(_most_bought, engine)
    return {MOST_BOUGHT: _top_n(engine, lists, _without_returns(rows), ks, progress)}


def _without_returns(rows: Interactions) -> Interactions:
    """Leave out all that a user did with an item that they returned."""
    pairs = pair_keys(rows.user.codes, rows.item.codes)
    rows = rows.where(~np.isin(pairs, pairs[rows.quantity < 0]))
    if not len(rows.positive):
        raise InputError("there is nothing to measure, because every item was returned")
    return rows


def _ids(rows: Interactions, chosen: NDArray[np.integer | np.bool_]) -> list[list[str]]:
    """The user ids and the item ids of some rows."""
    return [[c.values[code] for code in c.codes[chosen].tolist()] for c in (rows.user, rows.item)]


def _check_overlap(engine: Engine, rows: Interactions, progress: Progress) -> None:
    """Say how much of a sample of the rows the bundle cannot know, or knows already."""
    sample = np.linspace(0, len(rows.positive) - 1, min(len(rows.positive), _SAMPLE)).astype(int)
    users, items = _ids(rows, sample)
    scored, *histories = engine.ask([Score(users, items), *(History(u, _NO_LIMIT) for u in users)])
    unknown_users = np.isin(users, scored["unknown_users"]).mean()
    unknown_items = np.isin(items, scored["unknown_items"]).mean()
    pairs = zip(items, histories, strict=True)
    seen = np.mean([item in (entry["item"] for entry in reply["items"]) for item, reply in pairs])
    progress.say(
        f"Of {len(sample):,} rows sampled, {unknown_users:.0%} have a user and {unknown_items:.0%} "
        f"an item that the bundle does not know, and {seen:.0%} were seen in training."
    )
    all_known = seen == 1 and not engine.loaded.manifest.serving.returning
    if 1 in (unknown_users, unknown_items) or all_known:
        raise InputError("give later or held-out rows of the log that the bundle was trained on")


def _probabilities(engine: Engine, rows: Interactions, progress: Progress) -> NDArray[np.float64]:
    probabilities = np.empty(len(rows.positive))
    by_user = np.argsort(rows.user.codes)
    with progress.counting("Scoring", len(by_user)) as advance:
        for start in range(0, len(by_user), _ROWS_PER_REQUEST):
            part = by_user[start : start + _ROWS_PER_REQUEST]
            probabilities[part] = engine.ask([Score(*_ids(rows, part))])[0]["scores"]
            advance(len(part))
    return probabilities


def _served(engine: Engine, users: Sequence[str], depth: int) -> list[list[str] | None]:
    return [
        [entry["item"] for entry in reply["items"]] if reply["source"] == "personal" else None
        for reply in engine.ask([Recommend(user, depth) for user in users])
    ]


def _most_bought(engine: Engine, users: Sequence[str], depth: int) -> list[list[str] | None]:
    """Each user's items by their number of events, then latest first, and then popular items."""
    popular, *replies = engine.ask([Recommend(k=depth), *(History(u, _NO_LIMIT) for u in users)])
    lists: list[list[str] | None] = []
    for reply in replies:
        own = sorted((e for e in reply["items"] if e["liked"]), key=lambda e: -e["count"])
        ranked = dict.fromkeys(entry["item"] for entry in own[:depth] + popular["items"])
        lists.append(list(ranked)[:depth] if own else None)
    return lists


def _wanted(rows: Interactions, goal: str | None) -> dict[str, set[str]]:
    """Each user's liked items. In a file without types, every like counts as the goal."""
    chosen = rows.positive
    if goal is not None:
        is_goal = [type_key(name) in ("", type_key(goal)) for name in rows.event.values]
        chosen = chosen & np.array(is_goal)[rows.event.codes]
    wanted: dict[str, set[str]] = {}
    for user, item in zip(*_ids(rows, chosen), strict=True):
        wanted.setdefault(user, set()).add(item)
    return wanted


def _top_n(
    engine: Engine, lists_of: _Lists, rows: Interactions, ks: Sequence[int], progress: Progress
) -> Metrics:
    liked = _wanted(rows, engine.loaded.manifest.serving.goal)
    catalogue, users = engine.loaded.catalogue, list(liked)
    depth = min(max(ks), len(catalogue))
    lists, hits = np.full((len(users), depth), -1), np.zeros((len(users), depth), bool)
    personal = np.zeros(len(users), bool)
    with progress.counting("Ranking", len(users)) as advance:
        for start in range(0, len(users), _USERS_PER_BATCH):
            batch = users[start : start + _USERS_PER_BATCH]
            for row, items in enumerate(lists_of(batch, depth), start):
                if items is not None:
                    lists[row, : len(items)] = catalogue.positions(items)
                    hits[row, : len(items)] = [item in liked[users[row]] for item in items]
                    personal[row] = True
            advance(len(batch))
    wanted = np.array([len(liked[user]) for user in users], int)
    return ranking_metrics(lists[personal], hits[personal], wanted[personal], len(catalogue), ks)
