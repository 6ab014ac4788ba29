"""Opens CSV and similar text. DuckDB parses the rows."""

import re
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ....common.errors import InputError
from ..file_kinds import FileKind
from ..messages import quoted
from ..workspace import Workspace, literal
from .dialects import Dialect, find_dialect, quote_marks, without_padding
from .header import find_layout
from .table import Field, Table

_BLANK_LINE = r'[\s,;:|"]*'
_MAX_REPEATS = 1000  # This is the limit of DuckDB's regular expressions.
_MALFORMED = {
    "MISSING COLUMNS": "has too few cells; complete it or remove it",
    "TOO MANY COLUMNS": "has too many cells; put quotes around a value that holds the separator",
    "UNQUOTED VALUE": 'has a stray quote; close it, or write it as "" within a quoted value',
}


@dataclass
class DelimitedTable(Table):
    space: Workspace
    path: Path
    dialect: Dialect
    rows_above: int
    is_sheet: bool

    @property
    def expects_decimal_commas(self) -> bool:
        """Spreadsheets separate cells by semicolons where the comma is the decimal mark."""
        return self.dialect.separator == ";"

    def locate(self, row: int) -> str:
        width = sum(not field.in_path for field in self.fields)
        with self.path.open(encoding="utf-8") as lines:
            records = islice(enumerate(self.dialect.records(lines), 1), self.rows_above, None)
            scanned = (
                f"row {number}" if self.is_sheet else f"line {line}"
                for number, (line, cells) in records
                if len(cells) >= width or width == 1
            )
            return next(islice(scanned, row, None), f"data row {row + 1}")

    def check_scan(self) -> None:
        if reject := self.take_reject():
            position, text, cause = reject
            with self.path.open("rb") as file:
                line = file.read(position).count(b"\n") + 1
            problem = _MALFORMED.get(cause, "cannot be parsed; correct it or remove it")
            raise InputError(f"{self.name}, line {line}: {quoted(text.strip())} {problem}")

    def take_reject(self) -> tuple[int, str, str] | None:
        """The byte offset, text and error type of the first malformed row since the last call."""
        rejects = self.space.run(
            """
            SELECT line_byte_position + len(regexp_extract(csv_line, '^\n*')), csv_line, error_type
            FROM reject_errors WHERE NOT regexp_full_match(csv_line, ?)
            ORDER BY line_byte_position, error_type != 'UNQUOTED VALUE' LIMIT 1
            """,
            _BLANK_LINE,
        )
        self.space.run("DROP TABLE reject_errors; DROP TABLE reject_scans")
        return rejects[0] if rejects else None


def open_delimited(space: Workspace, name: str, path: Path, kind: FileKind) -> DelimitedTable:
    """Opens `path`, a scratch copy in UTF-8 of the file that messages call `name`."""
    dialect = find_dialect(path, kind)
    if dialect.separator == " ":
        path = without_padding(path, space.scratch_path())
    table = open_in_dialect(space, name, path, kind, dialect)
    marks = quote_marks(path) if dialect.quote else set[str]()
    others = [replace(dialect, escape="\\")] if "escaped" in marks else []
    # A file of tabs or bars may never quote. Any other must be valid as it stands.
    if marks and (dialect.separator in "\t|" or ("open" in marks and _valid_rows(table) > 0)):
        unquoted = replace(dialect, quote="", escape="")
        rows = filter(any, unquoted.sample(path)[table.rows_above :])
        others += [unquoted] if all(len(row) >= len(table.fields) for row in rows) else []
    # Two stray quotes make one valid cell of all the rows between them, so the most rows win.
    attempts = [table, *(open_in_dialect(space, name, path, kind, other) for other in others)]
    table = max(attempts, key=_valid_rows) if others else table
    if "open" in marks and table.dialect.quote:
        _warn_of_swallowed_rows(table)
    return table


def _valid_rows(table: DelimitedTable) -> int:
    rows = table.space.scalar(f"SELECT count(*), count(c0) FROM {table.scan}")
    return -1 if table.take_reject() else rows


def _warn_of_swallowed_rows(table: DelimitedTable) -> None:
    """Looks for a cell with a line that would be a whole row."""
    separator, width = re.escape(table.dialect.separator), len(table.fields)
    # Prose has a space after each comma.
    value = rf"([^ \n{separator}][^\n{separator}]*)?"
    row = rf"\n{value}({separator}{value}){{{width - 1}}}(\n|$)"
    cells = ", ".join(field.cell for field in table.fields)
    holds_row = f"contains(cell, chr(10)) AND regexp_matches(cell, {literal(row)})"
    found = f"FROM (SELECT unnest([{cells}]) AS cell FROM {table.scan}) WHERE {holds_row} LIMIT 1"
    for (cell,) in table.space.run(found) if 2 < width <= _MAX_REPEATS else ():
        table.space.warnings.add(
            f"the quoted cell {quoted(cell)} seems to hold whole rows; if its quotes are stray, "
            'write each as "" within a quoted value',
            table.name,
        )


def open_in_dialect(
    space: Workspace,
    name: str,
    path: Path,
    kind: FileKind,
    dialect: Dialect,
    *,
    is_sheet: bool = False,
) -> DelimitedTable:
    rows = dialect.sample(path)
    if not any(map(any, rows)):
        raise InputError(f"{name} is empty; export it again")
    if any("\0" in cell for cell in rows[0]):
        raise InputError(f"{name} is not plain text; if it is UTF-16, add --encoding utf-16")
    first_row, headers = find_layout(rows, kind)
    fields = [Field(at, header) for at, header in enumerate(headers)]
    columns = ", ".join(f"{field.cell}: 'VARCHAR'" for field in fields)
    scan = f"""read_csv(
        {literal(str(path))}, auto_detect = false, header = false, columns = {{{columns}}},
        skip = {first_row}, delim = {literal(dialect.separator)},
        quote = {literal(dialect.quote)}, escape = {literal(dialect.escape)},
        new_line = '\\n', hive_partitioning = false, store_rejects = true
    )"""
    return DelimitedTable(
        name, fields, scan, rows[first_row:], space, path, dialect, first_row, is_sheet
    )
