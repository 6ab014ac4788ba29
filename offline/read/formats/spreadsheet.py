"""Opens a workbook by writing the chosen sheet out as CSV."""

import csv
from collections.abc import Iterator
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from ....common.errors import InputError
from ..file_kinds import FileKind
from ..messages import first_line, listed, quoted
from ..sources import Source
from ..workspace import Workspace
from .delimited import open_in_dialect
from .dialects import Dialect
from .table import SAMPLE_ROWS, Table


def open_spreadsheet(space: Workspace, source: Source, kind: FileKind) -> Table:
    try:
        with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
    except CalamineError as error:
        raise InputError(
            f"{source.name} is not a workbook that can be opened ({first_line(error)}); "
            "copy it again if it is a zip file, or else save it without a password"
        ) from error
    sheet = sheets[_choose_sheet(source, sheets, kind)]
    path = space.scratch_path()
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(_rows(sheet))
    name = f"{source.name}#{sheet.name}" if len(sheets) > 1 else source.name
    return open_in_dialect(space, name, path, kind, Dialect(","), is_sheet=True)


def _choose_sheet(source: Source, sheets: dict[str, CalamineSheet], kind: FileKind) -> str:
    if source.sheet is not None:
        if source.sheet not in sheets:
            raise InputError(
                f"{source.name} has no sheet {quoted(source.sheet)}; it has {listed(sheets)}"
            )
        return source.sheet
    filled = [name for name, sheet in sheets.items() if sheet.height]
    fitting = [name for name in filled if _has_columns(sheets[name], kind)] or filled
    if not fitting:
        raise InputError(f"{source.name} is empty; export it again")
    if len(fitting) > 1:
        raise InputError(
            f"{source.name} has the sheets {listed(fitting)}; "
            f"name one, as in {source.name}#{fitting[0]}"
        )
    return fitting[0]


def _has_columns(sheet: CalamineSheet, kind: FileKind) -> bool:
    named = map(kind.roles_named, islice(_rows(sheet), SAMPLE_ROWS))
    return any(all(role in roles for role in kind.required) for roles in named)


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    return (list(map(_cell_text, row)) for row in sheet.iter_rows(preserve_errors=True))


def _cell_text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    # A sheet stores the id 17850 as the float 17850.0.
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
