"""Opens Parquet and JSON, the formats that name their own columns."""

import glob
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ....common.errors import InputError
from ..workspace import Workspace, literal
from .table import Field, Storage, Table, sample_rows


@dataclass
class StructuredTable(Table):
    lines: Path | None
    """The file, if it is JSON Lines, so that errors can give line numbers."""

    def locate(self, row: int) -> str:
        if self.lines is None:
            return f"row {row + 1}"
        with self.lines.open(encoding="utf-8") as file:
            filled = (number for number, line in enumerate(file, 1) if line.strip())
            return f"line {next(islice(filled, row, None))}"


def open_parquet(space: Workspace, name: str, path: Path) -> Table:
    reader = f"read_parquet({literal(glob.escape(str(path)))}, hive_partitioning = false)"
    described = space.run(f"DESCRIBE FROM {reader}")
    fields = [Field(at, column[0], _storage(column[1])) for at, column in enumerate(described)]
    return _table(space, name, fields, reader, lines=None)


def open_json(space: Workspace, name: str, path: Path, *, is_array: bool) -> Table:
    """Every value is read as text, so that no id is taken for a number or a date."""
    shape = "array" if is_array else "newline_delimited"
    file = f"{literal(str(path))}, format = '{shape}', hive_partitioning = false"
    key_lists = space.run(f"SELECT DISTINCT json_keys(json) FROM read_json_objects({file})")
    keys = sorted({key for (found,) in key_lists for key in found or [] if key})
    if not keys:
        raise InputError(f"{name} holds no JSON object with fields; write one object per row")
    columns = ", ".join(f"{literal(key)}: 'VARCHAR'" for key in keys)
    reader = f"read_json({file}, records = true, columns = {{{columns}}})"
    fields = [Field(at, key) for at, key in enumerate(keys)]
    return _table(space, name, fields, reader, lines=None if is_array else path)


def _table(
    space: Workspace, name: str, fields: list[Field], reader: str, lines: Path | None
) -> Table:
    stored = f"{reader} AS stored({', '.join(field.cell for field in fields)})"
    cells = [
        f"{field.cell}::VARCHAR AS {field.cell}" if field.storage == "text" else field.cell
        for field in fields
    ]
    scan = f"(SELECT {', '.join(cells)} FROM {stored})"
    return StructuredTable(name, fields, scan, sample_rows(space, fields, scan), lines)


def _storage(sql_type: str) -> Storage:
    if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
        return "nested"
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return "time"
    if sql_type.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
        return "float"
    return "integer" if sql_type.endswith(("INT", "INTEGER")) else "text"
