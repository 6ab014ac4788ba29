"""Joins logs and exports into one table of interactions, without the rows that were erased."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from time import time as unix_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....common.errors import InputError
from ....common.event_types import type_key
from ....common.ids import plain_id
from ....store.formats import name_hash
from ..columns import ids
from ..columns.context import context_columns
from ..columns.context_hints import note_context_hints
from ..columns.features import fetch_feature
from ..file_kinds import INTERACTIONS
from ..formats.detect import open_tables
from ..messages import counted, listed, quoted
from ..parsed import Column, Feature, Interactions
from ..workspace import Workspace
from . import export_file
from .feedback import create_interactions
from .guests import name_guests, resolve_guests
from .item_ids import check_item_ids
from .log_file import load_log
from .rating_scale import find_positive_rating
from .rules import KEPT, Loaded, create_table, describe_rows

# The optional columns of the table `interactions`, each with SQL that fills its gaps.
_DETAILS = {
    "event": "coalesce(event, '')",
    "basket": "coalesce(basket, '')",
    # A quantity must keep its sign, and stay finite, in 32 bits.
    "quantity": """CASE WHEN quantity IS NULL THEN 1 WHEN isinf(quantity) THEN quantity
        ELSE sign(quantity) * least(greatest(abs(quantity), 1e-30), 1e30) END::FLOAT""",
}


def load_interactions(
    space: Workspace, files: Sequence[str], erased_at: Mapping[str, float]
) -> Interactions:
    """Reads logs and exports. `erased_at` maps further erased users to Unix seconds.

    Later loaders find the exports' lines in the table `exported`, and the items in `used_items`.
    """
    if not files:
        raise InputError("no file of interactions was given; name at least one")
    kind = replace(INTERACTIONS.with_choices(space.options), context=space.options.context)
    tables = list(open_tables(space, files, kind))
    context_types = dict.fromkeys(context_columns(space).values(), "VARCHAR")
    create_table(space, "exported", export_file.EXPORTED_COLUMNS | context_types)
    for file, table in enumerate(tables):
        if export_file.is_export(table):
            export_file.load_export(space, table, file)

    latest = "SELECT user, max(received) FROM exported WHERE type = 'erasure' GROUP BY user"
    erasures: dict[str, float] = dict(space.run(latest))
    for user, time in erased_at.items():
        erasures[plain_id(user)] = max(time, erasures.get(plain_id(user), time))
    space.run(
        "CREATE TABLE erasures AS SELECT unnest(?::VARCHAR[]) AS who, unnest(?::DOUBLE[]) AS until",
        list(erasures),
        list(erasures.values()),
    )
    # Erasure comes first, since an erased event's id may be used again afterwards.
    erased = _erase(space, "exported", f"type = 'event' AND received <= until AND {KEPT}")
    if repeats := export_file.drop_repeats(space):
        space.notes.add(f"Skipped {counted(repeats, 'event')} that the exports repeat")

    create_interactions(space)
    logs: dict[str, Loaded] = {}
    for file, table in enumerate(tables):
        if export_file.is_export(table):
            export_file.append_events(space, file, table.name)
        else:
            logs[table.name] = load_log(space, table, kind)
    _note_totals(space, logs)
    has_guests = resolve_guests(space, logs.values())
    # A log's clock cannot be trusted, so all of an erased user's rows go. What they did afterwards
    # comes from the exports, which the store itself puts in order.
    erased += _erase(space, "interactions", f"exported IS NULL AND {KEPT}") if erasures else 0
    if erased:
        space.notes.add(f"Skipped {counted(erased, 'row')} of erased users")

    if not space.scalar(f"SELECT count(*) FROM interactions WHERE {KEPT}"):
        raise _nothing_left(logs, erased)
    if has_guests:
        name_guests(space)
    context = _fetch_context(space, any(table.expects_decimal_commas for table in tables))
    rows = _fetch(
        space, find_positive_rating(space, logs), erasures, [] if has_guests or erased else ["user"]
    )
    check_item_ids(space, logs, rows.item.values)
    space.run(
        "DROP TABLE interactions; CREATE VIEW used_items AS SELECT text AS item FROM item_codes"
    )
    note_context_hints(space)
    return replace(rows, user=_plain_users(space, rows.user), context=context)


def _plain_users(space: Workspace, users: Column) -> Column:
    """17850.0 is the user 17850. Renaming the distinct ids is cheaper than testing each row."""
    renamed = f"UPDATE user_codes SET text = {ids.plain_id('text')} WHERE suffix(text, '.0')"
    return users.renamed(plain_id) if space.scalar(renamed) else users


def _note_totals(space: Workspace, logs: Mapping[str, Loaded]) -> None:
    totals = Counter[str]()
    for log in logs.values():
        totals.update(log.counts)
    if len(logs) > 1 and totals.total():
        kept = sum(log.kept for log in logs.values()) / totals.total()
        space.notes.add(
            f"In all {len(logs):,} logs: {describe_rows(totals)}; {1 - kept:.1%} skipped"
        )


def _fetch_context(space: Workspace, commas_expected: bool) -> dict[str, Feature]:
    absent = [name for name in space.options.context if name not in space.context_found]
    if absent and not space.options.context_optional:
        choices = listed(space.context_choices, 50)
        raise InputError(
            f"no file has {listed(absent)} for --context; "
            + (f"the columns are {choices}" if choices else "the files have no named columns")
        )
    rows = f"interactions WHERE {KEPT}"
    return {
        name: fetch_feature(
            space, rows, cell, f"context {quoted(name)}", commas_expected=commas_expected
        )
        for name, cell in context_columns(space).items()
        if name not in absent
    }


def _nothing_left(logs: Mapping[str, Loaded], erased: int) -> InputError:
    causes = [
        f"{name} has {log}" if log.rowids else f"{name} has a header but no rows"
        for name, log in logs.items()
    ] or ["no export has events"]
    cause = "every row is of an erased user" if erased else causes[0]
    return InputError(f"there are no interactions: {cause}; add a file that has some")


def _erase(space: Workspace, table: str, among: str) -> int:
    return space.scalar(f"""
        UPDATE {table} SET dropped = 1 FROM erasures
        WHERE {ids.plain_id("user")} = who AND {among}
    """)


def _fetch(
    space: Workspace, threshold: float | None, erasures: dict[str, float], indexed: list[str]
) -> Interactions:
    stored = space.columns_of("interactions")
    details = {name: sql for name, sql in _DETAILS.items() if name in stored}
    query = f"""
        SELECT user, item, rowid AS position, rating IS NOT NULL AS rated,
            coalesce(label, rating >= '{threshold or 0}'::DOUBLE) AS positive,
            coalesce(time, 'NaN') AS time, coalesce(exported, false) AS exported,
            {", ".join(f"{sql} AS {name}" for name, sql in details.items())}
        FROM interactions WHERE {KEPT}
    """
    # Erased rows count here, or erasing the last user to click would look like a truncated log.
    ends = space.run(f"""
        SELECT if(exported, 'events', 'logs'), max(time) FROM (
            SELECT exported, time FROM interactions
            UNION ALL SELECT true, timestamp FROM exported WHERE type = 'event'
        ) WHERE time <= {unix_time()} GROUP BY 1
    """)
    texts = ["user", "item", *(name for name in details if name != "quantity")]
    numbers = ["positive", "rated", "time", "exported", *details.keys() & {"quantity"}]
    text = dict(zip(texts, space.fetch(query, texts, indexed), strict=True))
    # A query without joins keeps the order of the files.
    number = space.arrays(f"SELECT {', '.join(numbers)} FROM ({query})")

    def constant(value: np.generic) -> NDArray[Any]:
        return np.broadcast_to(value, len(number["time"]))

    types = _one_spelling(text["event"]) if "event" in text else Column([""], constant(np.int32(0)))
    return Interactions(
        user=text["user"],
        item=text["item"],
        positive=number["positive"],
        rated=number["rated"],
        time=number["time"],
        exported=number["exported"],
        event=types,
        quantity=number.get("quantity", constant(np.float32(1))),
        basket=_hashes(text["basket"]) if "basket" in text else constant(np.uint32(0)),
        event_labels=_event_labels(space),
        positive_rating=threshold,
        erased_at=erasures,
        ends=dict(ends),
    )


def _one_spelling(types: Column) -> Column:
    """Merges the spellings of each type into its commonest one."""
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(types.codes), kind="stable").tolist():
        commonest.setdefault(type_key(types.values[code]), types.values[code])
    return types.renamed(lambda name: commonest[type_key(name)])


def _hashes(baskets: Column) -> NDArray[np.uint32]:
    hashes = (name_hash(name) if name else 0 for name in baskets.values)
    return np.fromiter(hashes, np.uint32)[baskets.codes]


def _event_labels(space: Workspace) -> dict[str, bool | None]:
    labels = {"positive": True, "negative": False, "skipped": None}
    seen = {key: labels[m] for key, m in sorted(space.event_meanings.items()) if m in labels}
    return {**seen, **space.options.labels_by_key}
