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

_ROWS_PER_QUESTION = 10_000
_USERS_PER_BATCH = 256
_SAMPLE = 200
_WHOLE = 1 << 30


def evaluate(
    engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress
) -> dict[str, float]:
    """Click metrics over all rows, if some are not clicks, and top-N metrics.

    Top-N ranks the whole catalogue without what each user has seen, and is averaged over the
    users who have a like in the bundle and a like among the rows.
    """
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


def _check_overlap(engine: Engine, rows: Interactions, progress: Progress) -> None:
    """Say how much of a sample of the rows the bundle cannot know, or knows already."""
    sample = np.linspace(0, len(rows.positive) - 1, min(len(rows.positive), _SAMPLE)).astype(int)
    users = [rows.user.values[code] for code in rows.user.codes[sample].tolist()]
    items = [rows.item.values[code] for code in rows.item.codes[sample].tolist()]
    scored, *histories = engine.ask([Score(users, items), *(History(u, _WHOLE) for u in users)])
    strangers = np.isin(users, scored["unknown_users"]).mean()
    novelties = np.isin(items, scored["unknown_items"]).mean()
    pairs = zip(items, histories, strict=True)
    seen = np.mean([item in (entry["item"] for entry in own["items"]) for item, own in pairs])
    progress.say(
        f"Of {len(sample):,} rows sampled, {strangers:.0%} have a user and {novelties:.0%} an item "
        f"that the bundle does not know, and {seen:.0%} were seen in training."
    )
    if 1 in (strangers, novelties) or seen == 1:
        raise InputError("give later or held-out rows of the log that the bundle was trained on")


def _probabilities(engine: Engine, rows: Interactions, progress: Progress) -> NDArray[np.float64]:
    probabilities = np.empty(len(rows.positive))
    by_user = np.argsort(rows.user.codes)
    with progress.counting("Scoring", len(by_user)) as advance:
        for start in range(0, len(by_user), _ROWS_PER_QUESTION):
            part = by_user[start : start + _ROWS_PER_QUESTION]
            users = [rows.user.values[code] for code in rows.user.codes[part].tolist()]
            items = [rows.item.values[code] for code in rows.item.codes[part].tolist()]
            probabilities[part] = engine.ask([Score(users, items)])[0]["scores"]
            advance(len(part))
    return probabilities


def _top_n(
    engine: Engine, rows: Interactions, ks: Sequence[int], progress: Progress
) -> dict[str, float]:
    liked: dict[str, set[str]] = {}
    codes = rows.user.codes[rows.positive].tolist(), rows.item.codes[rows.positive].tolist()
    for user, item in zip(*codes, strict=True):
        liked.setdefault(rows.user.values[user], set()).add(rows.item.values[item])

    catalogue, users = engine.loaded.catalogue, list(liked)
    depth = min(max(ks), len(catalogue))
    lists, hits = np.full((len(users), depth), -1), np.zeros((len(users), depth), bool)
    judged = np.zeros(len(users), bool)
    with progress.counting("Ranking", len(users)) as advance:
        for start in range(0, len(users), _USERS_PER_BATCH):
            batch = users[start : start + _USERS_PER_BATCH]
            replies = engine.ask([Recommend(user, depth) for user in batch])
            for row, reply in enumerate(replies, start):
                items = [entry["item"] for entry in reply["items"]]
                lists[row, : len(items)] = catalogue.positions(items)
                hits[row, : len(items)] = [item in liked[reply["user"]] for item in items]
                judged[row] = reply["source"] == "personal"
            advance(len(batch))
    wanted = np.array([len(liked[user]) for user in users], int)
    return ranking_metrics(lists[judged], hits[judged], wanted[judged], len(catalogue), ks)
