"""Finds the column that says which rows were bought together."""

from ..file_kinds import BASKET_NAMES, VAGUE_BASKET_NAMES, name_key
from ..formats.table import Field, Table
from ..workspace import Workspace, literal
from .roles import Columns, holds_json

NO_ID = frozenset(
    {"null", "(null)", "none", "nil", "nan", "na", "n/a", "#n/a", "<na>", "undefined"}
)
"""What exports write for a missing id, in lower case."""

_SAMPLE_ROWS = 100_000
# A few orders may be shared, as when a visitor signs in.
_MAX_USERS_PER_BASKET = 1.2


def find_basket(space: Workspace, table: Table, known: Columns) -> Columns:
    """The first column that has a basket's name and groups a user's items, if there is one.

    A log is usable without its baskets, so several candidates are no error.
    """
    free = [f for f in table.fields if f not in known.values() and not holds_json(table, f)]
    named = (field for names in BASKET_NAMES for field in free if name_key(field.name) in names)
    found = next((field for field in named if _holds_baskets(space, table, field, known)), None)
    return {"basket": found} if found else {}


def basket_id(field: Field) -> str:
    """SQL for the id. Rows that are in no order must not make one basket called "NULL"."""
    blanks = ", ".join(map(literal, sorted(NO_ID | {"-", "(not set)"})))
    text = field.text
    # pandas writes 1001.0 in a column of whole numbers that has gaps.
    return rf"""CASE WHEN suffix({text}, '.0') THEN regexp_replace({text}, '^(\d+)\.0$', '\1')
        WHEN lower({text}) NOT IN ({blanks}) THEN {text} END"""


def _holds_baskets(space: Workspace, table: Table, field: Field, known: Columns) -> bool:
    [(ids, baskets, largest)] = space.run(f"""
        SELECT count(DISTINCT id), count(*), max(items) FROM (
            SELECT id, count(DISTINCT item) AS items FROM (
                SELECT {basket_id(field)} AS id, {known["user"].text} AS who,
                    {known["item"].text} AS item
                FROM {table.scan} WHERE id IS NOT NULL AND who IS NOT NULL LIMIT {_SAMPLE_ROWS}
            ) GROUP BY id, who
        )
    """)
    key = name_key(field.name)
    # A position or a flag has the same few values for every user.
    if key in VAGUE_BASKET_NAMES and baskets > _MAX_USERS_PER_BASKET * ids:
        return False
    # An id that never has two items is that of a line, unless its name leaves no doubt.
    return bool(ids) and (largest > 1 or key in BASKET_NAMES[0])
