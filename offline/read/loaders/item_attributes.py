"""Turns the cells of an items file into facts: one for each value that a cell lists."""

import re
from collections import defaultdict
from collections.abc import Callable

from ..column_names import name_key
from ..columns.numbers import normalize_numbers
from ..workspace import Workspace, literal

_LIST_NAME = re.compile(
    r".*(tags|genres?|keywords|categories|collections|labels|attributes|actors|authors|colou?rs|sizes)|tag|cast"
)
_NUMBER = re.compile(r"[^\w]*\d[\d.\s]*(,\d+|(,\d{3})+(\.\d+)?)[^\w]*")
_SAMPLE_CELLS = 5000


def add_attribute(
    space: Workspace,
    name: str,
    cells: str,
    *,
    commas_expected: bool,
    locate: Callable[[int], str],
    separator: str | None = None,
) -> None:
    """Adds to `facts` the query `cells`, whose columns are `row`, `item` and `cell`.

    A cell may list values as JSON, as in Python, or with bars, commas or semicolons.
    `locate` says where a row is, for an error.
    """
    split = literal(separator or _find_separator(space, name, cells))
    # WooCommerce puts a backslash before a comma that is part of a value.
    space.run(rf"""
        CREATE OR REPLACE TABLE cells AS
        SELECT row, item, trim(replace(part, chr(31), ',')) AS value FROM (
            SELECT row, item, unnest(coalesce(
                CASE WHEN cell LIKE '[%]' THEN coalesce(
                    TRY_CAST(TRY_CAST(cell AS JSON) AS VARCHAR[]),
                    CASE WHEN cell LIKE '[''%' OR cell LIKE '["%'
                        THEN TRY_CAST(cell AS VARCHAR[]) END
                ) END,
                string_split(replace(cell, '\,', chr(31)), {split})
            )) AS part
            FROM ({cells})
        ) WHERE value != ''
    """)
    distinct = [value for (value,) in space.run("SELECT DISTINCT value FROM cells")]
    normalized = normalize_numbers(
        distinct,
        lambda value: locate(space.scalar("SELECT min(row) FROM cells WHERE value = ?", value)),
        commas_expected=commas_expected,
    )
    space.run(
        """
        INSERT INTO facts
        SELECT item, ?, CASE WHEN raw IS NULL THEN value ELSE clean END AS tail
        FROM cells LEFT JOIN (
            SELECT unnest(?::VARCHAR[]) AS raw, unnest(?::VARCHAR[]) AS clean
        ) ON value = raw
        WHERE tail IS NOT NULL
        """,
        name,
        list(normalized),
        list(normalized.values()),
    )


def _find_separator(space: Workspace, name: str, cells: str) -> str:
    """Commas and semicolons are also punctuation, so the name or the values must show a list."""
    found = space.run(f"""
        SELECT cell FROM ({cells}) WHERE cell NOT LIKE '[%]'
        GROUP BY cell ORDER BY count(*) DESC, hash(cell) LIMIT {_SAMPLE_CELLS}
    """)
    texts = [text for (text,) in found]
    counts = {mark: sum(mark in text for text in texts) for mark in "|;,"}
    # A list with bars or semicolons may hold many commas, so a few of those marks are enough.
    for mark, count in counts.items():
        if count and 4 * count >= max(counts.values()):
            is_named = _LIST_NAME.fullmatch(name_key(name))
            return mark if is_named or _parts_move(texts, mark) else "|"
    return "|"


def _parts_move(texts: list[str], mark: str) -> bool:
    """Whether values come first in one cell and later in another, as `Inc.` and `OR` never do."""
    if all(_NUMBER.fullmatch(text) for text in texts if mark in text):
        return False
    split = [[part.strip().casefold() for part in text.split(mark)] for text in texts]
    places: dict[str, set[bool]] = defaultdict(set)
    for parts in split:
        for at, part in enumerate(parts):
            places[part].add(at == 0)
    alone = {parts[0] for parts in split if len(parts) == 1}
    lists = [parts for parts in split if len(parts) > 1]
    moved = sum(any(len(places[p]) > 1 for p in parts) or alone >= set(parts) for parts in lists)
    return 2 * moved >= len(lists)


def normalized(text: str) -> str:
    """SQL for a title or a value in the form that a person types in a search."""
    return f"replace(nfc_normalize({text}), '\N{NO-BREAK SPACE}', ' ')"
