"""Finds where the table starts in a text file or a sheet, and whether it has a header."""

import re
from collections.abc import Sequence
from statistics import mode

from ..file_kinds import FileKind

Rows = Sequence[Sequence[str]]

_MAX_ROWS_ABOVE = 30
_COMMENT = re.compile(r"[#%]( |$)")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*")


def find_layout(rows: Rows, kind: FileKind) -> tuple[int, list[str | None]]:
    """The index of the first data row, and each column's header, which is None without one.

    `rows` are the file's first rows, of which at least one is not empty.
    """
    at = named_header(rows, kind)
    if at is None:
        at = _table_start(rows)
        if not _looks_like_header(rows[at], rows[at + 1 :]):
            body = [row for row in rows[at:] if any(row)]
            width = min(mode(map(len, body)), max(map(_used_width, body)))
            return at, [None] * width
    return at + 1, list(rows[at][: max(map(_used_width, rows[at:]))])


def named_header(rows: Rows, kind: FileKind) -> int | None:
    """The index of the row with the most known column names, unless they may be chance."""
    scores = [len(kind.roles_named(row)) for row in rows[:_MAX_ROWS_ABOVE]]
    if max(scores) >= 2:
        return scores.index(max(scores))
    # A single name may be a film called "Time", so it counts only in the first full row.
    usual_width = mode(_count_filled(row) for row in rows if any(row))
    for at, row in enumerate(rows[:_MAX_ROWS_ABOVE]):
        if _count_filled(row) >= usual_width and not any(map(_NUMBER.fullmatch, row)):
            if any(role.required for role in kind.roles_named(row)):
                return None if _recurs(row, rows[at + 1 :]) else at
        elif _count_filled(row) >= usual_width:
            break
    return None


def may_be_header(rows: Rows) -> bool:
    """Whether the first row is words that no other row repeats. Both headers and data can be."""
    return len(rows) > 1 and not any(map(_has_digit, rows[0])) and not _recurs(rows[0], rows[1:])


def _table_start(rows: Rows) -> int:
    """The index of the first row that is not empty, a comment or a title in a single cell."""
    filled = [0 if row and _COMMENT.match(row[0]) else _count_filled(row) for row in rows]
    fewest = min(2, max(filled))
    return next(at for at, count in enumerate(filled) if count >= fewest)


def _looks_like_header(row: Sequence[str], below: Rows) -> bool:
    """Whether a row of unknown words is a header: it has words where the others have numbers."""
    if any(map(_NUMBER.fullmatch, row)) or _recurs(row, below):
        return False
    for at, cell in enumerate(row):
        column = [other[at] for other in below if at < len(other) and other[at]]
        all_numbers = all(map(_NUMBER.fullmatch, column))
        only_it_lacks_digits = not _has_digit(cell) and all(map(_has_digit, column))
        if cell and column and (all_numbers or only_it_lacks_digits):
            return True
    return False


def _recurs(row: Sequence[str], below: Rows) -> bool:
    """Whether a cell recurs below. An identical row is ignored, as joined files repeat headers."""
    return any(
        cell and cell == under
        for other in below
        if other != row
        for cell, under in zip(row, other, strict=False)
    )


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _count_filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _used_width(row: Sequence[str]) -> int:
    return max((at + 1 for at, cell in enumerate(row) if cell), default=0)
