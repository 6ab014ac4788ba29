"""Parses a column of quantities, which may have decimal commas or thousands separators."""

from ..formats.table import Field, Table
from ..messages import quoted
from ..workspace import Workspace
from .numbers import DECIMAL_COMMA, DECIMAL_POINT

_MAX_SPELLINGS = 10_000
_SPACES = r"[\s\x{a0}\x{202f}\x{2019}'']"


def quantities(space: Workspace, table: Table, field: Field) -> str:
    """SQL for the column's numbers: NULL where a cell is empty, NaN where it is no number."""
    if field.storage != "text":
        return field.number
    bare = f"regexp_replace(replace({field.text}, '\N{MINUS SIGN}', '-'), '{_SPACES}', '', 'g')"
    # Accounting systems write a negative number as (2) or 2-.
    bare = rf"regexp_replace({bare}, '^\(([\d.,]+)\)$|^([\d.,]+)-$', '-\1\2')"
    is_integer = f"regexp_full_match({field.cell}, '-?[0-9]+')"
    found = space.run(f"""
        SELECT DISTINCT {bare} AS bare FROM {table.scan}
        WHERE NOT {is_integer} AND bare IS NOT NULL ORDER BY bare LIMIT {_MAX_SPELLINGS}
    """)
    if not found:
        return field.number
    readings = [
        (DECIMAL_POINT.pattern, f"replace({bare}, ',', '')"),
        (DECIMAL_COMMA.pattern, f"replace(replace({bare}, '.', ''), ',', '.')"),
    ]
    if _has_decimal_commas(space, table, field, [value for (value,) in found]):
        readings.reverse()
    # Other groupings, such as India's 1,00,000, can only be of thousands.
    readings.append((r"[-+]?\d+(,\d+)+(\.\d+)?", f"replace({bare}, ',', '')"))
    cases = " ".join(
        f"WHEN regexp_full_match({bare}, '{pattern}') THEN TRY_CAST({digits} AS DOUBLE)"
        for pattern, digits in readings
    )
    return f"""coalesce(
        CASE WHEN {is_integer} THEN NULL {cases} END, nullif({field.number}, 'NaN'),
        TRY_CAST(regexp_replace({bare}, '[,.]', '', 'g') AS DOUBLE), {field.number}
    )"""


def _has_decimal_commas(space: Workspace, table: Table, field: Field, values: list[str]) -> bool:
    """The values that can be read only one way decide. Failing those, the file's separator does."""
    points = {value for value in values if DECIMAL_POINT.fullmatch(value)}
    commas = {value for value in values if DECIMAL_COMMA.fullmatch(value)}
    if points != commas:
        return len(commas) > len(points)
    guess = table.expects_decimal_commas
    if doubtful := sorted(value for value in points if "," in value or ("." in value and guess)):
        mark = "comma" if guess else "point"
        space.warnings.add(
            f"{quoted(doubtful[0])} in {field} may have decimals or thousands, and "
            f"the decimal mark is taken to be a {mark}; if it is not, write the column without "
            "thousands separators, or with two decimals",
            table.name,
        )
    return guess
