"""Reads the items file, and applies to it the catalogue changes that exports carry."""

from ...common.errors import InputError
from .columns import Columns, describe_columns, find_columns
from .delimited import DelimitedTable
from .formats import open_tables
from .loading import KEPT, Skip, bad_cell, filler_rules, load, required
from .numbers import AmbiguousNumberError, respell_numbers
from .parsed import ItemTable, Triples
from .roles import IGNORED, ITEMS, Kind
from .table import Field, Table
from .wording import listed
from .workspace import Workspace

# MovieLens publishes its films without a header. In `u.item` each genre is a column of flags.
_U_ITEM_COLUMNS = ["release_date", "video_release_date", "url"]
_U_ITEM_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
]


def gather_catalogue(space: Workspace, items: str | None) -> ItemTable | None:
    """Leaves the listed items in the table `titles`."""
    space.run("CREATE TABLE titles (item VARCHAR, title VARCHAR)")
    space.run("CREATE TABLE facts (head VARCHAR, relation VARCHAR, tail VARCHAR)")
    if items is not None:
        kind = ITEMS.with_choices(space.options)
        for table in open_tables(space, [items], kind):
            _load_items(space, table, kind)
        _check_overlap(space, items)
    _apply_changes(space)
    titles = space.run("""
        SELECT item, last(title ORDER BY rowid) FILTER (title IS NOT NULL)
        FROM titles GROUP BY item ORDER BY item
    """)
    if not titles:
        return None
    facts = space.fetch_distinct("FROM facts", ["head", "relation", "tail"])
    # arg_max passes over the changes that say nothing about hiding.
    hidden = space.run("SELECT item FROM changes GROUP BY item HAVING arg_max(hidden, turn)")
    return ItemTable(dict(titles), Triples(*facts), frozenset(item for (item,) in hidden))


def _load_items(space: Workspace, table: Table, kind: Kind) -> None:
    columns = find_columns(table, kind)
    if not table.has_header and len(table.fields) > 1 and kind.chosen.get("title") != IGNORED:
        columns.setdefault("title", table.fields[1])
    others = [field for field in table.fields if field not in columns.values()]
    values = {
        "item": columns["item"].text,
        "title": _readable(columns["title"]) if "title" in columns else "NULL",
    } | {field.cell: _readable(field) for field in others}
    definitions = ", ".join(f"{name} VARCHAR" for name in values)
    space.run(f"CREATE OR REPLACE TABLE items ({definitions}, verdict UTINYINT)")
    rules = [
        *filler_rules(columns, ["item"], list(values)),
        Skip("lower(item) IN ('total', 'totals', 'grand total') AND title IS NULL", "of totals"),
        required(columns, "item"),
    ]
    loaded = load(space, table, "items", values, rules)
    if not loaded.kept:
        raise InputError(f"{table.name} has a header but no rows; export it again")

    space.run(f"INSERT INTO titles SELECT item, title FROM items WHERE {KEPT}")
    attributes = _attribute_names(table, others)
    for field, name in attributes.items():
        _add_attribute(space, table, field, name)
    if _is_u_item(table):
        for field, genre in zip(table.fields[-len(_U_ITEM_GENRES) :], _U_ITEM_GENRES, strict=True):
            flagged = f"SELECT item, 'genre', ? FROM items WHERE {KEPT} AND {field.cell} = '1'"
            space.run(f"INSERT INTO facts {flagged}", genre)
    space.notes.append(f"{table.name}: {loaded}; {_describe(table, columns, attributes)}")


def _readable(field: Field) -> str:
    """Unlike ids, titles and values must match what a person types in a search or a filter."""
    return f"replace(nfc_normalize({field.text}), '\N{NO-BREAK SPACE}', ' ')"


def _describe(table: Table, columns: Columns, attributes: dict[Field, str]) -> str:
    text = describe_columns(table, columns, list_unused=False)
    return f"{text}; attributes from {listed(attributes.values())}" if attributes else text


def _separator(table: Table) -> str | None:
    return table.dialect.separator if isinstance(table, DelimitedTable) else None


def _is_u_item(table: Table) -> bool:
    width = 2 + len(_U_ITEM_COLUMNS) + len(_U_ITEM_GENRES)
    return not table.has_header and _separator(table) == "|" and len(table.fields) == width


def _attribute_names(table: Table, fields: list[Field]) -> dict[Field, str]:
    if table.has_header:  # A column with no name is a row number that pandas or R wrote.
        return {field: field.name for field in fields if field.name}
    if _is_u_item(table):
        return dict(zip(table.fields[2:], _U_ITEM_COLUMNS, strict=False))
    if _separator(table) == "::" and len(fields) == 1:
        return {fields[0]: "genre"}
    return {field: f"column_{field.position + 1}" for field in fields}


def _add_attribute(space: Workspace, table: Table, field: Field, name: str) -> None:
    cell = field.cell
    between = " " if (field.header or "").endswith("_seq") else "|"
    space.run(f"""
        CREATE OR REPLACE TABLE cells AS
        SELECT row, item, trim(part) AS value FROM (
            SELECT rowid AS row, item, unnest(coalesce(
                CASE WHEN {cell} LIKE '[%]' THEN coalesce(
                    TRY_CAST(TRY_CAST({cell} AS JSON) AS VARCHAR[]),
                    CASE WHEN {cell} LIKE '[''%' OR {cell} LIKE '["%'
                        THEN TRY_CAST({cell} AS VARCHAR[]) END
                ) END,
                string_split({cell}, '{between}')
            )) AS part
            FROM items WHERE {KEPT}
        ) WHERE value != ''
    """)
    distinct = [value for (value,) in space.run("SELECT DISTINCT value FROM cells")]
    try:
        respelled = respell_numbers(distinct, commas_expected=_separator(table) == ";")
    except AmbiguousNumberError as error:
        row = space.scalar("SELECT min(row) FROM cells WHERE value = ?", error.value)
        problem = "may have decimals or thousands; write the column without thousands separators"
        raise bad_cell(space, table, row, field, f"{problem}, or with two decimals") from error
    space.run(
        """
        INSERT INTO facts
        SELECT item, ?, CASE WHEN written IS NULL THEN value ELSE meant END AS tail
        FROM cells LEFT JOIN (
            SELECT unnest(?::VARCHAR[]) AS written, unnest(?::VARCHAR[]) AS meant
        ) ON value = written
        WHERE tail IS NOT NULL
        """,
        name,
        list(respelled),
        list(respelled.values()),
    )


def _check_overlap(space: Workspace, items: str) -> None:
    if not space.scalar("SELECT count(*) FROM titles JOIN used_items USING (item)"):
        here, there = (
            listed(item for (item,) in space.run(f"SELECT item FROM {table} LIMIT 3"))
            for table in ("titles", "used_items")
        )
        raise InputError(
            f"{items} lists none of the items in the interactions: it has {here} and they have "
            f"{there}; spell the ids alike, or choose the column with --item-column"
        )


def _apply_changes(space: Workspace) -> None:
    space.run("""
        CREATE VIEW changes AS
        SELECT item, title, attributes, hidden, row_number() OVER (ORDER BY received, rowid) AS turn
        FROM exported WHERE type = 'item';

        INSERT INTO titles SELECT item, title FROM changes ORDER BY turn;

        CREATE TABLE replaced AS
        SELECT item, entry.key AS name, entry.value AS new_values
        FROM (SELECT item, turn, unnest(map_entries(attributes)) AS entry FROM changes)
        QUALIFY row_number() OVER (PARTITION BY item, name ORDER BY turn DESC) = 1;

        DELETE FROM facts USING replaced WHERE head = item AND relation = name;

        INSERT INTO facts
        FROM (SELECT item, name, unnest(new_values) AS value FROM replaced) WHERE value IS NOT NULL
    """)
