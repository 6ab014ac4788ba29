"""Loads what `kni events export` wrote: events, catalogue changes and erasures."""

from ...common.errors import InputError
from .loading import KEPT, Loaded, Refuse, Rule, load
from .table import Field, Table
from .wording import counted
from .workspace import Workspace

NEWEST_VERSION = 1

_MARK = "kni-export"
_FIELDS = {
    **dict.fromkeys(["type", "user", "item", "id", "title"], "VARCHAR"),
    **dict.fromkeys(["version", "label", "rating", "timestamp", "received"], "DOUBLE"),
    "attributes": "MAP(VARCHAR, VARCHAR[])",
    "hidden": "BOOLEAN",
}


def create_export_table(space: Workspace) -> None:
    columns = ", ".join(f'"{name}" {sql_type}' for name, sql_type in _FIELDS.items())
    space.run(f"CREATE TABLE exported ({columns}, file INTEGER, verdict UTINYINT)")


def is_export(table: Table) -> bool:
    return any(
        field.name == "type" and table.sample_of(field)[:1] == [_MARK] for field in table.fields
    )


def load_export(space: Workspace, table: Table, file: int) -> None:
    """Appends the file's lines to the table `exported`."""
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


def erasures(space: Workspace) -> dict[str, float]:
    """When each user was last erased."""
    return dict(
        space.run("SELECT user, max(received) FROM exported WHERE type = 'erasure' GROUP BY user")
    )


def mark_repeats(space: Workspace) -> int:
    """Of the copies of an event in overlapping exports, all but the first get a verdict."""
    return space.scalar(f"""
        UPDATE exported SET verdict = 1 WHERE rowid IN (
            SELECT line FROM (
                -- Without an id, an event is known by its content and its turn among its equals.
                SELECT rowid AS line, user, id, CASE WHEN id IS NULL THEN (
                    item, label, rating, received,
                    row_number() OVER (PARTITION BY file, user, id, item, label, rating, received)
                ) END AS content
                FROM exported WHERE type = 'event' AND {KEPT}
            )
            QUALIFY row_number() OVER (PARTITION BY user, id, content ORDER BY line) > 1
        )
    """)


def append_events(space: Workspace, file: int) -> Loaded:
    """Appends one export's remaining events to the table `interactions`."""
    start = space.scalar("SELECT count(*) FROM interactions")
    count = space.scalar(f"""
        INSERT INTO interactions BY NAME
        SELECT user, item, label = 1 AS label, rating, timestamp AS time, verdict
        FROM exported WHERE file = {file} AND type = 'event' AND {KEPT}
    """)
    return Loaded(range(start, start + count), {})


def _value(field: Field | None, sql_type: str) -> str:
    if field is None:
        return f"NULL::{sql_type}"
    if sql_type == "VARCHAR":
        return field.cell  # Untrimmed, since the service knows an id by exactly this text.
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
        f"type = '{_MARK}' AND version > {NEWEST_VERSION}": "is of a newer version; upgrade kni",
        f"type IS NULL OR type NOT IN ('{_MARK}', 'event', 'item', 'erasure')": (
            "is not a type of line in an export; export it again"
        ),
    }
    lacks = {
        "a user": "type IN ('event', 'erasure') AND user IS NULL",
        "an item": "type IN ('event', 'item') AND item IS NULL",
        "a time in 'received'": f"type != '{_MARK}' AND NOT coalesce(isfinite(received), false)",
        "a number in 'timestamp'": "NOT isfinite(timestamp)",
        "either a label of 0 or 1 or a rating": """type = 'event' AND (
            (label IS NULL) = (rating IS NULL) OR label NOT IN (0, 1) OR NOT isfinite(rating))""",
    }
    problems |= {condition: f"needs {what}; export it again" for what, condition in lacks.items()}
    return [Refuse(condition, line_type, problem) for condition, problem in problems.items()]
