"""Finds the types of event in a file, and checks that the meaning of each is known."""

from collections.abc import Collection
from dataclasses import dataclass

from ....common.errors import InputError
from ....common.event_types import (
    EventLabels,
    Meaning,
    is_click,
    is_non_click,
    is_return,
    meaning_of,
    type_key,
)
from ..formats.table import Table
from ..messages import joined, listed, quoted
from ..workspace import Workspace, literal
from .roles import Columns


@dataclass(frozen=True)
class EventType:
    name: str
    rows: int
    meaning: Meaning
    decides: bool
    """Whether the type matters, because some of its rows have neither a label nor a rating."""

    def __str__(self) -> str:
        overruled = not self.decides and self.meaning in ("positive", "negative")
        meaning = "by label or rating" if overruled else self.meaning
        return f"{self.rows:,} {quoted(self.name)} ({meaning})"


def are_events(cells: Collection[str]) -> bool:
    """Whether at least half of the distinct values are usual types of event."""
    keys = set(map(type_key, cells))
    usual = [key for key in keys if is_click(key) or is_return(key) or is_non_click(key)]
    return bool(usual) and 2 * len(usual) >= len(keys)


def find_event_types(space: Workspace, table: Table, columns: Columns) -> list[EventType]:
    """The distinct types in the event column with their meanings, the commonest first."""
    field, labels = columns["event"], space.options.labels_by_key
    explicit = [columns[role].text for role in ("label", "rating") if role in columns]
    found: list[tuple[str, int, bool]] = space.run(f"""
        SELECT {field.text} AS type, count(*) AS uses,
            bool_or(coalesce({", ".join([*explicit, "NULL"])}) IS NULL)
        FROM {table.scan} WHERE type != {literal(field.header or "")}
        GROUP BY type ORDER BY uses DESC, type
    """)
    if unknown := [name for name, _, decides in found if decides and not _is_known(name, labels)]:
        raise InputError(
            f"{table.name}, {field}: it is not known whether {listed(unknown)} events are "
            "positive; give every type 1, 0 or skip, as in --event-labels 'buy=1,shown=0,*=skip', "
            "or count every row as a click with --event-column none"
        )
    return [
        EventType(name, rows, meaning_of(name, labels), decides) for name, rows, decides in found
    ]


def note_event_types(space: Workspace, file: str, types: Collection[EventType]) -> None:
    """Reports a file's types, and records what each meant."""
    space.event_meanings |= {type_key(event.name): event.meaning for event in types}
    if types:
        events = joined(map(str, types))
        space.notes.append(f"{file}: events are {events}; --event-labels changes what each means")


def _is_known(name: str, labels: EventLabels) -> bool:
    """Only the user knows whether a file's impressions are negatives, or repeat its clicks."""
    given = type_key(name) in labels or "*" in labels
    return given or is_return(name) or (is_click(name) and not labels)
