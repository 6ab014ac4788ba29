"""Finds the fields that `--context` names, among a file's columns or in its `context` object."""

from dataclasses import dataclass

from ....common.errors import InputError
from ..column_names import name_key
from ..formats.nested import UnnestedTable, pointer
from ..formats.parquet_json import StructuredTable
from ..formats.table import Field, Table
from ..workspace import Workspace
from .roles import holds_json, named_field, nested_hint, numbered_field

SAMPLE_ROWS = 50_000
"""The rows that decide which fields are suggested as context."""
_OBJECT = "context"


@dataclass(frozen=True)
class FileContext:
    """What one file has of the context."""

    values: dict[str, str]
    """SQL for the text of each field that it has, by the name in `--context`."""
    columns: dict[str, Field]
    """Those of the fields that are columns."""
    others: dict[str, str]
    """SQL for the text of the other fields of its `context` object, by key."""


def context_columns(space: Workspace) -> dict[str, str]:
    """The column that stores each field in DuckDB. Users' names stay out of the SQL."""
    return {name: f"context_{at}" for at, name in enumerate(space.options.context)}


def context_values(space: Workspace, found: FileContext) -> dict[str, str]:
    """SQL for each of those columns, which is NULL where the file lacks the field."""
    columns = context_columns(space).items()
    return {column: found.values.get(name, "NULL::VARCHAR") for name, column in columns}


def find_context(space: Workspace, table: Table, *, object_only: bool = False) -> FileContext:
    """A column takes precedence over a field of the object that has the same name."""
    inner = _object_fields(space, table)
    found = FileContext({}, {}, dict(inner))
    for name in space.options.context:
        wanted = name_key(name.removeprefix(f"{_OBJECT}."))
        # Callers of the service may spell one key in several ways.
        keys = [key for key in inner if key == name or (wanted and name_key(key) == wanted)]
        if not object_only and (field := _column(table, name)):
            found.columns[name], found.values[name] = field, field.text
        elif keys:
            found.values[name] = f"coalesce({', '.join(inner[key] for key in keys)})"
        for key in keys:
            found.others.pop(key, None)
    space.context_found |= found.values.keys()
    space.context_choices |= dict.fromkeys(
        [*(field.name for field in table.fields if field.name and not object_only), *inner]
    )
    return found


def _column(table: Table, name: str) -> Field | None:
    field = named_field(table, name, "--context") or numbered_field(table, name)
    if field and holds_json(table, field):
        raise InputError(
            f"{table.name}: {field} holds lists or objects{nested_hint(table)}; "
            "give --context columns of single values"
        )
    return field


def _object_fields(space: Workspace, table: Table) -> dict[str, str]:
    field = next((field for field in table.fields if name_key(field.name) == _OBJECT), None)
    if field is None or not (
        isinstance(table, StructuredTable | UnnestedTable) or holds_json(table, field)
    ):
        return {}
    json = f"TRY_CAST({field.cell} AS JSON)"
    # A field that was asked for may first appear on the last line.
    limit = "" if space.options.context else f"LIMIT {SAMPLE_ROWS}"
    keys = space.run(f"""
        SELECT DISTINCT unnest(json_keys({json})) AS key
        FROM (FROM {table.scan} WHERE {field.cell} IS NOT NULL {limit}) ORDER BY key
    """)
    return {
        key: f"nullif(trim(json_extract_string({json}, {pointer([key])})), '')"
        for (key,) in keys
        if key
    }
