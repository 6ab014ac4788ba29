"""Parses a column of times in any common format as Unix seconds."""

import re
from contextlib import suppress
from datetime import datetime

from ....common.errors import InputError
from ..formats.table import Field, Table
from ..messages import quoted
from ..options import DateOrder
from ..workspace import Workspace, literal

# These are the years 1900 and 2200. A value outside them is not taken for a time.
EARLIEST, LATEST = -2_208_988_800, 7_258_118_400
TIME_LIKE = re.compile(r"\d{8,}(\.\d+)?|\d+[-/. ]\w+[-/. ]\d+.*")

_SHORT_DATE = re.compile(r"(\d\d?)[./-](\d\d?)[./-]\d\d")
_OVER_TWELVE = r"(1[3-9]|[23]\d)"
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?")
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
DATE = re.compile(
    rf"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d|\d\d?/\d\d?/\d\d"
    rf"|\d\d\.\d\d\.\d\d|\d\d?[- ]{_MONTH}[- ]\d+|{_MONTH} \d\d?, \d+)([T ]\d\d?:.+)?"
    rf"|{_COMPACT_DATE.pattern}"
)
TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?")
_SPREADSHEET_DAY = re.compile(r"[3-5]\d{4}([.,]\d+)?")
_ISO_IN_UTC = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC|\+00(:00)?)?)?"

_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]
_PLAIN_DATES = [
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d-%b-%y", "%d-%b-%Y"),
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"),
]
_ORDERED_DATES = {
    "day-first": ["%d/%m/%y", "%d/%m/%Y", "%d.%m.%y", "%d.%m.%Y", "%d-%m-%Y"],
    "month-first": ["%m/%d/%y", "%m/%d/%Y", "%m.%d.%y", "%m.%d.%Y", "%m-%d-%Y"],
}


def unix_seconds(space: Workspace, table: Table, field: Field) -> str:
    """SQL for the column's times: NULL where a cell is empty, NaN where it is no time."""
    sample = table.sample_of(field)
    if field.storage == "time":
        return f"epoch_us({field.cell}) / 1e6"
    if table.holds(field, _SPREADSHEET_DAY):
        raise InputError(
            f"{table.name}, {field}: {quoted(sample[0])} may be a spreadsheet's day number or "
            "Unix seconds; format the column as dates, or leave it out with --time-column none"
        )
    if table.holds(field, _COMPACT_DATE):
        parsed = _strptime(f"rpad({field.text}, 14, '0')", ["%Y%m%d%H%M%S"])
    elif field.storage == "text":
        order = space.options.date_order or _find_date_order(space, table, field)
        dates = [*(_ORDERED_DATES[order] if order else []), *_PLAIN_DATES]
        formats = [date + clock for date in dates for clock in _CLOCKS]
        attempts = [_from_number(field.cell), _from_text(field.text, formats)]
        if sample and (usual := _format_of(sample[0], formats)):
            attempts.insert(0, _strptime(field.cell, usual))
        parsed = f"coalesce({', '.join(attempts)})"
    else:
        parsed = _from_number(field.cell)
    return f"coalesce({parsed}, CASE WHEN {field.text} IS NOT NULL THEN 'NaN'::DOUBLE END)"


def seconds_of_day(field: Field) -> str:
    """SQL for a column of times of day: 0 where a cell is empty, NaN where it is no time."""
    formats = ", ".join(literal(clock.strip()) for clock in _CLOCKS if clock)
    seconds = f"epoch(try_strptime({field.text}, [{formats}])::TIME)"
    return f"coalesce({seconds}, if({field.text} IS NULL, 0, 'NaN'::DOUBLE))"


def _from_number(cell: str) -> str:
    """The size tells the unit: seconds, ms, µs and ns do not overlap for times after 1973."""
    number = f"TRY_CAST({cell} AS DOUBLE)"
    return f"""{number} / CASE
        WHEN {number} < 1e11 THEN 1 WHEN {number} < 1e14 THEN 1e3
        WHEN {number} < 1e17 THEN 1e6 ELSE 1e9 END"""


def _from_text(text: str, formats: list[str]) -> str:
    # The cast to TIMESTAMP is fastest, but it gets only UTC, as it drops an offset or a PM.
    return rf"""CASE
        WHEN regexp_full_match({text}, '{_ISO_IN_UTC}') THEN epoch(TRY_CAST({text} AS TIMESTAMP))
        ELSE coalesce(
            CASE WHEN regexp_matches({text}, '^\d{{4}}[-/]') THEN epoch(TRY_CAST(
                regexp_replace({text}, ' ([-+][\d:]+)$', '\1') AS TIMESTAMPTZ)) END,
            {_strptime(text, formats)}
        ) END"""


def _strptime(text: str, formats: list[str]) -> str:
    """Gives NULL before 1900, because %Y reads 26 as the year 26 and another format may fit."""
    seconds = f"epoch(try_strptime({text}, [{', '.join(map(literal, formats))}]))"
    return f"nullif(greatest({seconds}, {EARLIEST}), {EARLIEST})"


def _format_of(example: str, formats: list[str]) -> list[str]:
    """The format that fits, if one does. Trying it first spares most rows all other attempts."""
    for candidate in formats:
        with suppress(ValueError):
            datetime.strptime(example, candidate)
            return [candidate]
    return []


def _find_date_order(space: Workspace, table: Table, field: Field) -> DateOrder | None:
    """The first date that can be read only one way decides for the whole column."""
    sample = table.sample_of(field)
    if sample and not any(map(_SHORT_DATE.match, sample)):
        return None

    def first_date(condition: str) -> re.Match[str] | None:
        dates = f"SELECT {field.text} AS text FROM {table.scan}"
        found = space.run(f"FROM ({dates}) WHERE {condition} LIMIT 1")
        return _SHORT_DATE.match(found[0][0]) if found else None

    unambiguous = rf"^({_OVER_TWELVE}[./-]\d\d?|\d\d?[./-]{_OVER_TWELVE})[./-]\d\d"
    if date := first_date(f"regexp_matches(text, '{unambiguous}')"):
        return "day-first" if int(date[1]) > 12 else "month-first"
    day, month = (f"regexp_extract(text, '^{_SHORT_DATE.pattern}', {at})" for at in (1, 2))
    if date := first_date(f"ltrim({day}, '0') != ltrim({month}, '0')"):
        raise InputError(
            f"{table.name}, {field}: dates such as {quoted(date.string)} may be day-first or "
            "month-first; add --date-order day-first or --date-order month-first"
        )
    return "day-first"  # Every date is like 02/02/2026.
