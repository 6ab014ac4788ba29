"""Top-N for every user, written a page at a time."""

import csv
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.parquet

from ..common.errors import InputError
from ..common.files import drafted
from ..common.iterables import paged
from ..service.engine import Engine
from ..service.requests import BatchRecommend, Recommend
from .progress import Progress

_SCHEMA = pyarrow.schema(
    {
        "user": "string",
        "rank": "int32",
        "item": "string",
        "score": "float64",
        "title": "string",
        "source": "string",
    }
)
_ROWS_PER_PAGE = 100_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

_Table = Any  # pyarrow has no annotations.


def check_output(out: Path) -> None:
    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out must end in .parquet or .csv, and {out} does not")


def recommend_all(engine: Engine, k: int, out: Path, progress: Progress) -> int:
    """Write the file, which appears only once it is whole, and count the users."""
    users = 0

    def pages() -> Iterator[_Table]:
        nonlocal users
        step = max(_ROWS_PER_PAGE // k, 1)
        with progress.counting("Recommending", engine.loaded.manifest.counts["users"]) as advance:
            for page in engine.user_pages():
                yield from (_table(engine, part, k) for part in paged(page, step))
                users += len(page)
                advance(len(page))

    out.parent.mkdir(parents=True, exist_ok=True)
    with drafted(out) as draft:
        (_write_csv if out.suffix.lower() == ".csv" else _write_parquet)(pages(), draft)
    return users


def _table(engine: Engine, users: list[str], k: int) -> _Table:
    [reply] = engine.ask([BatchRecommend(users, Recommend(k=k))])
    owners = np.arange(len(users)).repeat(reply["lengths"])
    columns = {
        "user": pyarrow.array(users).take(owners),
        "rank": np.arange(len(owners)) - owners.searchsorted(owners) + 1,
        "item": reply["items"],
        "score": reply["scores"],
        "title": reply["titles"],
        "source": pyarrow.array(reply["sources"]).take(owners),
    }
    return pyarrow.table(columns, schema=_SCHEMA)


def _write_parquet(pages: Iterable[_Table], path: Path) -> None:
    with pyarrow.parquet.ParquetWriter(path, _SCHEMA) as writer:
        for page in pages:
            writer.write_table(page)


def _write_csv(pages: Iterable[_Table], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(_SCHEMA.names)
        for page in pages:
            columns = (map(_escape_formula, column.to_pylist()) for column in page.columns)
            writer.writerows(zip(*columns, strict=True))


def _escape_formula(cell: Any) -> Any:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
