"""Finds the types of event in a file, and checks that the meaning of each is known."""

import shlex
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from ....common.errors import InputError
from ....common.event_types import (
    EventLabels,
    Meaning,
    is_click,
    is_incidental,
    is_non_click,
    is_return,
    meaning_of,
    type_key,
)
from ..formats.table import Table
from ..messages import joined, listed, quoted
from ..workspace import Workspace, literal
from .roles import Columns

_MAX_EXAMPLES = 20


@dataclass(frozen=True)
class EventType:
    name: str
    rows: int
    meaning: Meaning
    decides: bool
    """Whether the type matters, because some of its rows have neither a label nor a rating."""

    @property
    def description(self) -> str:
        overruled = not self.decides and self.meaning in ("positive", "negative")
        return f"{quoted(self.name)} ({'by label or rating' if overruled else self.meaning})"


def are_events(cells: Collection[str]) -> bool:
    """Whether at least half of the distinct values are usual types of event."""
    keys = set(map(type_key, cells))
    usual = [key for key in keys if is_click(key) or is_return(key) or is_non_click(key)]
    return bool(usual) and 2 * len(usual) >= len(keys)


def find_event_types(
    space: Workspace, table: Table, columns: Columns, item: str
) -> list[EventType]:
    """The distinct types in the event column with their meanings, the commonest first.

    Only rows with an item count, for which `item` is the SQL. A page view needs no meaning.
    """
    field, given = columns["event"], dict(space.options.labels_by_key)
    explicit = [columns[role].text for role in ("label", "rating") if role in columns]
    found: list[tuple[str, int, bool]] = space.run(f"""
        SELECT {field.text} AS type, count(*) AS uses,
            bool_or(coalesce({", ".join([*explicit, "NULL"])}) IS NULL)
        FROM {table.scan} WHERE type != {literal(field.header or "")} AND {item} IS NOT NULL
        GROUP BY type ORDER BY uses DESC, type
    """)
    skipped = (type_key(name) for name, _, decides in found if decides and is_incidental(name))
    labels = given if "*" in given else dict.fromkeys(skipped, None) | given
    if unknown := [name for name, _, decides in found if decides and not _is_known(name, given)]:
        usual = (
            f"{type_key(n)}={1 if is_click(n) else 'skip'}" for n, *_ in found if not is_return(n)
        )
        example = shlex.quote(",".join(islice(usual, _MAX_EXAMPLES)))
        raise InputError(
            f"{table.name}, {field}: it is not known whether {listed(unknown)} events are "
            f"positive; give every type 1, 0 or skip, as in --event-labels {example}, "
            "or count every row as a click with --event-column none"
        )
    return [
        EventType(name, rows, meaning_of(name, labels), decides) for name, rows, decides in found
    ]


def note_event_types(space: Workspace, file: str, types: Collection[EventType]) -> None:
    """Reports a file's types, and records what each meant."""
    given = space.options.labels_by_key
    # What a log skips by default keeps its usual meaning in live events.
    space.event_meanings |= {type_key(event.name): meaning_of(event.name, given) for event in types}
    if types:
        counts = {event.description: event.rows for event in types}
        space.notes.add_counts(file, "events", counts, _describe_types)


def _describe_types(counts: Counter[str]) -> str:
    events = joined(f"{rows:,} {description}" for description, rows in counts.most_common())
    return f"events are {events}; --event-labels changes what each means"


def _is_known(name: str, labels: EventLabels) -> bool:
    """Only the user knows whether a file's impressions are negatives, or repeat its clicks."""
    given = type_key(name) in labels or "*" in labels
    return given or is_return(name) or is_incidental(name) or (is_click(name) and not labels)
