"""Opens CSV and similar text. This module finds the dialect, and DuckDB parses the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from ....common.errors import InputError
from ..file_kinds import FileKind
from ..messages import quoted
from ..workspace import Workspace, literal
from .header import Rows, find_layout, named_header
from .table import SAMPLE_ROWS, Field, Table

# An earlier separator wins a tie: a semicolon file also has commas, and a comma file has bars.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_BLANK_LINE = r'[\s,;:|"]*'
_PADDING = re.compile(r"^ +|(?<= ) +", re.MULTILINE)
_BLOCK_CHARACTERS = 1 << 20
_MAX_REPEATS = 1000  # This is the limit of DuckDB's regular expressions.
_NEITHER_QUOTE_NOR_NEWLINE = bytes(set(range(256)) - set(b'"\n'))
_MALFORMED = {
    "MISSING COLUMNS": "has too few cells; complete it or remove it",
    "TOO MANY COLUMNS": "has too many cells; put quotes around a value that holds the separator",
    "UNQUOTED VALUE": 'has a stray quote; close it, or write it as "" within a quoted value',
}

csv.field_size_limit(2**31 - 1)  # A long cell is for DuckDB to accept or refuse.


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str = '"'
    escape: str = '"'

    def records(self, lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
        """Yields (line number, cells). It is slow, so only samples and error messages use it."""
        reader = csv.reader(
            (line.replace("::", "\x1f") if self.separator == "::" else line for line in lines),
            delimiter=self.separator.replace("::", "\x1f"),
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.escape == "\\" else None,
            skipinitialspace=True,
        )
        line = 1
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1

    def sample(self, path: Path) -> list[list[str]]:
        with path.open(encoding="utf-8") as lines:
            records = self.records(islice(lines, 10 * SAMPLE_ROWS))
            return [cells for _, cells in islice(records, SAMPLE_ROWS)]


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
    dialect = _find_dialect(path, kind)
    if dialect.separator == " ":
        path = _without_padding(path, space.scratch_path())
    table = open_in_dialect(space, name, path, kind, dialect)
    marks = _quote_marks(path) if dialect.quote else set[str]()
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


def _find_dialect(path: Path, kind: FileKind) -> Dialect:
    """The separator that reveals a header or, failing that, splits the rows evenly.

    DuckDB's sniffer knows neither `::` nor spaces, and cannot use the names of the columns.
    """

    def evidence(dialect: Dialect) -> tuple[bool, bool, int]:
        rows = list(filter(any, dialect.sample(path)))
        at = named_header(rows, kind) if rows else None
        names = 0 if at is None else len(kind.roles_named(rows[at]))
        return names >= 2, _splits_evenly(rows), names

    dialects = [Dialect(sep, "", "") if sep == "::" else Dialect(sep) for sep in _SEPARATORS]
    dialects.append(Dialect("\t", "", ""))  # A stray quote may hide the rows from the others.
    best = max(dialects, key=evidence)
    if any(evidence(best)[:2]):
        return best
    # Spaces come last, since titles and dates hold them too.
    return Dialect(" ") if any(evidence(Dialect(" "))[:2]) else Dialect(",")


def _splits_evenly(rows: Rows) -> bool:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return 2 * max(widths.values(), default=0) > len(rows)


def _quote_marks(path: Path) -> set[str]:
    """Whether the file has `any` quotes, some `escaped` by a backslash, and lines left `open`."""
    marks: set[str] = set()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            if b'"' in block:
                unpaired = block.translate(None, _NEITHER_QUOTE_NOR_NEWLINE).replace(b'""', b"")
                found = {"any": True, "escaped": b'\\"' in block, "open": b'"' in unpaired}
                marks |= {mark for mark, is_there in found.items() if is_there}
    return marks


def _without_padding(path: Path, target: Path) -> Path:
    """Copies the file with one space in place of each run of spaces that aligns its columns."""
    with (
        path.open(encoding="utf-8", newline="\n") as source,
        target.open("w", encoding="utf-8", newline="") as file,
    ):
        while block := source.read(_BLOCK_CHARACTERS) + source.readline():
            padded = "  " in block or "\n " in block or block.startswith(" ")
            file.write(_PADDING.sub("", block) if padded else block)
    return target
