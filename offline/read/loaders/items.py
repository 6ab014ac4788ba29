"""Reads the items file, and applies to it the catalogue changes that exports carry."""

import time

from ....common.ids import plain_id
from ..columns import ids
from ..file_kinds import ITEMS
from ..formats.detect import open_tables
from ..parsed import Interactions, ItemTable, ItemVectors, Triples, Unchanged
from ..workspace import Workspace
from .item_changes import TEXTS, apply_changes, select_changes
from .item_properties import apply_properties, create_properties
from .item_vectors import merged, with_changes
from .items_file import load_items_file
from .keys import check_overlap

# The columns that hold items' ids, by table.
_ITEM_COLUMNS = {
    **dict.fromkeys(["titles", "unlisted", "exported"], "item"),
    "facts": "head",
    "item_codes": "text",
}


def load_items(space: Workspace, items: str | None, log: Interactions) -> ItemTable | None:
    """Reads the items file at `items`, if any. Later loaders find its ids in the table `titles`."""
    space.run("CREATE TABLE titles (item VARCHAR, title VARCHAR, description VARCHAR)")
    space.run("CREATE TABLE facts (head VARCHAR, relation VARCHAR, tail VARCHAR)")
    space.run("CREATE TABLE unlisted (item VARCHAR)")
    read_at, vectors = None, dict[str, ItemVectors]()
    if items is not None:
        read_at, kind, commas_expected = time.time(), ITEMS.with_choices(space.options), False
        create_properties(space)
        for table in open_tables(space, [items], kind):
            load_items_file(space, table, kind, log, vectors)
            commas_expected |= table.expects_decimal_commas
        apply_properties(space, items, commas_expected=commas_expected)
    if space.float_items:
        for table_name, column in _ITEM_COLUMNS.items():
            space.run(f"UPDATE {table_name} SET {column} = {ids.plain_id(column)}")
        vectors = {
            name: merged(None, ItemVectors(list(map(plain_id, column.items)), column.values))
            for name, column in vectors.items()
        }
    if items is not None:
        fix = ", or choose the column with --items-key"
        check_overlap(space, items, "item", "SELECT item FROM titles", fix)
        if not space.run("FROM titles ANTI JOIN unlisted USING (item) LIMIT 1"):
            text = "every item is hidden; to show them, add --hidden-column none"
            space.warnings.add(text, items)
    latest = ", ".join(f"arg_max({text}, rowid) AS {text}" for text in TEXTS)
    space.run(f"CREATE OR REPLACE TABLE titles AS SELECT item, {latest} FROM titles GROUP BY item")
    select_changes(space, has_file=items is not None)
    unchanged = Unchanged(
        read_at,
        _texts(space, "title"),
        [name for (name,) in space.run("SELECT DISTINCT relation FROM facts ORDER BY 1")],
        [name for (name,) in space.run("SELECT DISTINCT name FROM new_values ORDER BY 1")],
        _facts(space, "FROM facts WHERE relation IN (SELECT name FROM new_values)"),
        _descriptions(space),
        frozenset(item for (item,) in space.run("FROM unlisted")),
    )
    hidden = apply_changes(space)
    titles = _texts(space, "title")
    if not titles and not hidden:
        return None
    facts, vectors = _facts(space, "FROM facts"), with_changes(space, vectors)
    return ItemTable(titles, facts, hidden, unchanged, _descriptions(space), vectors)


def _texts(space: Workspace, name: str) -> dict[str, str | None]:
    return dict(space.run(f"SELECT item, {name} FROM titles ORDER BY item"))


def _descriptions(space: Workspace) -> dict[str, str]:
    return {item: text for item, text in _texts(space, "description").items() if text}


def _facts(space: Workspace, query: str) -> Triples:
    return Triples(*space.fetch_distinct(query, ["head", "relation", "tail"]))
