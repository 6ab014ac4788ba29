"""Measures a bundle on later rows, by asking the engine that serves it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ...common.context import time_fields
from ...common.errors import InputError
from ...common.event_types import model_type
from ...common.iterables import paged
from ...model.data.ragged import pair_keys
from ...service.engine import Engine
from ...service.requests import History, Recommend, Score
from ..progress import Progress
from ..read.parsed import Interactions
from .baselines import MOST_BOUGHT
from .metrics import click_metrics, grouped_auc, ranking_metrics
from .rows import contexts_of, ids_of

_ROWS_PER_REQUEST = 10_000
_USERS_PER_BATCH = 256
_SAMPLE = 200
_NO_LIMIT = 1 << 30

Metrics = dict[str, float]
_Lists = Callable[[Sequence[Recommend]], list[list[str] | None]]
"""Answers some requests, with None for a user who has no likes."""


def evaluate(
    engine: Engine,
    rows: Interactions,
    ks: Sequence[int],
    progress: Progress,
    steps: Iterable[NDArray[np.intp]] | None = None,
) -> dict[str, Metrics]:
    """The metrics of the `model` and, if it ranks users' own items, of counting those.

    Click metrics are over all rows, if some are not clicks. Top-N takes the lists that are served
    by default, and is averaged over those of users who had a like before and have one in the rows.

    Args:
        steps: The rows to predict, some at a time. A replay tells the engine of each step once
            it has been predicted. By default, all rows are one step.
    """
    rows = rows.spelled_as(engine.loaded.side.ids)
    if ranker := engine.loaded.manifest.ranker:
        names = [field.name for field in ranker.fields if field.source == "time"]
        rows = replace(rows, context={n: time_fields(rows.time)[n] for n in names} | rows.context)
    if steps is None:
        _check_overlap(engine, rows, progress)
    serving, depth = engine.loaded.manifest.serving, max(ks)
    counted, wanted = _counted(rows), _of_goal(rows, serving.goal)
    lists = {"model": _TopN(engine, partial(_served, engine), depth)}
    if serving.returning:
        lists[MOST_BOUGHT] = _TopN(engine, partial(_most_bought, engine), depth)
    scores, has_labels = np.empty(len(counted)), not rows.positive[counted].all()
    with progress.counting("Evaluating", len(counted)) as advance:
        for step in _by_user(rows) if steps is None else steps:
            for part in paged(step, _ROWS_PER_REQUEST) if has_labels else ():
                users, items = ids_of(rows, np.array(part))
                request = Score(users, items, contexts_of(rows, np.array(part)))
                scores[part] = engine.ask([request])[0]["scores"]
            for top_n in lists.values():
                top_n.add(rows, step[(counted & wanted)[step]])
            advance(len(step))

    results = {name: top_n.metrics(ks) for name, top_n in lists.items()}
    if has_labels:
        scores, clicked = scores[counted], rows.positive[counted]
        clicks = click_metrics(scores, clicked)
        if (within := grouped_auc(rows.user.codes[counted], scores, clicked)) is not None:
            clicks["user_auc"] = within
        rates = {"mean_score": float(scores.mean()), "click_rate": float(clicked.mean())}
        results["model"] = (clicks and clicks | rates) | results["model"]
    if not results["model"]:
        likes = f"events of the type {serving.goal!r}" if serving.goal else "likes"
        raise InputError(
            f"there is nothing to measure: give rows with {likes} by users whom the bundle knows, "
            "or rows of both labels"
        )
    return results


def _counted(rows: Interactions) -> NDArray[np.bool_]:
    """[rows]: false for all that a user did with an item that they returned."""
    pairs = pair_keys(rows.user.codes, rows.item.codes)
    return ~np.isin(pairs, pairs[rows.quantity < 0])


def _of_goal(rows: Interactions, goal: str | None) -> NDArray[np.bool_]:
    """[rows]: the likes that lists aim at. In a file without types, every like is one."""
    types = [
        goal is None or model_type(name) in ("", model_type(goal)) for name in rows.event.values
    ]
    return rows.positive & np.array(types)[rows.event.codes]


def _by_user(rows: Interactions) -> list[NDArray[np.intp]]:
    """Steps that keep each user's rows together, and so change nothing but the progress shown."""
    order = rows.user.codes.argsort(kind="stable")
    users = np.arange(_USERS_PER_BATCH, len(rows.user.values), _USERS_PER_BATCH)
    return np.split(order, rows.user.codes[order].searchsorted(users))


def _check_overlap(engine: Engine, rows: Interactions, progress: Progress) -> None:
    """Say how much of a sample of the rows the bundle cannot know, or knows already."""
    sample = np.linspace(0, len(rows.positive) - 1, min(len(rows.positive), _SAMPLE)).astype(int)
    users, items = ids_of(rows, sample)
    scored, *histories = engine.ask([Score(users, items), *(History(u, _NO_LIMIT) for u in users)])
    unknown_users = np.isin(users, scored["unknown_users"]).mean()
    unknown_items = np.isin(items, scored["unknown_items"]).mean()
    pairs = zip(items, histories, strict=True)
    seen = np.mean([item in (entry["item"] for entry in reply["items"]) for item, reply in pairs])
    progress.say(
        f"Of {len(sample):,} rows sampled, {unknown_users:.0%} have a user and {unknown_items:.0%} "
        f"an item that the bundle does not know, and {seen:.0%} were seen in training."
    )
    manifest = engine.loaded.manifest
    if 1 in (unknown_users, unknown_items) or (seen == 1 and not manifest.serving.returning):
        raise InputError("give later or held-out rows of the log that the bundle was trained on")
    if (manifest.serving.in_order or manifest.ranker) and not np.isnan(rows.time).any():
        progress.say("No row informs a later one here. To measure as it is served, add --replay.")


def _served(engine: Engine, requests: Sequence[Recommend]) -> list[list[str] | None]:
    return [
        [entry["item"] for entry in reply["items"]] if reply["source"] == "personal" else None
        for reply in engine.ask(requests)
    ]


def _most_bought(engine: Engine, requests: Sequence[Recommend]) -> list[list[str] | None]:
    """Each user's items by their number of events, then latest first, and then popular items."""
    depth, asked = requests[0].k, (History(request.user, _NO_LIMIT) for request in requests)
    popular, *replies = engine.ask([Recommend(k=depth), *asked])
    lists: list[list[str] | None] = []
    for reply in replies:
        own = sorted((e for e in reply["items"] if e["liked"]), key=lambda e: -e["count"])
        ranked = dict.fromkeys(entry["item"] for entry in own[:depth] + popular["items"])
        lists.append(list(ranked)[:depth] if own else None)
    return lists


class _TopN:
    """Collects one recommender's lists, and which of their items were then liked."""

    def __init__(self, engine: Engine, lists_of: _Lists, depth: int) -> None:
        self._engine, self._lists_of, self._depth = engine, lists_of, depth
        self._lists: list[NDArray[np.int32]] = []
        self._hits: list[list[bool]] = []
        self._wanted: list[int] = []

    def add(self, rows: Interactions, likes: NDArray[np.intp]) -> None:
        """One list for each user of these rows, in the context of their first."""
        liked, contexts = dict[str, set[str]](), contexts_of(rows, likes)
        requests: list[Recommend] = []
        for number, (user, item) in enumerate(zip(*ids_of(rows, likes), strict=True)):
            if user not in liked:
                context = contexts[number] if contexts else None
                requests.append(Recommend(user, self._depth, context=context))
            liked.setdefault(user, set()).add(item)
        found = (
            items for batch in paged(requests, _USERS_PER_BATCH) for items in self._lists_of(batch)
        )
        for wanted, items in zip(liked.values(), found, strict=True):
            if items is not None:
                self._lists.append(self._engine.loaded.catalogue.positions(items))
                self._hits.append([item in wanted for item in items])
                self._wanted.append(len(wanted))

    def metrics(self, ks: Sequence[int]) -> Metrics:
        shape = len(self._lists), max(map(len, self._lists), default=0)
        lists, hits = np.full(shape, -1), np.zeros(shape, bool)
        for row, (items, found) in enumerate(zip(self._lists, self._hits, strict=True)):
            lists[row, : len(items)], hits[row, : len(items)] = items, found
        size = len(self._engine.loaded.catalogue)
        return ranking_metrics(lists, hits, np.array(self._wanted, int), size, ks)
