"""Measures a bundle on labelled rows, by asking the engine that serves it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...service.engine import Engine
from ...service.requests import History, Recommend, Score
from ..progress import Progress
from ..read.parsed import Interactions
from .metrics import click_metrics, ranking_metrics

_ROWS_PER_REQUEST = 10_000
_USERS_PER_BATCH = 256
_SAMPLE = 200
_NO_LIMIT = 1 << 30


def evaluate(
    engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress
) -> dict[str, float]:
    """Click metrics over all rows, if some are not clicks, and top-N metrics.

    Top-N ranks the whole catalogue without what each user has seen, and is averaged over the
    users who have a like in the bundle and a like among the rows.
    """
    rows = rows.where(rows.quantity >= 0)
    _check_overlap(engine, rows, progress)
    metrics: dict[str, float] = {}
    if not rows.positive.all():
        metrics |= click_metrics(_probabilities(engine, rows, progress), rows.positive)
    metrics |= _top_n(engine, rows, ks, progress)
    if not metrics:
        raise InputError(
            "there is nothing to measure: give rows with likes by users whom the bundle knows, "
            "or rows of both labels"
        )
    return metrics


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
    if 1 in (unknown_users, unknown_items) or seen == 1:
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


def _top_n(
    engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress
) -> dict[str, float]:
    liked: dict[str, set[str]] = {}
    for user, item in zip(*_ids(rows, rows.positive), strict=True):
        liked.setdefault(user, set()).add(item)

    catalogue, users = engine.loaded.catalogue, list(liked)
    depth = min(max(ks), len(catalogue))
    lists, hits = np.full((len(users), depth), -1), np.zeros((len(users), depth), bool)
    personal = np.zeros(len(users), bool)
    with progress.counting("Ranking", len(users)) as advance:
        for start in range(0, len(users), _USERS_PER_BATCH):
            batch = users[start : start + _USERS_PER_BATCH]
            replies = engine.ask([Recommend(user, depth) for user in batch])
            for row, reply in enumerate(replies, start):
                items = [entry["item"] for entry in reply["items"]]
                lists[row, : len(items)] = catalogue.positions(items)
                hits[row, : len(items)] = [item in liked[reply["user"]] for item in items]
                personal[row] = reply["source"] == "personal"
            advance(len(batch))
    wanted = np.array([len(liked[user]) for user in users], int)
    return ranking_metrics(lists[personal], hits[personal], wanted[personal], len(catalogue), ks)
