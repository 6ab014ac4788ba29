"""Turns a row's label, rating, type and quantity into what the table `interactions` holds.

Logs and exports share these rules, and `store.live.event.LikeRule` has the same for live events.
"""

from collections.abc import Collection, Mapping

from ....common.event_types import Meaning
from ..columns.context import context_columns
from ..workspace import Workspace, literal
from .rules import create_table

CODES: dict[Meaning, int] = {"negative": 0, "positive": 1, "skipped": 2, "return": 3}
"""The values of `meaning` in SQL."""
IS_SKIPPED = f"meaning = {CODES['skipped']}"

_IS_RETURN = f"(meaning = {CODES['return']} OR quantity < 0)"
# A label or a rating takes precedence over what the type or the quantity implies, except a return.
_COLUMNS = f"""user, item, time, if({_IS_RETURN}, NULL, rating) AS rating,
    if({_IS_RETURN}, false, coalesce(label = 1, CASE WHEN rating IS NULL
        THEN coalesce(meaning = {CODES["positive"]}, quantity > 0, true) END)) AS label"""
_DETAILS = {
    "event": ("VARCHAR", "event"),
    "quantity": (
        "DOUBLE",
        f"if({_IS_RETURN}, -abs(coalesce(nullif(quantity, 0), 'inf'::DOUBLE)), quantity)",
    ),
    "basket": ("VARCHAR", "basket"),
    "fallback": ("VARCHAR", "fallback"),
    "cancelled": ("BOOLEAN", "cancelled"),
}


def create_interactions(space: Workspace) -> None:
    types = {"user": "VARCHAR", "item": "VARCHAR", "label": "BOOLEAN", "exported": "BOOLEAN"}
    types |= dict.fromkeys(context_columns(space).values(), "VARCHAR")
    create_table(space, "interactions", types | {"rating": "DOUBLE", "time": "DOUBLE"})


def stored_columns(space: Workspace, given: Collection[str], meanings: Collection[Meaning]) -> str:
    """The list of what to store of a file that has the `given` roles and types of these meanings.

    It is SQL over the roles' names, `meaning` and the context's columns. The table gains a column
    for the type, the quantity or the basket only once a file needs it, so other logs pay nothing.
    """
    stored = [_COLUMNS, *context_columns(space).values()]
    for name, (sql_type, value) in _DETAILS.items():
        if name in given or (name == "quantity" and "return" in meanings):
            space.run(f"ALTER TABLE interactions ADD COLUMN IF NOT EXISTS {name} {sql_type}")
            stored.append(f"{value} AS {name}")
    return ", ".join(stored)


def meaning_code(text: str, meanings: Mapping[str, Meaning]) -> str:
    """SQL for the code of the type that the SQL `text` gives, or NULL if it is not listed."""
    cases = [
        f"WHEN {text} IN ({', '.join(names)}) THEN {code}"
        for wanted, code in CODES.items()
        if (names := [literal(name) for name, meaning in meanings.items() if meaning == wanted])
    ]
    return f"CASE {' '.join(cases)} END" if cases else "NULL::INTEGER"
