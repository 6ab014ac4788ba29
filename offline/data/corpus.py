"""Numbers the users, items and entities of the input files, and builds their graph."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...common.context import ContextField, time_fields
from ...common.entries import OTHER_TYPE, cancelled, merged_quantities, purchase_types
from ...common.errors import InputError
from ...common.event_types import PURCHASE, model_type
from ...model.data.graph import Graph, Rows
from ...model.data.ragged import Ragged, pair_keys
from ...store.bundle.items import Attribute, Listing, Origin, description_digest
from ..progress import Progress
from ..read import Dataset
from ..read.parsed import Column, Friendships, Interactions, ItemTable, UserTable, numbered
from .context import coded, context_fields
from .future_times import corrected_times
from .item_content import ItemContent, item_content
from .knowledge import build_knowledge


@dataclass(frozen=True)
class Corpus:
    """The training data. A user's or an item's number is its position in `users` or `items`."""

    users: list[str]
    """Guests come last. Each stands for one visit, and is left out of the bundle."""
    items: list[str]
    titles: list[str | None]
    hidden: list[int]
    attributes: dict[str, Attribute]
    names: dict[int, str]
    """The name of each entity that has one."""
    entity_keys: NDArray[np.uint64]
    content: ItemContent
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
    context: list[ContextField] | None
    """The fields that a ranker would know, or None if the log gives it nothing to work with."""
    user_codes: NDArray[np.int16]
    """[users, fields], for those of the fields that come from the users' attributes."""
    held_back: Interactions | None = None
    """The latest rows, if they were kept out of training for `kni publish` to judge on."""
    float_items: bool = False


def build_corpus(
    dataset: Dataset,
    valid: Interactions | None,
    reach: int,
    now: float,
    text_model: str | None = None,
    progress: Progress | None = None,
) -> Corpus:
    """Number the users, items and entities, and build their graph.

    `valid` holds any validation rows. Entities beyond `reach` hops are dropped, and no row of the
    graph is later than the Unix time `now`.
    """
    log, valid = _orders_as_purchases(dataset.interactions), valid and _orders_as_purchases(valid)
    if not log.positive.any():
        raise InputError(
            "no row is a click or a high enough rating, so there is nothing to learn from; "
            "check the labels, or lower --positive-rating"
        )
    titles = dataset.catalogue.titles if dataset.catalogue else {}
    hidden = dataset.catalogue.hidden if dataset.catalogue else frozenset[str]()
    users = sorted({*log.user.values, *dataset.users.ids}) if dataset.users else log.user.values
    logged = {*log.item.values, *(valid.item.values if valid else ())}
    items = sorted({*logged, *titles})
    if len(items) < 2:
        raise InputError("there is only one item, so nothing to rank; list the others with --items")
    user_numbers, item_numbers = numbered(users), numbered(items)
    knowledge = build_knowledge(item_numbers, dataset.triples, dataset.catalogue, reach)
    types = _event_types(log)
    corrected = replace(log, time=corrected_times(log, now))
    all_rows = _rows(corrected, user_numbers, item_numbers, types)
    valid_rows = valid and _rows(valid, user_numbers, item_numbers, types)

    attributes = dataset.users.attributes if dataset.users else {}
    fields, user_codes = None, np.zeros((len(users), 0), np.int16)
    if log.context or attributes or (~log.positive & ~log.rated & (log.quantity >= 0)).any():
        fields = context_fields(log.context, attributes, all_rows.times)
        if dataset.users:
            user_codes = _user_codes(fields, dataset.users, user_numbers)
        all_rows = _with_contexts(all_rows, log, fields, user_codes)
        if valid and valid_rows:
            valid_rows = _with_contexts(valid_rows, valid, fields, user_codes)
    rows = _without_returns(all_rows, types)
    if not rows.clicked.any():
        raise InputError("every purchase was returned, so there is nothing to learn from")
    graph = Graph(len(users), len(items), rows, knowledge.links, knowledge.relations, None, types)
    content = item_content(
        dataset.catalogue, item_numbers, text_model, progress or Progress(quiet=True)
    )
    graph = replace(graph, words=content.words, embeddings=content.whitened(len(items)))
    if dataset.social:
        graph = replace(graph, friends=_friends(dataset.social, user_numbers))
    return Corpus(
        users=users,
        items=items,
        titles=[titles.get(item) for item in items],
        hidden=sorted(item_numbers[item] for item in hidden if item in item_numbers),
        attributes=knowledge.attributes,
        names=knowledge.names,
        entity_keys=knowledge.keys,
        content=content,
        listing=_listing(items, logged, dataset.catalogue, knowledge.unchanged),
        items_read=dataset.catalogue.unchanged.read_at if dataset.catalogue else None,
        graph=graph,
        rows=all_rows,
        logged_times=log.time,
        validation=valid_rows and _without_returns(valid_rows, types),
        positive_rating=log.positive_rating,
        event_labels=log.event_labels,
        erased_at=log.erased_at,
        ends=log.ends,
        context=fields if log.context or attributes or graph.has_impressions else None,
        user_codes=user_codes,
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
    digests = None
    if catalogue and (texts := catalogue.unchanged.descriptions):
        digests = [description_digest(texts[item]) if item in texts else 0 for item in items]
        digests = np.array(digests, np.uint64)
    unlisted = catalogue.unchanged.hidden if catalogue else ()
    hidden = frozenset(n for n, item in enumerate(items) if item in unlisted)
    return Listing(np.array(origins, np.int8), columns, renamed, attributes, digests, hidden)


def _orders_as_purchases(log: Interactions) -> Interactions:
    """A row with a basket and no type is a line of an order."""
    if "" not in log.event.values or not log.basket.any():
        return log
    names = [*log.event.values, PURCHASE]
    ordered = (log.event.codes == names.index("")) & (log.basket != 0)
    return replace(log, event=Column(names, np.where(ordered, len(names) - 1, log.event.codes)))


def _event_types(log: Interactions) -> tuple[str, ...]:
    """The types of the clicks and ratings, the commonest first. Rows with none come before all."""
    counts = np.bincount(log.event.codes[log.positive | log.rated], minlength=len(log.event.values))
    names: dict[str, str] = {}
    for n in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        names.setdefault(model_type(log.event.values[n]), log.event.values[n])
    return tuple(sorted(names.values(), key=bool)[:OTHER_TYPE])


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
    numbers = numbered(map(model_type, types))
    kinds = np.array([numbers.get(model_type(name), 0) for name in log.event.values], np.uint8)
    ids, feedback = (log.user.among(users), log.item.among(items)), (log.positive, log.rated)
    details = kinds[log.event.codes], log.quantity, log.basket
    rows = Rows(*ids, *feedback, times, *details, np.zeros((len(times), 0), np.int16))
    if types == ("",) and (log.quantity == 1).all():
        return rows
    entries = rows.entries(np.arange(len(rows)))
    return replace(rows, quantities=merged_quantities(rows.users, entries, log.exported))


def _user_codes(
    fields: list[ContextField], table: UserTable, users: Mapping[str, int]
) -> NDArray[np.int16]:
    fields = [field for field in fields if field.source == "user"]
    codes = np.zeros((len(users), len(fields)), np.int16)
    codes[[users[user] for user in table.ids]] = coded(fields, table.attributes, len(table.ids))
    return codes


def _with_contexts(
    rows: Rows, log: Interactions, fields: list[ContextField], user_codes: NDArray[np.int16]
) -> Rows:
    given = [field for field in fields if field.source != "user"]
    codes = coded(given, time_fields(rows.times) | log.context, len(rows))
    return replace(
        rows, contexts=np.hstack([codes, user_codes[rows.users] * (rows.users >= 0)[:, None]])
    )


def _friends(social: Friendships, users: Mapping[str, int]) -> Ragged:
    """Each user's friends. A friendship goes both ways, whichever way it is listed."""
    first, second = social.user.among(users), social.friend.among(users)
    kept = (first >= 0) & (second >= 0) & (first != second)
    first, second = first[kept], second[kept]
    return Ragged.of_pairs(np.r_[first, second], np.r_[second, first], len(users))
