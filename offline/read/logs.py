"""Loads one file of interactions: which rows count, and what each says about its item."""

import re
import shlex

from ...common.errors import InputError
from .columns import Columns, describe_columns, find_columns
from .events import SKIPPED_EVENT, are_events, describe_events, event_label, find_event_types
from .formats import blaming
from .loading import Loaded, Refuse, Rule, Skip, filler_rules, load, required
from .roles import IGNORED, Kind, name_key
from .table import Field, Table
from .times import EARLIEST, LATEST, unix_seconds
from .wording import counted, listed
from .workspace import Workspace

_TIME_LIKE = re.compile(r"\d{8,}(\.\d+)?|\d+[-/. ]\w+[-/. ]\d+.*")
_HIGHEST_UNNAMED_RATING = 10
_FEEDBACK = {"label", "rating", "event"}
_LABEL_LIKE = re.compile(r"[01](\.0+)?|-1|true|false|yes|no|[tfyn]", re.IGNORECASE)
# These may as well hold a product's type, so their values decide.
_VAGUE_EVENT_NAMES = frozenset({"type", "kind", "activity", "activitytype", "feedback", "verb"})


def load_log(space: Workspace, table: Table, kind: Kind) -> Loaded:
    """Appends the file to the table `interactions`."""
    columns = find_columns(table, kind)
    with blaming(table.name):
        if not table.has_header:
            columns |= _columns_by_position(space, table, kind, columns)
        elif not _FEEDBACK & columns.keys() and "event" not in kind.chosen:
            columns |= _events_by_value(table, columns)
        values = _values(space, table, columns)
        types = find_event_types(space, table, columns) if "event" in columns else []
    if types:
        values["event"] = event_label(columns["event"], types)
    # What a row says outright comes before what its event type or its quantity implies.
    stored = """user, item, rating, time, coalesce(
        label = 1, CASE WHEN rating IS NULL THEN coalesce(event = 1, quantity > 0, true) END
    ) AS label"""
    loaded = load(space, table, "interactions", values, _rules(columns), stored)
    space.notes.append(f"{table.name}: {loaded}; {describe_columns(table, columns)}")
    if types:
        space.notes.append(f"{table.name}: {describe_events(types)}")
    if _FEEDBACK & columns.keys() == {"rating"}:
        _note_unrated(space, table, loaded)
    if not _FEEDBACK & columns.keys():
        _warn_of_unused_feedback(space, table, kind, columns)
    return loaded


def _events_by_value(table: Table, known: Columns) -> Columns:
    found = [
        field
        for field in table.fields
        if field not in known.values()
        and name_key(field.name) in _VAGUE_EVENT_NAMES
        and are_events(table.sample_of(field))
    ]
    return {"event": found[0]} if len(found) == 1 else {}


def _note_unrated(space: Workspace, table: Table, loaded: Loaded) -> None:
    query = f"SELECT count(*) FROM interactions WHERE {loaded.condition} AND rating IS NULL"
    if unrated := space.scalar(f"{query} AND label"):
        space.notes.append(
            f"{table.name}: {counted(unrated, 'row')} with no rating, read as clicks"
        )


def _warn_of_unused_feedback(space: Workspace, table: Table, kind: Kind, columns: Columns) -> None:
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


def _columns_by_position(space: Workspace, table: Table, kind: Kind, known: Columns) -> Columns:
    """After the user and the item come a label or a rating, and a time."""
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
        if 2 * sum(bool(_TIME_LIKE.fullmatch(cell)) for cell in sample) > len(sample):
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
    if highest is None or highest > _HIGHEST_UNNAMED_RATING:
        at = field.position + 1
        raise InputError(
            f"{table.name} has no header, and {field} holds neither labels nor ratings up to "
            f"{_HIGHEST_UNNAMED_RATING}; say what it is with --quantity-column {at}, "
            f"--rating-column {at} or --event-column {at}, or add --rating-column none"
        )
    return "label" if only_labels else "rating"


def _values(space: Workspace, table: Table, columns: Columns) -> dict[str, str]:
    values = dict.fromkeys(["label", "rating", "time", "event", "quantity"], "NULL::DOUBLE")
    for role, field in columns.items():
        match role:
            case "label":
                values[role] = _label(field)
            case "rating":
                values[role] = field.number
            case "quantity":
                values[role] = _quantity(field)
            case "time":
                values[role] = unix_seconds(space, table, field)
            case "user" | "item":
                values[role] = field.text
            case _:
                pass
    return values


def _label(field: Field) -> str:
    return f"""coalesce(TRY_CAST({field.text} AS BOOLEAN)::DOUBLE, {field.number})"""


def _quantity(field: Field) -> str:
    """Only the sign matters, so it need not be known whether 1,200 has a decimal comma."""
    digits = f"regexp_replace({field.text}, '[,. ]', '', 'g')"
    return f"coalesce(nullif({field.number}, 'NaN'), TRY_CAST({digits} AS DOUBLE), {field.number})"


def _rules(columns: Columns) -> list[Rule]:
    rules = [
        *filler_rules(columns, ["user", "item"], ["label", "rating", "time"]),
        Skip("user IS NULL", "with no user"),
        Skip("quantity < 0", "with a negative quantity"),
        Skip(f"event = {SKIPPED_EVENT}", "of a skipped event type"),
        required(columns, "item"),
    ]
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
            rules.append(Refuse(condition, columns[role], f"{problem}; {_fix(role)}"))
    # A row with no rating is a click, as it is in the service. No label or event is a gap.
    if role := next((role for role in ("label", "event") if role in columns), None):
        silent = "label IS NULL AND rating IS NULL AND event IS NULL"
        rules.append(Refuse(silent, columns[role], f"is no {role}; {_fix(role)}"))
    return rules


def _fix(role: str) -> str:
    return f"correct it, or leave the column out with --{role}-column {IGNORED}"
