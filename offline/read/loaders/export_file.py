"""Loads what `kni events export` wrote: events, catalogue changes and erasures."""

from ....common.errors import InputError
from ..formats.table import Field, Table
from ..messages import counted
from ..workspace import Workspace
from .rules import KEPT, Refuse, Rule, load

NEWEST_VERSION = 1

_HEAD = "kni-export"  # The type of an export's first line.
_FIELDS = {
    **dict.fromkeys(["type", "user", "item", "id", "title", "file_title"], "VARCHAR"),
    **dict.fromkeys(["version", "label", "rating", "timestamp", "received"], "DOUBLE"),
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
    _check_version(table, fields)
    loaded = load(space, table, "exported", values | {"file": str(file)}, _rules(fields["type"]))
    lines = dict(
        space.run(f"SELECT type, count(*) FROM exported WHERE {loaded.condition} GROUP BY 1")
    )
    nouns = {"event": "event", "item": "catalogue change", "erasure": "erasure"}
    counts = ", ".join(counted(lines.get(name, 0), noun) for name, noun in nouns.items())
    space.notes.append(f"{table.name}: an export of {counts}")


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


def append_events(space: Workspace, file: int) -> None:
    """Appends one export's remaining events to the table `interactions`."""
    space.run(f"""
        INSERT INTO interactions BY NAME
        SELECT user, item, label = 1 AS label, rating, timestamp AS time, dropped,
            true AS exported
        FROM exported WHERE file = {file} AND type = 'event' AND {KEPT}
    """)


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
        "either a label of 0 or 1 or a rating": """type = 'event' AND (
            (label IS NULL) = (rating IS NULL) OR label NOT IN (0, 1) OR NOT isfinite(rating))""",
    }
    problems |= {condition: f"needs {what}; export it again" for what, condition in lacks.items()}
    return [Refuse(condition, line_type, problem) for condition, problem in problems.items()]
