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
        with self.path.open(encoding="utf-8") as lines:
            records = islice(enumerate(self.dialect.records(lines), 1), self.rows_above, None)
            scanned = (
                f"row {number}" if self.is_sheet else f"line {line}"
                for number, (line, cells) in records
                if len(cells) >= len(self.fields) or len(self.fields) == 1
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
    if others := _other_quotings(path, dialect):
        for quoting in [dialect, *others]:
            attempt = open_in_dialect(space, name, path, kind, quoting)
            space.run(f"SELECT count(c0) FROM {attempt.scan}")
            if attempt.take_reject() is None:
                return attempt
    return table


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
    best = max(dialects, key=evidence)
    if any(evidence(best)[:2]):
        return best
    # Spaces come last, since titles and dates hold them too.
    return Dialect(" ") if any(evidence(Dialect(" "))[:2]) else Dialect(",")


def _splits_evenly(rows: Rows) -> bool:
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return 2 * max(widths.values(), default=0) > len(rows)


def _other_quotings(path: Path, dialect: Dialect) -> list[Dialect]:
    """Other quoting rules to try: some files escape with a backslash, and some never quote."""
    others: list[Dialect] = []
    if dialect.quote and any('"' in block for block in _blocks(path)):
        if any('\\"' in block for block in _blocks(path)):
            others.append(replace(dialect, escape="\\"))
        if dialect.separator in "\t|":
            others.append(replace(dialect, quote="", escape=""))
    return others


def _without_padding(path: Path, target: Path) -> Path:
    """Copies the file with one space in place of each run of spaces that aligns its columns."""
    with target.open("w", encoding="utf-8", newline="") as file:
        for block in _blocks(path):
            padded = "  " in block or "\n " in block or block.startswith(" ")
            file.write(_PADDING.sub("", block) if padded else block)
    return target


def _blocks(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8", newline="\n") as file:
        while block := file.read(_BLOCK_CHARACTERS):
            yield block + file.readline()
