"""Loads one file of interactions: which rows count, and what each says about its item."""

import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import replace

from ....common.event_types import Meaning
from ..columns.baskets import basket_id, find_basket
from ..columns.context import context_values, find_context
from ..columns.context_hints import suggest_context
from ..columns.event_types import are_events, find_event_types, note_event_types
from ..columns.ids import guest_ids, is_among, missing_items, other_user_columns, unless_among
from ..columns.log_columns import FEEDBACK, find_log_columns
from ..columns.nested_columns import flattened
from ..columns.quantities import quantities
from ..columns.roles import Columns, describe_columns, holds_json
from ..columns.times import EARLIEST, LATEST, seconds_of_day, unix_seconds
from ..file_kinds import IGNORED, FileKind
from ..formats.detect import wrap_errors
from ..formats.table import Field, Table
from ..messages import listed
from ..workspace import Workspace
from .cancelled_orders import drop_cancelled, find_statuses, is_cancelled
from .feedback import CODES, IS_SKIPPED, meaning_code, stored_columns
from .rules import TOTALS, Loaded, Refuse, Rule, Skip, load, non_data_rules, note_rows

_LABEL_LIKE = re.compile(r"[01](\.0+)?|-1|true|false|yes|no|[tfyn]", re.IGNORECASE)
_SAMPLE_ROWS = 50_000


def load_log(space: Workspace, table: Table, kind: FileKind) -> Loaded:
    """Appends the file to the table `interactions`."""
    with wrap_errors(table.name):
        table = flattened(space, table, kind, space.options.context)
        context = find_context(space, table)
        reserved = context.columns.values()
        columns = find_log_columns(space, table, kind, reserved)
        table = table.with_sample_of(columns["item"])
        rest = replace(table, fields=[field for field in table.fields if field not in reserved])
        free = [field for field in rest.fields if field not in columns.values()]
        others = other_user_columns(table, columns, free)
        users = _user_values(space, columns["user"], others)
        if "basket" not in kind.chosen:
            columns |= find_basket(space, rest, columns, users["user"])
        statuses = find_statuses(rest, kind, columns)
        details = users | ({"cancelled": is_cancelled(statuses)} if statuses else {})
        values = _values(space, table, columns) | details | context_values(space, context)
        no_item = missing_items(table, columns["item"])
        item = unless_among(values["item"], no_item)
        types = find_event_types(space, table, columns, item) if "event" in columns else []
    meanings: dict[str, Meaning] = {event.name: event.meaning for event in types}
    values["meaning"] = meaning_code(values["event"], meanings)
    ids = values["user"], values["item"]
    rest = replace(rest, fields=[field for field in rest.fields if field not in others])
    with wrap_errors(table.name):
        # Only a log with rows that were not clicked can show what a column does to the click rate.
        if "label" in columns or "negative" in meanings.values():
            negative = f"coalesce({values['label']} < 1, {values['meaning']} = {CODES['negative']})"
            suggest_context(space, table.scan, ids, _unused_columns(rest, columns), negative)
        suggest_context(space, table.scan, ids, context.others)
    stored = stored_columns(space, [*columns, *details], meanings.values())
    loaded = load(space, table, "interactions", values, _rules(columns, no_item), stored)
    if statuses and (kept := drop_cancelled(space, loaded, statuses)) != loaded:
        loaded, rest = kept, replace(rest, fields=[f for f in rest.fields if f not in statuses])
    note_rows(space, table, loaded, describe_columns(rest, columns, others))
    note_event_types(space, table.name, types)
    if FEEDBACK & columns.keys() == {"rating"}:
        query = f"SELECT count(*) FROM interactions WHERE {loaded.condition} AND rating IS NULL"
        if unrated := space.scalar(f"{query} AND label"):
            space.notes.add_count(table.name, unrated, "row", "with no rating, read as clicks")
    # An order's flags, such as `Accepts Marketing`, are no labels.
    if not FEEDBACK & columns.keys() and not {"basket", "quantity"} <= columns.keys():
        # Types of event that are read as context no longer say which rows are positive.
        events = [field for field in reserved if are_events(table.sample_of(field))]
        _warn_of_unused_feedback(space, replace(rest, fields=rest.fields + events), kind, columns)
    return loaded


def _user_values(space: Workspace, user: Field, others: list[Field]) -> dict[str, str]:
    """SQL for the user, and for the id to fall back on if the user proves to be a placeholder."""
    if not others:
        return {"user": user.text}
    guests = guest_ids(space.options)
    fallback = f"coalesce({', '.join(unless_among(field.text, guests) for field in others)})"
    return {
        "user": f"coalesce({user.text}, {fallback})",
        "fallback": f"if({is_among(user.text, guests)}, {fallback}, NULL)",
    }


def _unused_columns(table: Table, columns: Columns) -> dict[str, str]:
    """SQL for the text of each column that has a name and single values, but no role."""
    return {
        field.name: field.text
        for field in table.fields
        if field.name and field not in columns.values() and not holds_json(table, field)
    }


def _warn_of_unused_feedback(
    space: Workspace, table: Table, kind: FileKind, columns: Columns
) -> None:
    for field in table.fields:
        cells = set(table.sample_of(field))
        if field in columns.values() or not cells:
            continue
        if all(map(_LABEL_LIKE.fullmatch, cells)):
            role, values = "label", _labels_in(space, table, field)
        else:
            role, values = "event", sorted(cells) if are_events(cells) else []
        if values and role not in kind.chosen:
            text = (
                f"rows count as clicks whatever is in {field}, which holds {listed(values, 4)}; "
                "if it says which are positive, add "
                f"--{role}-column {shlex.quote(field.name or str(field.position + 1))}"
            )
            space.warnings.add(text, table.name, key=(role, field))


def _labels_in(space: Workspace, table: Table, field: Field) -> list[str]:
    """A column's values, if they differ and may all be labels. Clicks can be rare."""
    first = f"(SELECT {field.text} AS text FROM {table.scan} LIMIT {_SAMPLE_ROWS})"
    found = space.run(f"SELECT DISTINCT text FROM {first} WHERE text NOTNULL ORDER BY 1 LIMIT 20")
    values = [text for (text,) in found]
    return values if len(values) > 1 and all(map(_LABEL_LIKE.fullmatch, values)) else []


def _values(space: Workspace, table: Table, columns: Columns) -> dict[str, str]:
    """SQL for the value of each role, which is NULL where the file has no such column."""
    parsers: dict[str, Callable[[Field], str]] = {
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
    if "time of day" in columns:
        found["time"] = f"({found['time']} + {seconds_of_day(columns['time of day'])})"
    return dict.fromkeys(parsers, "NULL::DOUBLE") | found


def _rules(columns: Columns, no_item: Collection[str]) -> list[Rule]:
    refusals: list[Refuse] = []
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
    invalid = " OR ".join(rule.condition for rule in refusals) or "false"
    # A row with no rating is a click, as in the service, but an empty label or event is an error.
    if role := next((role for role in ("label", "event") if role in columns), None):
        missing = "coalesce(label, rating, meaning) IS NULL AND coalesce(quantity, 0) >= 0"
        refusals.append(Refuse(missing, columns[role], f"is no {role}; {_fix(role)}"))
    faulty = " OR ".join(rule.condition for rule in refusals) or "false"
    return [
        *non_data_rules(columns, ["user", "item"], ["label", "rating", "time"]),
        Skip(f"item IS NULL OR {is_among('item', no_item)}", "with no item"),
        Skip(f"user IS NULL AND lower(item) IN {TOTALS}", "of totals"),
        Skip(IS_SKIPPED, "of a skipped event type"),
        Skip(f"quantity < 0 AND ({invalid})", "with a negative quantity and a bad cell"),
        Skip(f"user IS NULL AND ({faulty})", "with no user and a bad cell"),
        *refusals,
    ]


def _fix(role: str) -> str:
    return f"correct it, or leave the column out with --{role}-column {IGNORED}"
