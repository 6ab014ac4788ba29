"""The counts and warnings by which a user can tell whether the files were understood."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np
from numpy.typing import NDArray

from .attributes import assess_attributes
from .columns.ids import NULL_WORDS
from .messages import counted, joined, listed, quoted, share
from .parsed import (
    Column,
    Feature,
    Friendships,
    Interactions,
    ItemTable,
    Triples,
    UserTable,
    present,
)


@dataclass(frozen=True)
class LogSummary:
    users: int
    items: int
    pairs: int
    """Distinct pairs of a user and an item, positive or not. Guests count as no users."""
    positives: int
    guest_rows: int
    first_time: str | None
    last_time: str | None
    types: dict[str, int]
    """The rows of each type of event, the commonest first."""
    baskets: int
    returns: int


def summarise(rows: Interactions) -> LogSummary:
    in_basket, users = rows.basket > 0, len(rows.named_users)
    named = rows.user.codes < users
    times = rows.time[~np.isnan(rows.time)]
    return LogSummary(
        users=users,
        items=len(rows.item.values),
        pairs=_count_pairs(rows.user.codes[named], rows.item.codes[named]),
        positives=int(np.count_nonzero(rows.positive)),
        guest_rows=len(named) - int(np.count_nonzero(named)),
        first_time=_iso(times.min()) if times.size else None,
        last_time=_iso(times.max()) if times.size else None,
        types=_count_types(rows.event),
        baskets=_count_pairs(rows.user.codes[in_basket], rows.basket[in_basket]),
        returns=int(np.count_nonzero(rows.quantity < 0)),
    )


def _count_pairs(first: NDArray[np.integer], second: NDArray[np.integer]) -> int:
    keys = np.sort(first.astype(np.int64) << 32 | second)
    return min(len(keys), 1) + int(np.count_nonzero(np.diff(keys)))


def _count_types(types: Column) -> dict[str, int]:
    counts: list[int] = np.bincount(types.codes).tolist() if any(types.values) else []
    ranked = sorted(zip(types.values, counts, strict=False), key=lambda entry: -entry[1])
    return {name: count for name, count in ranked if name}


def describe_interactions(rows: Interactions) -> list[str]:
    summary = summarise(rows)
    total, untimed = len(rows.time), int(np.isnan(rows.time).sum())
    if summary.first_time is None:
        times = "Times: none"
    else:
        times = f"Times: {summary.first_time} to {summary.last_time}"
        times += f"; none in {counted(untimed, 'row')}" if untimed else ""
    lines = [
        f"Interactions: {counted(summary.users, 'user')}, {counted(summary.items, 'item')}, "
        f"{counted(summary.pairs, 'distinct pair')}; "
        f"positive in {share(summary.positives, total, 'row')}",
        times,
    ]
    if summary.guest_rows:
        guests = share(summary.guest_rows, total, "row")
        lines.append(f"Guests: no user in {guests}, which count for baskets and popularity only")
    if summary.types:
        types = joined(f"{count:,} {quoted(name)}" for name, count in summary.types.items())
        untyped = total - sum(summary.types.values())
        lines.append(
            f"Types: {types}" + (f"; none in {counted(untyped, 'row')}" if untyped else "")
        )
    if summary.baskets:
        grouped = int(np.count_nonzero(rows.basket))
        lines.append(
            f"Baskets: {summary.baskets:,}, with a mean of {grouped / summary.baskets:.1f} rows; "
            f"they hold {share(grouped, total, 'row')}"
        )
    if summary.returns:
        lines.append(f"Returns: {share(summary.returns, total, 'row')}")
    return lines + _describe_features("Context", rows.context)


def describe_users(table: UserTable, users: list[str]) -> list[str]:
    line = f"Users: {len(table.ids):,}; covers {_covered(users, set(table.ids), 'user')}"
    return [
        line if table.attributes else f"{line}; no column is usable as an attribute",
        *_describe_features("User attribute", table.attributes),
    ]


def _describe_features(title: str, features: Mapping[str, Feature]) -> list[str]:
    lines: list[str] = []
    for name, feature in features.items():
        filled = present(feature)
        if isinstance(feature, Column):
            values = f"categorical, {counted(sum(map(bool, feature.values)), 'value')}"
        else:
            numbers = np.unique(feature[filled])
            values = f"numeric, {counted(len(numbers), 'value')}"
            values += f" from {numbers[0]:g} to {numbers[-1]:g}" if len(numbers) else ""
        lines.append(f"{title} {quoted(name)}: {values}; {1 - filled.mean():.1%} missing")
    return lines


def item_warnings(items: list[str]) -> list[str]:
    """Warns of ids that an export may have mangled. They may be real, so they are kept."""
    whole = {name.removesuffix(".0") for name in items if name.endswith(".0")}
    warnings: list[str] = []
    if blanks := [name for name in items if name.lower() in NULL_WORDS]:
        warnings.append(
            f"each of these is read as one item: {listed(blanks)}; "
            "if it means no item, empty those cells"
        )
    if pairs := [name for name in items if name in whole]:
        warnings.append(
            f"{quoted(pairs[0])} and {quoted(pairs[0] + '.0')} are read as different items "
            f"({counted(len(pairs), 'such pair')}); if they are one, export the ids as text"
        )
    return warnings


def describe_graph(triples: Triples, items: list[str]) -> str:
    entities = {*triples.head.values, *triples.tail.values}
    return (
        f"Graph: {counted(len(triples.head.codes), 'fact')}, "
        f"{counted(len(triples.relation.values), 'relation')}; "
        f"touches {_covered(items, entities, 'item')}"
    )


def describe_catalogue(catalogue: ItemTable, items: list[str]) -> str:
    uses = [(attribute.name, attribute.use) for attribute in assess_attributes(catalogue)]
    phrases = {
        "kept": "in the graph",
        "binned": "in the graph as ranges",
        "dropped": "filters only, being near-unique",
    }
    parts = [
        f"Catalogue: {counted(len(catalogue.titles), 'item')}",
        f"covers {_covered(items, catalogue.titles, 'item')}",
    ]
    if catalogue.hidden:
        parts.append(f"{len(catalogue.hidden):,} hidden")
    if catalogue.descriptions:
        parts.append(f"{len(catalogue.descriptions):,} with a description")
    parts += (
        f"{len(column.items):,} with a vector of {column.width:,} numbers in {quoted(name)}"
        for name, column in catalogue.vectors.items()
    )
    for wanted, phrase in phrases.items():
        if names := [name for name, use in uses if use == wanted]:
            parts.append(f"{phrase}: {listed(names)}")
    return "; ".join(parts)


def describe_friendships(social: Friendships, users: list[str]) -> str:
    people = {*social.user.values, *social.friend.values}
    return (
        f"Social: {counted(len(social.user.codes), 'friendship')}; "
        f"touches {_covered(users, people, 'user')}"
    )


def _covered(ids: list[str], by: Collection[str], noun: str) -> str:
    return share(sum(name in by for name in ids), len(ids), noun)


def _iso(seconds: float) -> str:
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
