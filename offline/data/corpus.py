"""Numbers the users, items and entities of the input files, and builds their graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...common.entries import cancelled, purchase_types
from ...common.errors import InputError
from ...common.event_types import type_key
from ...model.data.graph import Graph, Rows
from ...model.data.ragged import Ragged, pair_keys
from ...store.bundle.items import Attribute, Listing, Origin
from ..read import Dataset
from ..read.parsed import Friendships, Interactions, ItemTable, numbered
from .future_times import corrected_times
from .knowledge import build_knowledge
from .words import title_words

_MAX_EVENT_TYPES = 255


@dataclass(frozen=True)
class Corpus:
    """The training data. A user's or an item's number is its position in `users` or `items`."""

    users: list[str]
    items: list[str]
    titles: list[str | None]
    hidden: list[int]
    attributes: dict[str, Attribute]
    listing: Listing
    items_read: float | None
    graph: Graph
    rows: Rows
    """Every row of the training files, with the returns and what they cancel."""
    logged_times: NDArray[np.float64]
    """[rows]: the times as they were read. The graph's can differ, and depend on the clock."""
    validation: Rows | None
    """The rows of `--valid`."""
    positive_rating: float | None
    event_labels: dict[str, bool | None]
    erased_at: dict[str, float]
    ends: dict[str, float]


def build_corpus(dataset: Dataset, valid: Interactions | None, reach: int, now: float) -> Corpus:
    """Number the users, items and entities, and build their graph.

    `valid` holds any validation rows. Entities beyond `reach` hops are dropped, and no row of the
    graph is later than the Unix time `now`.
    """
    log = dataset.interactions
    if not log.positive.any():
        raise InputError(
            "no row is a click or a high enough rating, so there is nothing to learn from; "
            "check the labels, or lower --positive-rating"
        )
    titles = dataset.catalogue.titles if dataset.catalogue else {}
    hidden = dataset.catalogue.hidden if dataset.catalogue else frozenset[str]()
    users = log.user.values
    logged = {*log.item.values, *(valid.item.values if valid else ())}
    items = sorted({*logged, *titles})
    if len(items) < 2:
        raise InputError("there is only one item, so nothing to rank; list the others with --items")
    user_numbers, item_numbers = numbered(users), numbered(items)
    knowledge = build_knowledge(item_numbers, dataset.triples, dataset.catalogue, reach)
    types = _event_types(log)
    all_rows = _rows(
        replace(log, time=corrected_times(log, now)), user_numbers, item_numbers, types
    )
    rows = _without_returns(all_rows, types)
    if not rows.clicked.any():
        raise InputError("every purchase was returned, so there is nothing to learn from")
    graph = Graph(len(users), len(items), rows, knowledge.links, knowledge.relations, None, types)
    if graph.ordered:
        graph = replace(graph, words=title_words([titles.get(item) for item in items]))
    if dataset.social:
        graph = replace(graph, friends=_friends(dataset.social, user_numbers))
    return Corpus(
        users=users,
        items=items,
        titles=[titles.get(item) for item in items],
        hidden=sorted(item_numbers[item] for item in hidden if item in item_numbers),
        attributes=knowledge.attributes,
        listing=_listing(items, logged, dataset.catalogue, knowledge.unchanged),
        items_read=dataset.catalogue.unchanged.read_at if dataset.catalogue else None,
        graph=graph,
        rows=all_rows,
        logged_times=log.time,
        validation=valid
        and _without_returns(_rows(valid, user_numbers, item_numbers, types), types),
        positive_rating=log.positive_rating,
        event_labels=log.event_labels,
        erased_at=log.erased_at,
        ends=log.ends,
    )


def _listing(
    items: list[str],
    logged: set[str],
    catalogue: ItemTable | None,
    attributes: dict[str, Attribute],
) -> Listing:
    titles, listed = (catalogue.titles, catalogue.unchanged.titles) if catalogue else ({}, {})
    origins = [
        Origin.FILE if item in listed else Origin.LOG if item in logged else Origin.CHANGE
        for item in items
    ]
    renamed = {
        n: listed.get(item) for n, item in enumerate(items) if titles.get(item) != listed.get(item)
    }
    columns = catalogue.unchanged.columns if catalogue else []
    return Listing(np.array(origins, np.int8), columns, renamed, attributes)


def _event_types(log: Interactions) -> tuple[str, ...]:
    """The types of the clicks and ratings, the commonest first. Rows with none come before all."""
    counts = np.bincount(log.event.codes[log.positive | log.rated], minlength=len(log.event.values))
    names = [log.event.values[n] for n in np.argsort(-counts, kind="stable") if counts[n]]
    return tuple(sorted(names, key=bool)[:_MAX_EVENT_TYPES])


def _without_returns(rows: Rows, types: tuple[str, ...]) -> Rows:
    gone = rows.quantities < 0
    if not gone.any():
        return rows
    places = rows.history_order()
    is_cancelled = cancelled(rows.users[places], rows.entries(places), purchase_types(types))
    # The copies of a cancelled purchase must go too, so a pair with a return keeps none.
    keys = pair_keys(rows.users, rows.items)
    gone = np.isin(keys, keys[gone]) & (gone | rows.clicked | rows.rated)
    gone[places] = is_cancelled
    return rows[~gone]


def _rows(
    log: Interactions, users: Mapping[str, int], items: Mapping[str, int], types: tuple[str, ...]
) -> Rows:
    # Rows without a time get the earliest time, because they are taken to be older history.
    known = log.time[~np.isnan(log.time)]
    times = np.nan_to_num(log.time, nan=known.min() if len(known) else 0.0).clip(min=0)
    numbers = numbered(map(type_key, types))
    kinds = np.array([numbers.get(type_key(name), 0) for name in log.event.values], np.uint8)
    ids, feedback = (log.user.among(users), log.item.among(items)), (log.positive, log.rated)
    return Rows(*ids, *feedback, times, kinds[log.event.codes], log.quantity, log.basket)


def _friends(social: Friendships, users: Mapping[str, int]) -> Ragged:
    """Each user's friends. A friendship goes both ways, whichever way it is listed."""
    first, second = social.user.among(users), social.friend.among(users)
    kept = (first >= 0) & (second >= 0) & (first != second)
    first, second = first[kept], second[kept]
    return Ragged.of_pairs(np.r_[first, second], np.r_[second, first], len(users))
