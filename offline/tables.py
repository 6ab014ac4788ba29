"""Writes a job's results as Parquet or CSV."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow.parquet

from ..common.errors import InputError
from ..common.files import drafted

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

Table = Any  # pyarrow has no annotations.


def check_output(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .parquet or .csv, and {out} does not")


def write_table(pages: Iterable[Table], schema: Any, out: Path) -> None:
    """The file appears only once it is whole."""
    out.parent.mkdir(parents=True, exist_ok=True)
    with drafted(out) as draft:
        (_write_csv if out.suffix.lower() == ".csv" else _write_parquet)(pages, schema, draft)


def _write_parquet(pages: Iterable[Table], schema: Any, path: Path) -> None:
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for page in pages:
            writer.write_table(page)


def _write_csv(pages: Iterable[Table], schema: Any, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(schema.names)
        for page in pages:
            columns = (map(_escape_formula, column.to_pylist()) for column in page.columns)
            writer.writerows(zip(*columns, strict=True))


def _escape_formula(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
