"""Joins logs and exports into one table of interactions, without the rows that were erased."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....common.errors import InputError
from ....common.ids import plain_id
from ..columns import ids
from ..columns.context import context_columns
from ..columns.context_hints import note_context_hints
from ..file_kinds import INTERACTIONS
from ..formats.detect import open_tables
from ..messages import counted
from ..parsed import Interactions
from ..workspace import Workspace
from . import export_file
from .feedback import create_interactions
from .guests import name_guests, resolve_guests
from .interaction_arrays import fetch_context, fetch_rows, plain_users
from .item_ids import check_item_ids
from .log_file import load_log
from .rating_scale import find_positive_rating
from .rules import KEPT, Loaded, create_table, describe_rows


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
    context = fetch_context(space, any(table.expects_decimal_commas for table in tables))
    rows = fetch_rows(
        space, find_positive_rating(space, logs), erasures, [] if has_guests or erased else ["user"]
    )
    check_item_ids(space, logs, rows.item.values)
    space.run(
        "DROP TABLE interactions; CREATE VIEW used_items AS SELECT text AS item FROM item_codes"
    )
    note_context_hints(space)
    return replace(rows, user=plain_users(space, rows.user), context=context)


def _note_totals(space: Workspace, logs: Mapping[str, Loaded]) -> None:
    totals = Counter[str]()
    for log in logs.values():
        totals.update(log.counts)
    if len(logs) > 1 and totals.total():
        kept = sum(log.kept for log in logs.values()) / totals.total()
        space.notes.add(
            f"In all {len(logs):,} logs: {describe_rows(totals)}; {1 - kept:.1%} skipped"
        )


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
