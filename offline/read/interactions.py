"""Joins logs and exports into one table of interactions, without the rows that were erased."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...common.errors import InputError
from . import exports
from .formats import open_tables
from .loading import KEPT, Loaded
from .logs import load_log
from .parsed import Column, Interactions
from .ratings import find_positive_rating
from .roles import INTERACTIONS
from .wording import counted
from .workspace import Workspace


def gather_interactions(
    space: Workspace, files: Sequence[str], erased_at: Mapping[str, float]
) -> Interactions:
    """Leaves the exports' lines in the table `exported`, and the items in `used_items`."""
    if not files:
        raise InputError("no file of interactions was given; name at least one")
    kind = INTERACTIONS.with_choices(space.options)
    tables = list(open_tables(space, files, kind))
    exports.create_export_table(space)
    for file, table in enumerate(tables):
        if exports.is_export(table):
            exports.load_export(space, table, file)

    erasures = exports.erasures(space)
    for user, time in erased_at.items():
        erasures[user] = max(time, erasures.get(user, time))
    space.run(
        "CREATE TABLE erasures AS SELECT unnest(?::VARCHAR[]) AS who, unnest(?::DOUBLE[]) AS until",
        list(erasures),
        list(erasures.values()),
    )
    # Erasure comes first, since an erased event's id may be used again afterwards.
    erased = _erase(space, "exported", "received", f"type = 'event' AND {KEPT}")
    if repeats := exports.mark_repeats(space):
        space.notes.append(f"Skipped {counted(repeats, 'event')} that the exports repeat")

    space.run("""CREATE TABLE interactions (
        user VARCHAR, item VARCHAR, label BOOLEAN, rating DOUBLE, time DOUBLE, verdict UTINYINT
    )""")
    logs: dict[str, Loaded] = {}
    for file, table in enumerate(tables):
        if exports.is_export(table):
            exports.append_events(space, file)
        else:
            logs[table.name] = log = load_log(space, table, kind)
            erased += _erase(space, "interactions", "time", log.condition) if erasures else 0
    if erased:
        space.notes.append(f"Skipped {counted(erased, 'row')} of erased users")

    if not space.scalar(f"SELECT count(*) FROM interactions WHERE {KEPT}"):
        raise _nothing_left(logs, erased)
    return _fetch(space, find_positive_rating(space, logs), erasures)


def _nothing_left(logs: Mapping[str, Loaded], erased: int) -> InputError:
    causes = [
        f"{name} has {log}" if log.rowids else f"{name} has a header but no rows"
        for name, log in logs.items()
    ] or ["no export has events"]
    cause = "every row is of an erased user" if erased else causes[0]
    return InputError(f"there are no interactions: {cause}; add a file that has some")


def _erase(space: Workspace, table: str, time: str, among: str) -> int:
    return space.scalar(f"""
        UPDATE {table} SET verdict = 1 FROM erasures
        WHERE user = who AND coalesce({time} <= until, true)
            AND {among.replace("rowid", f"{table}.rowid")}
    """)


def _fetch(space: Workspace, threshold: float | None, erasures: dict[str, float]) -> Interactions:
    query = f"""
        SELECT user, item, rowid AS position, rating IS NOT NULL AS rated,
            coalesce(label, rating >= '{threshold or 0}'::DOUBLE) AS positive,
            coalesce(time, 'NaN') AS time
        FROM interactions WHERE {KEPT}
    """
    (user, item), (position, positive, rated, time) = space.fetch(
        query, ["user", "item"], ["position", "positive", "rated", "time"]
    )
    space.run(
        "DROP TABLE interactions; CREATE VIEW used_items AS SELECT text AS item FROM item_codes"
    )
    order = np.argsort(position, kind="stable")  # Quick, since the join leaves long runs in order.
    return Interactions(
        user=Column(user.values, user.codes[order]),
        item=Column(item.values, item.codes[order]),
        positive=positive[order],
        rated=rated[order],
        time=time[order],
        positive_rating=threshold,
        erased_at=erasures,
    )
