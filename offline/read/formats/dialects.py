"""Finds how a text file separates and quotes its cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..file_kinds import FileKind
from .header import Rows, named_header
from .table import SAMPLE_ROWS

# An earlier separator wins a tie: a semicolon file also has commas, and a comma file has bars.
_SEPARATORS = ("::", "\t", ";", ",", "|")
_PADDING = re.compile(r"^ +|(?<= ) +", re.MULTILINE)
_BLOCK_CHARACTERS = 1 << 20
_NEITHER_QUOTE_NOR_NEWLINE = bytes(set(range(256)) - set(b'"\n'))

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


def find_dialect(path: Path, kind: FileKind) -> Dialect:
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


def quote_marks(path: Path) -> set[str]:
    """Whether the file has `any` quotes, some `escaped` by a backslash, and lines left `open`."""
    marks: set[str] = set()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_CHARACTERS) + file.readline():
            if b'"' in block:
                unpaired = block.translate(None, _NEITHER_QUOTE_NOR_NEWLINE).replace(b'""', b"")
                found = {"any": True, "escaped": b'\\"' in block, "open": b'"' in unpaired}
                marks |= {mark for mark, is_there in found.items() if is_there}
    return marks


def without_padding(path: Path, target: Path) -> Path:
    """Copies the file with one space in place of each run of spaces that aligns its columns."""
    with (
        path.open(encoding="utf-8", newline="\n") as source,
        target.open("w", encoding="utf-8", newline="") as file,
    ):
        while block := source.read(_BLOCK_CHARACTERS) + source.readline():
            padded = "  " in block or "\n " in block or block.startswith(" ")
            file.write(_PADDING.sub("", block) if padded else block)
    return target
