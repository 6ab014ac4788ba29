"""Loads one file of interactions: which rows count, and what each says about its item."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

from ....common.errors import InputError
from ....common.event_types import Meaning
from ..columns.baskets import basket_id, find_basket
from ..columns.context import context_values, find_context
from ..columns.context_hints import suggest_context
from ..columns.event_types import are_events, find_event_types, note_event_types
from ..columns.quantities import quantities
from ..columns.roles import Columns, describe_columns, find_columns, holds_json
from ..columns.times import EARLIEST, LATEST, TIME_LIKE, unix_seconds
from ..file_kinds import IGNORED, FileKind, name_key
from ..formats.detect import wrap_errors
from ..formats.table import Field, Table
from ..messages import counted, listed
from ..workspace import Workspace
from .feedback import CODES, IS_SKIPPED, meaning_code, stored_columns
from .rules import Loaded, Refuse, Rule, Skip, load, non_data_rules, required

MAX_UNNAMED_RATING = 10
_FEEDBACK = {"label", "rating", "event"}
_LABEL_LIKE = re.compile(r"[01](\.0+)?|-1|true|false|yes|no|[tfyn]", re.IGNORECASE)
# A column with such a name may hold a product's type, so its values decide whether it is events.
_VAGUE_EVENT_NAMES = frozenset({"type", "kind", "activity", "activitytype", "feedback", "verb"})


def load_log(space: Workspace, table: Table, kind: FileKind) -> Loaded:
    """Appends the file to the table `interactions`."""
    with wrap_errors(table.name):
        context = find_context(space, table)
        reserved = context.columns.values()
        columns = find_columns(table, kind, reserved)
        rest = replace(table, fields=[field for field in table.fields if field not in reserved])
        if not table.has_header:
            columns |= _columns_by_position(space, rest, kind, columns)
        elif not _FEEDBACK & columns.keys() and "event" not in kind.chosen:
            columns |= _events_by_value(rest, columns)
        if "basket" not in kind.chosen:
            columns |= find_basket(space, rest, columns)
        values = _values(space, table, columns) | context_values(space, context)
        types = find_event_types(space, table, columns) if "event" in columns else []
    meanings: dict[str, Meaning] = {event.name: event.meaning for event in types}
    values["meaning"] = meaning_code(values["event"], meanings)
    ids = values["user"], values["item"]
    with wrap_errors(table.name):
        # Only a log with rows that were not clicked can show what a column does to the click rate.
        if "label" in columns or "negative" in meanings.values():
            negative = f"coalesce({values['label']} < 1, {values['meaning']} = {CODES['negative']})"
            suggest_context(space, table.scan, ids, _unused_columns(rest, columns), negative)
        suggest_context(space, table.scan, ids, context.others)
    stored = stored_columns(space, columns, meanings.values())
    loaded = load(space, table, "interactions", values, _rules(columns), stored)
    space.notes.append(f"{table.name}: {loaded}; {describe_columns(rest, columns)}")
    note_event_types(space, table.name, types)
    if _FEEDBACK & columns.keys() == {"rating"}:
        query = f"SELECT count(*) FROM interactions WHERE {loaded.condition} AND rating IS NULL"
        if unrated := space.scalar(f"{query} AND label"):
            rows = counted(unrated, "row")
            space.notes.append(f"{table.name}: {rows} with no rating, read as clicks")
    if not _FEEDBACK & columns.keys():
        # Types of event that are read as context no longer say which rows are positive.
        events = [field for field in reserved if are_events(table.sample_of(field))]
        _warn_of_unused_feedback(space, replace(rest, fields=rest.fields + events), kind, columns)
    return loaded


def _unused_columns(table: Table, columns: Columns) -> dict[str, str]:
    """SQL for the text of each column that has a name and single values, but no role."""
    return {
        field.name: field.text
        for field in table.fields
        if field.name and field not in columns.values() and not holds_json(table, field)
    }


def _events_by_value(table: Table, known: Columns) -> Columns:
    found = [
        field
        for field in table.fields
        if field not in known.values()
        and name_key(field.name) in _VAGUE_EVENT_NAMES
        and are_events(table.sample_of(field))
    ]
    return {"event": found[0]} if len(found) == 1 else {}


def _warn_of_unused_feedback(
    space: Workspace, table: Table, kind: FileKind, columns: Columns
) -> None:
    for field in table.fields:
        cells = set(table.sample_of(field))
        if field in columns.values() or not cells:
            continue
        role = "label" if all(map(_LABEL_LIKE.fullmatch, cells)) else "event"
        if role not in kind.chosen and (role == "label" or are_events(cells)):
            space.warnings.append(
                f"{table.name}: rows count as clicks whatever is in {field}, which holds "
                f"{listed(sorted(cells), 4)}; if it says which are positive, add "
                f"--{role}-column {shlex.quote(field.name or str(field.position + 1))}"
            )


def _columns_by_position(space: Workspace, table: Table, kind: FileKind, known: Columns) -> Columns:
    """Assigns roles without a header: a label or a rating, and a time, follow user and item."""
    if len(table.fields) > 4:
        if {"user", "item"} <= kind.chosen.keys():
            return {}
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


def _values(space: Workspace, table: Table, columns: Columns) -> dict[str, str]:
    """SQL for the value of each role, which is NULL where the file has no such column."""
    parsers: dict[str, Callable[[Field], str]] = {
        "user": lambda field: field.text,
        "item": lambda field: field.text,
        "label": lambda field: (
            f"coalesce(TRY_CAST({field.text} AS BOOLEAN)::DOUBLE, {field.number})"
        ),
        "rating": lambda field: field.number,
        "time": lambda field: unix_seconds(space, table, field),
        "event": lambda field: field.text,
        "quantity": lambda field: quantities(space, table, field),
        "basket": basket_id,
    }
    found = {role: parse(columns[role]) for role, parse in parsers.items() if role in columns}
    return dict.fromkeys(parsers, "NULL::DOUBLE") | found


def _rules(columns: Columns) -> list[Rule]:
    refusals = [required(columns, "item")]
    checks = {
        "label": ("label NOT IN (-1, 0, 1)", "is not a label (0 or 1)"),
        "rating": ("NOT isfinite(rating)", "is not a rating"),
        "quantity": ("NOT isfinite(quantity)", "is not a quantity"),
        "time": (
            f"time NOT BETWEEN {EARLIEST} AND {LATEST}",
            "is not a time (Unix, ISO 8601, or a date in the order of the others or --date-order)",
        ),
    }
    for role, (condition, problem) in checks.items():
        if role in columns:
            refusals.append(Refuse(condition, columns[role], f"{problem}; {_fix(role)}"))
    # Books of orders hold discounts and corrections, which name no item.
    invalid = " OR ".join(rule.condition for rule in refusals)
    # A row with no rating is a click, as in the service, but an empty label or event is an error.
    if role := next((role for role in ("label", "event") if role in columns), None):
        missing = "coalesce(label, rating, meaning) IS NULL AND coalesce(quantity, 0) >= 0"
        refusals.append(Refuse(missing, columns[role], f"is no {role}; {_fix(role)}"))
    return [
        *non_data_rules(columns, ["user", "item"], ["label", "rating", "time"]),
        Skip("user IS NULL", "with no user"),
        Skip(IS_SKIPPED, "of a skipped event type"),
        Skip(f"quantity < 0 AND ({invalid})", "with a negative quantity and a missing or bad cell"),
        *refusals,
    ]


def _fix(role: str) -> str:
    return f"correct it, or leave the column out with --{role}-column {IGNORED}"
