"""Finds the columns of an items file that hold ready-made vectors, such as embeddings."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from ..formats.table import Field, Table
from ..workspace import Workspace

MIN_WIDTH = 8
_LIST = re.compile(r"[\[{]([^\[\]{}]*)[\]}]")


def find_vectors(space: Workspace, table: Table, fields: Sequence[Field]) -> dict[Field, int]:
    """Those of `fields` that hold vectors, each with its width."""
    samples = {field: table.sample_of(field) for field in fields}
    # The first rows may be items that have no vector yet.
    if late := [field for field, cells in samples.items() if not set(cells) - {"[]"}]:
        firsts = ", ".join(f"any_value(nullif({field.text}, '[]'))" for field in late)
        [row] = space.run(f"SELECT {firsts} FROM {table.scan}")
        samples |= {field: [cell] for field, cell in zip(late, row, strict=True) if cell}
    return {field: width for field, cells in samples.items() if (width := _width(cells))}


def vector(field: Field) -> str:
    """SQL for the cell as a list, with NULL for each element that is no number."""
    if field.storage == "nested":
        return f"TRY_CAST({field.cell} AS FLOAT[])"
    cell = field.cell
    # NumPy separates numbers by spaces and line breaks, and PostgreSQL writes braces.
    spaced = f"translate({cell}, '[]{{}},' || chr(10) || chr(9), '       ')"
    parts = f"list_filter(string_split({spaced}, ' '), lambda part: part != '')"
    return f"""CASE WHEN prefix({cell}, '[') AND suffix({cell}, ']') AND contains({cell}, ',')
        THEN coalesce(TRY_CAST({cell} AS FLOAT[]), [NULL])
        WHEN {field.text} IS NOT NULL THEN TRY_CAST({parts} AS FLOAT[]) END"""


def _width(cells: list[str]) -> int | None:
    """The length of at least half of the cells, if they are vectors. Others are refused later."""
    parsed = [_numbers(cell) for cell in cells if cell != "[]"]
    lists = [numbers for numbers in parsed if numbers]
    if not lists:
        return None
    [(width, count)] = Counter(map(len, lists)).most_common(1)
    has_fractions = any(n % 1 > 0 for numbers in lists for n in numbers)
    is_usual = width >= MIN_WIDTH and 2 * count >= len(parsed)
    return width if is_usual and has_fractions and not all(map(_are_sizes, lists)) else None


def _numbers(cell: str) -> list[float]:
    match = _LIST.fullmatch(cell)
    parts = match[1].replace(",", " ").split() if match else []
    try:
        return [math.nan if part in ("null", "None") else float(part) for part in parts]
    except ValueError:
        return []


def _are_sizes(numbers: list[float]) -> bool:
    """Shoe sizes rise in halves."""
    return all(a < b for a, b in pairwise(numbers)) and not any(2 * n % 1 for n in numbers)
