"""Reads a field of context, or an attribute of users, as numbers or else as categories."""

import numpy as np

from ....common.values import number_or_nan
from ..formats.table import Field
from ..parsed import Feature
from ..workspace import Workspace
from .numbers import normalize_numbers

_VALUE = Field(0, None)
_STRAY_WORDS = 0.02


def fetch_feature(
    space: Workspace, rows: str, cell: str, name: str, *, commas_expected: bool
) -> Feature:
    """Returns the text column `cell` of `rows`, a table with any WHERE clause, in row order.

    `name` is what errors call it. `commas_expected` says that a file likely has decimal commas.
    """
    value = _VALUE.cell
    source = f"(SELECT rowid AS position, {cell} AS {value} FROM {rows})"
    # DuckDB would read 1_2 as 12, and 1.234 may be over a thousand.
    doubtful = r"_|^-?[1-9]\d{0,2}\.\d{3}$" if commas_expected else "_"
    is_plain = f"isfinite({_VALUE.number}) AND NOT regexp_matches({value}, '{doubtful}')"
    # Plain numbers stay in DuckDB, because millions of them may be distinct.
    if not space.run(f"SELECT 1 FROM {source} WHERE NOT ({is_plain}) LIMIT 1"):
        return space.arrays(f"SELECT coalesce({_VALUE.number}, 'NaN') AS n FROM {source}")["n"]
    text = f"if(lower({value}) IN ('true', 'false'), lower({value}), coalesce({value}, ''))"
    [column] = space.fetch(f"SELECT position, {text} AS feature FROM {source}", ["feature"])
    # Numbers may have separators or currency signs, or `NA` for a missing one.
    filled = list(filter(None, column.values))
    changed = normalize_numbers(filled, lambda _: name, commas_expected=commas_expected)
    texts = [changed.get(value, value) or "" for value in column.values]
    numbers = np.array(list(map(number_or_nan, texts)))
    is_missing = np.array([not text for text in texts])
    # Among many different numbers, a stray word such as "unknown" is a missing one.
    words = np.count_nonzero(~np.isfinite(numbers) & ~is_missing)
    numbers[~np.isfinite(numbers)] = np.nan
    return numbers[column.codes] if words <= len(numbers) * _STRAY_WORDS else column
