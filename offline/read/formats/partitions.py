"""Reads the folders of a file's path, such as `event=buy/`, as further columns."""

import re
from dataclasses import replace
from urllib.parse import unquote

from ..column_names import name_key
from ..workspace import literal
from .table import Field, Table

_FOLDER = re.compile(r"(?<![^/\\])(\w+)=([^/\\]*)(?=[/\\])")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__", "NULL"


def with_partitions(table: Table) -> Table:
    """The file's own column of the same name wins. With DuckDB's partitioning it would not."""
    own = {field.key for field in table.fields}
    found = {
        name: "" if value in _NO_VALUE else unquote(value)
        for name, value in _FOLDER.findall(table.name)
        if name_key(name) not in own
    }
    if not found or not table.has_header:
        return table
    width = len(table.fields)
    added = [Field(at, name, in_path=True) for at, name in enumerate(found, width)]
    cells = ", ".join(f"{literal(found[field.name])} AS {field.cell}" for field in added)
    return replace(
        table,
        fields=table.fields + added,
        scan=f"(SELECT *, {cells} FROM {table.scan})",
        sample=[
            [*[*row, *[""] * width][:width], *found.values()] for row in table.sample if any(row)
        ],
    )
