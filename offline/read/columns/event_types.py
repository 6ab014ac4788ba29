"""Decides what each type of event says about its item."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from ....common.errors import InputError
from ..file_kinds import name_key
from ..formats.table import Field, Table
from ..messages import listed, quoted
from ..workspace import Workspace, literal
from .roles import Columns

SKIPPED_EVENT = -1

_CLICKS = re.compile(
    r"(page|product|item|detail)?view(ed|item)?|pv|click(ed)?|(addto)?(cart|wishlist)|buy|order"
    r"|purchased?|transaction|checkout|watch(ed)?|play(ed)?|listen|read|liked?|fav(ou?rite)?"
)
# These values identify a column of events, but only the user knows whether they are negatives.
_OTHER_EVENTS = re.compile(
    r"impression|shown?|display(ed)?|exposure|disliked?|unliked?|skip(ped)?|dismiss(ed)?|hide"
    r"|ignored?|removefromcart|refund(ed)?|return(ed)?|cancel(l?ed)?|viewitemlist"
)
_MEANINGS = {True: "positive", False: "negative", None: "skipped"}


@dataclass(frozen=True)
class EventType:
    name: str
    rows: int
    label: bool | None
    """Whether the type is positive. None means that its rows are skipped."""
    decides: bool
    """Whether the type matters, because some of its rows have neither a label nor a rating."""

    def __str__(self) -> str:
        overruled = not self.decides and self.label is not None
        meaning = "by label or rating" if overruled else _MEANINGS[self.label]
        return f"{self.rows:,} {quoted(self.name)} ({meaning})"


def are_events(cells: Collection[str]) -> bool:
    """Whether at least half of the distinct values are usual types of event."""
    keys = set(map(name_key, cells))
    usual = [key for key in keys if _CLICKS.fullmatch(key) or _OTHER_EVENTS.fullmatch(key)]
    return bool(usual) and 2 * len(usual) >= len(keys)


def find_event_types(space: Workspace, table: Table, columns: Columns) -> list[EventType]:
    """The distinct types in the event column with their labels, the commonest first."""
    field = columns["event"]
    explicit = [columns[role].text for role in ("label", "rating") if role in columns]
    found: list[tuple[str, int, bool]] = space.run(f"""
        SELECT {field.text} AS type, count(*) AS uses,
            bool_or(coalesce({", ".join([*explicit, "NULL"])}) IS NULL)
        FROM {table.scan} WHERE type != {literal(field.header or "")}
        GROUP BY type ORDER BY uses DESC, type
    """)
    given: Mapping[str, bool | None] = {
        name.casefold(): label for name, label in space.options.event_labels.items()
    } or {name.casefold(): True for name, _, _ in found if _CLICKS.fullmatch(name_key(name))}
    unknown = [name for name, _, decides in found if decides and name.casefold() not in given]
    if unknown and "*" not in given:
        raise InputError(
            f"{table.name}, {field}: it is not known whether {listed(unknown)} events are "
            "positive; give every type 1, 0 or skip, as in --event-labels 'buy=1,shown=0,*=skip', "
            "or count every row as a click with --event-column none"
        )
    rest = given.get("*", True)
    return [
        EventType(name, rows, given.get(name.casefold(), rest), decides)
        for name, rows, decides in found
    ]


def event_label(field: Field, types: Collection[EventType]) -> str:
    """SQL for 1, 0 or `SKIPPED_EVENT`, by the type of each event."""

    def among(label: bool | None) -> str:
        names = [literal(event.name) for event in types if event.label is label]
        return f"{field.text} IN ({', '.join(names)})" if names else "false"

    return f"""CASE WHEN {among(True)} THEN 1 WHEN {among(False)} THEN 0
        WHEN {among(None)} THEN {SKIPPED_EVENT} END"""
