"""Loads what `kni events export` wrote: events, catalogue changes and erasures."""

from collections import Counter

from ....common.errors import InputError
from ....common.event_types import Meaning, meaning_of
from ..columns.context import context_values, find_context
from ..columns.context_hints import suggest_context
from ..columns.event_types import EventType, note_event_types
from ..columns.ids import plain_id
from ..formats.detect import wrap_errors
from ..formats.table import Field, Table
from ..messages import counted
from ..workspace import Workspace
from .feedback import IS_SKIPPED, meaning_code, stored_columns
from .rules import KEPT, Refuse, Rule, load

NEWEST_VERSION = 2

_HEAD = "kni-export"  # The type of an export's first line.
_FIELDS = {
    **dict.fromkeys(["type", "user", "item", "id", "title", "file_title"], "VARCHAR"),
    **dict.fromkeys(["event", "basket", "description", "file_description", "vector"], "VARCHAR"),
    **dict.fromkeys(["version", "label", "rating", "quantity", "timestamp", "received"], "DOUBLE"),
    **dict.fromkeys(["attributes", "file_attributes"], "MAP(VARCHAR, VARCHAR[])"),
    **dict.fromkeys(["hidden", "reset", "in_file"], "BOOLEAN"),
}
EXPORTED_COLUMNS = _FIELDS | {"file": "INTEGER"}


def is_export(table: Table) -> bool:
    return any(
        field.name == "type" and table.sample_of(field)[:1] == [_HEAD] for field in table.fields
    )


def load_export(space: Workspace, table: Table, file: int) -> None:
    """Appends the file's lines to the table `exported`. `file` is its number among the inputs."""
    fields = {field.name: field for field in table.fields}
    values = {name: _value(fields.get(name), sql_type) for name, sql_type in _FIELDS.items()}
    values["user"] = plain_id(values["user"])
    _check_version(table, fields)
    with wrap_errors(table.name):
        context = find_context(space, table, object_only=True)
        with_context = f"{table.scan} WHERE {_value(fields.get('context'), 'VARCHAR')} IS NOT NULL"
        suggest_context(space, with_context, (values["user"], values["item"]), context.others)
    values |= context_values(space, context)
    loaded = load(space, table, "exported", values | {"file": str(file)}, _rules(fields["type"]))
    lines = dict(
        space.run(f"SELECT type, count(*) FROM exported WHERE {loaded.condition} GROUP BY 1")
    )
    nouns = {"event": "event", "item": "catalogue change", "erasure": "erasure"}

    def describe(counts: Counter[str]) -> str:
        return (
            f"an export of {', '.join(counted(counts[name], noun) for name, noun in nouns.items())}"
        )

    space.notes.add_counts(table.name, "exports", lines, describe)


def drop_repeats(space: Workspace) -> int:
    """Drops all but the first copy of each event in overlapping exports. Returns how many."""
    return space.scalar(f"""
        UPDATE exported SET dropped = 1 WHERE rowid IN (
            SELECT line FROM (
                -- Without an id, an event is known by its content and its rank among equal events.
                SELECT rowid AS line, user, id, CASE WHEN id IS NULL THEN (
                    item, label, rating, received,
                    row_number() OVER (PARTITION BY file, user, id, item, label, rating, received)
                ) END AS content
                FROM exported WHERE type = 'event' AND {KEPT}
            )
            QUALIFY row_number() OVER (PARTITION BY user, id, content ORDER BY line) > 1
        )
    """)


def append_events(space: Workspace, file: int, name: str) -> None:
    """Appends one export's remaining events to the table `interactions`.

    Any caller of the service can send any type, so an unknown one is a click, as it was there.
    """
    events = f"exported WHERE file = {file} AND type = 'event' AND {KEPT}"
    found = space.run(f"""
        SELECT event, count(*) AS uses, bool_or(coalesce(label, rating) IS NULL)
        FROM {events} AND event IS NOT NULL GROUP BY event ORDER BY uses DESC, event
    """)
    labels = space.options.labels_by_key
    types = [EventType(event, n, meaning_of(event, labels), decides) for event, n, decides in found]
    meanings: dict[str, Meaning] = {event.name: event.meaning for event in types}
    details = ["event", "quantity", "basket"]
    given = [role for role in details if space.scalar(f"SELECT count({role}) FROM {events}")]
    space.run(f"""
        INSERT INTO interactions BY NAME
        SELECT {stored_columns(space, given, meanings.values())}, dropped, true AS exported
        FROM (
            SELECT *, timestamp AS time, {meaning_code("event", meanings)} AS meaning FROM {events}
        ) WHERE NOT coalesce({IS_SKIPPED}, false)
    """)
    note_event_types(space, name, types)


def _value(field: Field | None, sql_type: str) -> str:
    if field is None:
        return f"NULL::{sql_type}"
    if sql_type == "VARCHAR":
        return field.cell  # It is not trimmed, because the service stores an id as it came.
    return field.number if sql_type == "DOUBLE" else f"{field.cell}::JSON::{sql_type}"


def _check_version(table: Table, fields: dict[str, Field]) -> None:
    version = table.sample[0][fields["version"].position] if "version" in fields else ""
    if not version.isdecimal():
        raise InputError(f"{table.name} does not say its export version; export it again")
    if int(version) > NEWEST_VERSION:
        raise InputError(
            f"{table.name} is an export of version {version}, and this kni reads up to "
            f"version {NEWEST_VERSION}; upgrade kni"
        )


def _rules(line_type: Field) -> list[Rule]:
    problems = {
        f"type = '{_HEAD}' AND version > {NEWEST_VERSION}": "is of a newer version; upgrade kni",
        f"type IS NULL OR type NOT IN ('{_HEAD}', 'event', 'item', 'erasure')": (
            "is not a type of line in an export; export it again"
        ),
    }
    lacks = {
        "a user": "type IN ('event', 'erasure') AND user IS NULL",
        "an item": "type IN ('event', 'item') AND item IS NULL",
        "a time in 'received'": f"type != '{_HEAD}' AND NOT coalesce(isfinite(received), false)",
        "a number in 'timestamp'": "NOT isfinite(timestamp)",
        "a number in 'quantity'": "NOT isfinite(quantity)",
        "either a label of 0 or 1 or a rating, or else a type": """type = 'event' AND (
            label + rating IS NOT NULL OR label NOT IN (0, 1) OR NOT isfinite(rating)
            OR (coalesce(label, rating, quantity) IS NULL AND event IS NULL))""",
    }
    problems |= {condition: f"needs {what}; export it again" for what, condition in lacks.items()}
    return [Refuse(condition, line_type, problem) for condition, problem in problems.items()]
