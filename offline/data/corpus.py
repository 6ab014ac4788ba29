"""Numbers the users, items and entities of the input files, and builds their graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...model.data.graph import Graph, Rows
from ...model.data.ragged import Ragged
from ...store.bundle.items import Attribute, Listing, Origin
from ..read import Dataset
from ..read.parsed import Friendships, Interactions, ItemTable, numbered
from .future_times import corrected_times
from .knowledge import build_knowledge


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
    """Holds every row of the training files."""
    logged_times: NDArray[np.float64]
    """[rows]: the times as they were read. The graph's can differ, and depend on the clock."""
    validation: Rows | None
    """The rows of `--valid`."""
    positive_rating: float | None
    erased_at: dict[str, float]
    ends: dict[str, float]


def build_corpus(dataset: Dataset, valid: Interactions | None, reach: int, now: float) -> Corpus:
    """Number the users, items and entities, and build their graph.

    `valid` holds any validation rows. Entities beyond `reach` hops are dropped, and no row of the
    graph is later than the Unix time `now`.
    """
    log = dataset.interactions.where(dataset.interactions.quantity >= 0)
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
    rows = _rows(replace(log, time=corrected_times(log, now)), user_numbers, item_numbers)
    graph = Graph(len(users), len(items), rows, knowledge.links, knowledge.relations)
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
        logged_times=log.time,
        validation=_rows(valid.where(valid.quantity >= 0), user_numbers, item_numbers)
        if valid
        else None,
        positive_rating=log.positive_rating,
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


def _rows(log: Interactions, users: Mapping[str, int], items: Mapping[str, int]) -> Rows:
    # Rows without a time get the earliest time, because they are taken to be older history.
    known = log.time[~np.isnan(log.time)]
    times = np.nan_to_num(log.time, nan=known.min() if len(known) else 0.0).clip(min=0)
    return Rows(log.user.among(users), log.item.among(items), log.positive, log.rated, times)


def _friends(social: Friendships, users: Mapping[str, int]) -> Ragged:
    """Each user's friends. A friendship goes both ways, whichever way it is listed."""
    first, second = social.user.among(users), social.friend.among(users)
    kept = (first >= 0) & (second >= 0) & (first != second)
    first, second = first[kept], second[kept]
    return Ragged.of_pairs(np.r_[first, second], np.r_[second, first], len(users))
