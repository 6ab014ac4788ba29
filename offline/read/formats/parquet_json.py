"""Opens Parquet and JSON, the formats that name their own columns."""

import glob
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ....common.errors import InputError
from ..file_kinds import FileKind
from ..workspace import Workspace, literal
from .table import SAMPLE_ROWS, Field, Storage, Table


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


def open_parquet(space: Workspace, name: str, path: Path, kind: FileKind) -> Table:
    reader = f"read_parquet({literal(glob.escape(str(path)))}, hive_types_autocast = false)"
    described = space.run(f"DESCRIBE FROM {reader}")
    fields = [Field(at, column[0], _storage(column[1])) for at, column in enumerate(described)]
    return _table(space, name, fields, reader, kind, lines=None)


def open_json(space: Workspace, name: str, path: Path, kind: FileKind, *, is_array: bool) -> Table:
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
    return _table(space, name, fields, reader, kind, lines=None if is_array else path)


def _table(
    space: Workspace,
    name: str,
    fields: list[Field],
    reader: str,
    kind: FileKind,
    lines: Path | None,
) -> Table:
    stored = f"{reader} AS stored({', '.join(field.cell for field in fields)})"
    cells = [
        f"{field.cell}::VARCHAR AS {field.cell}" if field.storage == "text" else field.cell
        for field in fields
    ]
    for choice in [*kind.chosen.values(), *kind.context]:
        inner = _inner_value(fields, choice)
        if inner and space.run(f"SELECT 1 FROM {stored} WHERE {inner} IS NOT NULL LIMIT 1"):
            fields = [*fields, Field(len(fields), choice)]
            cells.append(f"{inner} AS {fields[-1].cell}")
    scan = f"(SELECT {', '.join(cells)} FROM {stored})"
    texts = ", ".join(f"coalesce({field.text}, '')" for field in fields)
    sample = [list(row) for row in space.run(f"SELECT {texts} FROM {scan} LIMIT {SAMPLE_ROWS}")]
    return StructuredTable(name, fields, scan, sample, lines)


def _inner_value(fields: list[Field], path: str) -> str | None:
    """SQL for a field within an object, if `path` is one such as `properties.product_id`."""
    by_name = {field.name: field for field in fields}
    outer, *keys = path.split(".")
    if path in by_name or outer not in by_name:
        return None
    pointer = literal("".join(f"/{key}" for key in keys))
    return f"json_extract_string(TRY_CAST({by_name[outer].cell} AS JSON), {pointer})"


def _storage(sql_type: str) -> Storage:
    if sql_type.endswith("]") or sql_type.startswith(("STRUCT", "MAP")):
        return "nested"
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return "time"
    if sql_type.startswith(("FLOAT", "DOUBLE", "DECIMAL")):
        return "float"
    return "integer" if sql_type.endswith(("INT", "INTEGER")) else "text"
