"""A file of any format, seen as columns that DuckDB can scan."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Literal, Self

from ..column_names import name_key, plain_name
from ..messages import quoted
from ..workspace import Workspace

SAMPLE_ROWS = 200
# MySQL, PostgreSQL and Hive write this for a missing value. Unlike "NULL", it is never an id.
_NO_VALUE = r"\N"

Storage = Literal["text", "integer", "float", "time", "nested"]


@dataclass(frozen=True)
class Field:
    """One column. Its properties are SQL expressions, NULL where the cell is empty."""

    position: int
    header: str | None
    """None in a file without a header."""
    storage: Storage = "text"
    in_path: bool = False
    """It comes from a folder such as `date=2026-03-01`, and not from the file."""

    @property
    def name(self) -> str:
        return plain_name(self.header or "")

    @property
    def key(self) -> str:
        return name_key(self.name)

    def __str__(self) -> str:
        return f"column {quoted(self.name) if self.name else self.position + 1}"

    @property
    def cell(self) -> str:
        return f"c{self.position}"

    @property
    def text(self) -> str:
        cell = self.cell
        match self.storage:
            case "text":
                # `trim` is slow, and ASCII with no space at either end has no need of it.
                return f"""CASE
                    WHEN strlen({cell}) = length({cell}) AND {cell} >= '!'
                        AND NOT suffix({cell}, ' ') AND {cell} != '{_NO_VALUE}' THEN {cell}
                    WHEN trim({cell}) NOT IN ('', '{_NO_VALUE}') THEN trim({cell})
                END"""
            case "float":  # pandas stores whole numbers as floats, and gaps among them as NaN.
                return rf"nullif(regexp_replace({cell}::VARCHAR, '\.0+$', ''), 'nan')"
            case "nested":
                return f"to_json({cell})::VARCHAR"
            case "integer" | "time":
                return f"{cell}::VARCHAR"

    @property
    def number(self) -> str:
        """The cell as a DOUBLE, which is NaN if its text is not a number."""
        if self.storage == "integer":
            return f"{self.cell}::DOUBLE"
        text = self.cell if self.storage == "text" else self.text
        return rf"""coalesce(
            TRY_CAST({text} AS DOUBLE),
            TRY_CAST(regexp_replace({self.text}, ',(\d\d?|\d{{4,}})$', '.\1') AS DOUBLE),
            CASE WHEN {self.text} IS NOT NULL THEN 'NaN'::DOUBLE END
        )"""


@dataclass
class Table(ABC):
    name: str
    fields: list[Field]
    scan: str
    """SQL to put after FROM. It gives the data rows in order, with columns c0, c1 and so on."""
    sample: list[list[str]]
    """The first data rows."""

    @property
    def has_header(self) -> bool:
        return any(field.header is not None for field in self.fields)

    @property
    def expects_decimal_commas(self) -> bool:
        return False

    def sample_of(self, field: Field) -> list[str]:
        cells = (row[field.position] for row in self.sample if field.position < len(row))
        return [cell for cell in cells if cell not in ("", _NO_VALUE)]

    def holds(self, field: Field, pattern: re.Pattern[str]) -> bool:
        """Whether the column has values in the sample, and all of them match."""
        sample = self.sample_of(field)
        return bool(sample) and all(map(pattern.fullmatch, sample))

    def with_sample_of(self, field: Field) -> Self:
        """Samples only the rows that fill this column, and so no row of totals."""
        rows = [row for row in self.sample if any(row[field.position : field.position + 1])]
        return replace(self, sample=rows or self.sample)

    @abstractmethod
    def locate(self, row: int) -> str:
        """Where a data row, counted from 0, is in the file: "line 7"."""

    def locate_cell(self, field: Field, row: int) -> str:
        return f"{self.name}, {self.locate(row)}, {field}"

    def check_scan(self) -> None:  # noqa: B027 (most formats fail in the scan itself)
        """Refuses the file if the last scan skipped a malformed row."""


def sample_rows(space: Workspace, fields: list[Field], scan: str) -> list[list[str]]:
    texts = ", ".join(f"coalesce({field.text}, '')" for field in fields)
    return [list(row) for row in space.run(f"SELECT {texts} FROM {scan} LIMIT {SAMPLE_ROWS}")]
