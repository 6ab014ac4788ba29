"""Finds the column that says when each row happened, where no flag names it."""

import re

from ..column_names import CODE_NAME
from ..file_kinds import Role
from ..formats.table import Field, Table
from ..messages import listed
from ..workspace import Workspace
from .roles import Columns, only_one
from .times import DATE, TIME_OF_DAY

_DAY = re.compile(r"\d{8}|\d+[-/. ]\w+[-/. ]\d+|\w+ \d+, \d+")
_UNIX = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d+)?")
# A spreadsheet counts days from 1900. These are from 2009 to 2031.
_DAY_NUMBER = re.compile(r"4[0-7]\d{3}([.,]\d+)?")
_UNIX_NAME = re.compile(r"time|date|stamp|epoch|created|(^|_)(t|ts|dt|at)$", re.IGNORECASE)
# These dates are about the user or the item.
_OTHER_DATE = re.compile(
    "birth|dob|releas|publish|launch|expir|signup|regist|joined|since|first|last|valid|due"
)


def find_time(space: Workspace, table: Table, role: Role, free: list[Field]) -> Columns:
    """By its name, or else as the only column of dates. A folder's `date=` comes last."""
    own = [field for field in free if not field.in_path]
    ranked = [[own[at] for at in group] for group in role.ranked([field.name for field in own])]
    clocks = [field for group in ranked for field in group if table.holds(field, TIME_OF_DAY)]
    ranked = [[field for field in group if field not in clocks] for group in ranked]
    # A time says more than a day, whatever their names.
    exact = [
        [f for f in group if table.sample_of(f) and not table.holds(f, _DAY)] for group in ranked
    ]
    if named := next(filter(None, [*exact, *ranked]), None):
        in_utc = [field for field in named if field.key.endswith(("utc", "gmt"))]
        field = only_one(table, role, in_utc or named)
    else:
        own = [field for field in own if _may_be_time(field)]
        dates = [field for field in own if _holds_times(table, field)]
        if len(dates) > 1:
            space.warnings.add(
                f"{listed(field.name for field in dates)} hold dates, and none is used; "
                f"name the time of the rows with {role.flag}",
                table.name,
            )
        if not dates and (days := [f.name for f in own if table.holds(f, _DAY_NUMBER)]):
            space.warnings.add(
                f"{listed(days)} may hold a spreadsheet's day numbers, and is not used; "
                "if it is the time of the rows, format it as dates",
                table.name,
            )
        folders = [f for f in free if f.in_path and _may_be_time(f) and _holds_times(table, f)]
        field = next(iter(dates if len(dates) == 1 else folders), None)
    if field and len(clocks) == 1 and table.holds(field, _DAY):
        return {"time": field, "time of day": clocks[0]}
    return {"time": field} if field else {}


def _may_be_time(field: Field) -> bool:
    return not (_OTHER_DATE.search(field.key) or CODE_NAME.search(field.name))


def _holds_times(table: Table, field: Field) -> bool:
    is_unix = bool(_UNIX_NAME.search(field.name)) and table.holds(field, _UNIX)
    return is_unix or table.holds(field, DATE)
