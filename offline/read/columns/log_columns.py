"""Finds the roles of a log's columns, by their names and, where those fail, by their values."""

import re
from collections.abc import Collection
from dataclasses import replace

from ....common.errors import InputError
from ..column_names import names
from ..file_kinds import IGNORED, FileKind
from ..formats.table import Field, Table
from ..messages import quoted
from ..workspace import Workspace
from .event_types import are_events
from .roles import Columns, find_columns
from .time_column import find_time
from .times import TIME_LIKE

MAX_UNNAMED_RATING = 10
_RATING_LIKE = re.compile(r"\d(\.\d+)?|10(\.0)?")
FEEDBACK = {"label", "rating", "event"}
# A column with such a name may hold a product's type, so its values decide whether it is events.
_VAGUE_EVENT_NAMES = frozenset({"type", "kind", "activity", "activitytype", "feedback", "verb"})
_ITEM_TITLES = names("item product lineitem", "", "name", "title")


def find_log_columns(
    space: Workspace, table: Table, kind: FileKind, context: Collection[Field]
) -> Columns:
    """Every role but the basket, unless a flag names that."""
    named = [role.name for role in kind.roles if role.name != "time" or "time" in kind.chosen]
    columns = find_columns(table, kind.only(*named), context)
    fields = [field for field in table.fields if field not in context]
    if "item" not in kind.chosen:
        free = [field for field in fields if field not in columns.values()]
        columns["item"] = _code_or_title(space, table, columns["item"], free)
    rest = replace(table, fields=fields).with_sample_of(columns["item"])
    if not table.has_header:
        return columns | _columns_by_position(space, rest, kind, columns)
    if "time" not in kind.chosen:
        free = [field for field in rest.fields if field not in columns.values()]
        columns |= find_time(space, rest, kind.role("time"), free)
    if not FEEDBACK & columns.keys() and "event" not in kind.chosen:
        columns |= _events_by_value(rest, columns)
    return columns


def _code_or_title(space: Workspace, table: Table, code: Field, free: list[Field]) -> Field:
    """Many shops leave the SKU empty, and know their items by name."""
    titles = (field for field in free if field.key in _ITEM_TITLES)
    title = next((f for f in titles if not all(map(str.isdecimal, table.sample_of(f)))), None)
    if title is None or 2 * len(table.sample_of(code)) >= len(table.sample_of(title)):
        return code
    if not space.run(f"SELECT 1 FROM {table.scan} WHERE {code.text} IS NOT NULL LIMIT 1"):
        space.warnings.add(f"{code} is empty, so the items are known by {title}", table.name)
        return title
    space.warnings.add(
        f"{code} is empty in most of the first rows, which are skipped; "
        f"to keep them, add --item-column {quoted(title.name)}",
        table.name,
    )
    return code


def _events_by_value(table: Table, known: Columns) -> Columns:
    found = [
        field
        for field in table.fields
        if field not in known.values()
        and field.key in _VAGUE_EVENT_NAMES
        and are_events(table.sample_of(field))
    ]
    return {"event": found[0]} if len(found) == 1 else {}


def _columns_by_position(space: Workspace, table: Table, kind: FileKind, known: Columns) -> Columns:
    """Assigns roles without a header: a label or a rating, and a time, follow user and item."""
    if {"user", "item"} <= kind.chosen.keys():
        _warn_of_unread_columns(space, table, kind, known)
        return {}
    if len(table.fields) > 4:
        raise InputError(
            f"{table.name} has {len(table.fields)} columns and no header; "
            "say which is which by number, as in --user-column 1 --item-column 2 --time-column 5"
        )
    found: Columns = {}
    for field in table.fields:
        if field in known.values():
            continue
        sample = table.sample_of(field)
        settled = {*found, *kind.chosen}
        if 2 * sum(bool(TIME_LIKE.fullmatch(cell)) for cell in sample) > len(sample):
            role = "time"
        elif not settled & {"label", "rating", "event", "quantity"}:
            role = _feedback_role(space, table, field)
        elif "time" not in settled and IGNORED not in kind.chosen.values():
            role = "time"
        else:
            continue
        if role not in settled:
            found[role] = field
    return found


def _warn_of_unread_columns(space: Workspace, table: Table, kind: FileKind, known: Columns) -> None:
    for role, values in ("rating", _RATING_LIKE), ("time", TIME_LIKE):
        settled = kind.chosen.keys() & (FEEDBACK if role == "rating" else {role})
        for field in () if settled else table.fields:
            if field not in known.values() and table.holds(field, values):
                text = f"{field} is not used; if it is the {role}, add --{role}-column"
                space.warnings.add(f"{text} {field.position + 1}", table.name)


def _feedback_role(space: Workspace, table: Table, field: Field) -> str:
    [(highest, only_labels)] = space.run(f"""
        SELECT max(number), bool_and(number IN (-1, 0, 1))
        FROM (SELECT {field.number} AS number FROM {table.scan}) WHERE isfinite(number)
    """)
    if highest is None or highest > MAX_UNNAMED_RATING:
        at = field.position + 1
        raise InputError(
            f"{table.name} has no header, and {field} holds neither labels nor ratings up to "
            f"{MAX_UNNAMED_RATING}; say what it is with --quantity-column {at}, "
            f"--rating-column {at} or --event-column {at}, or add --rating-column none"
        )
    return "label" if only_labels else "rating"
