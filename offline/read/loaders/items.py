"""Reads the items file, and applies to it the catalogue changes that exports carry."""

import time
from math import inf

from ....common.errors import InputError
from ..columns.numbers import AmbiguousNumberError, normalize_numbers
from ..columns.roles import describe_columns, find_columns, find_descriptions
from ..columns.vectors import find_vectors
from ..file_kinds import IGNORED, ITEMS, FileKind
from ..formats.delimited import DelimitedTable
from ..formats.detect import open_tables, wrap_errors
from ..formats.table import Field, Table
from ..messages import listed
from ..parsed import Interactions, ItemTable, ItemVectors, Triples, Unchanged
from ..workspace import Workspace
from .item_changes import TEXTS, apply_changes, select_changes
from .item_vectors import merged, read_vectors, with_changes
from .private_columns import private_columns
from .rules import KEPT, TOTALS, Skip, bad_cell, load_text, non_data_rules, required

_MAX_HEADLINE = 200
# MovieLens publishes its films without a header. In `u.item` each genre is a column of flags.
_U_ITEM_COLUMNS = ["release_date", "video_release_date", "url"]
_U_ITEM_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
]


def load_items(space: Workspace, items: str | None, log: Interactions) -> ItemTable | None:
    """Reads the items file at `items`, if any. Later loaders find its ids in the table `titles`."""
    space.run("CREATE TABLE titles (item VARCHAR, title VARCHAR, description VARCHAR)")
    space.run("CREATE TABLE facts (head VARCHAR, relation VARCHAR, tail VARCHAR)")
    read_at, vectors = None, dict[str, ItemVectors]()
    if items is not None:
        read_at, kind = time.time(), ITEMS.with_choices(space.options)
        for table in open_tables(space, [items], kind):
            _load_file(space, table, kind, log, vectors)
        _check_overlap(space, items)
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


def _load_file(
    space: Workspace,
    table: Table,
    kind: FileKind,
    log: Interactions,
    vectors: dict[str, ItemVectors],
) -> None:
    columns = find_columns(table, kind)
    if not table.has_header and len(table.fields) > 1 and kind.chosen.get("title") != IGNORED:
        columns.setdefault("title", table.fields[1])
    others = [field for field in table.fields if field not in columns.values()]
    descriptions = find_descriptions(table, space.options.description_column, others)
    with wrap_errors(table.name):
        widths = find_vectors(space, table, others)
    others = [field for field in others if field not in [*descriptions, *widths]]
    values = {
        "item": columns["item"].text,
        "title": _normalized_text(columns["title"]) if "title" in columns else "NULL",
    } | {field.cell: _normalized_text(field) for field in others}
    values |= {field.cell: _description(field) for field in descriptions}
    space.run("DROP TABLE IF EXISTS items")
    rules = [
        *non_data_rules(columns, ["item"], list(values)),
        Skip(f"lower(item) IN {TOTALS} AND title IS NULL", "of totals"),
        required(columns, "item"),
    ]
    loaded = load_text(space, table, "items", values, rules)
    attributes = _attribute_names(table, others)
    cells = {field: field.cell for field in [*attributes, *descriptions]}
    if "title" in columns:
        cells[columns["title"]] = "title"
    private = private_columns(space, cells, log)
    attributes = {field: name for field, name in attributes.items() if field not in private}
    columns = {role: field for role, field in columns.items() if field not in private}
    descriptions = [field for field in descriptions if field not in private]
    title = "title" if "title" in columns else "NULL"
    if descriptions and "title" not in columns and "title" not in kind.chosen:
        columns["title"] = min(descriptions, key=lambda f: sum(map(len, table.sample_of(f))) or inf)
        title = _headline(columns["title"].cell)
    joined = f"concat_ws(chr(10), {', '.join(field.cell for field in descriptions) or 'NULL'})"
    space.run(
        f"INSERT INTO titles SELECT item, {title}, nullif({joined}, '') FROM items WHERE {KEPT}"
    )
    for field, width in widths.items():
        name = field.name or f"column_{field.position + 1}"
        if name in vectors and vectors[name].width != width:
            raise InputError(
                f"{table.name}, {field}: the vectors have {width} numbers, and those of an earlier "
                f"file have {vectors[name].width}; make them all with one model"
            )
        vectors[name] = merged(vectors.get(name), read_vectors(space, table, field, width))
    for field, name in attributes.items():
        _add_attribute(space, table, field, name)
    if _is_u_item(table):
        for field, genre in zip(table.fields[-len(_U_ITEM_GENRES) :], _U_ITEM_GENRES, strict=True):
            flagged = f"SELECT item, 'genre', ? FROM items WHERE {KEPT} AND {field.cell} = '1'"
            space.run(f"INSERT INTO facts {flagged}", genre)
    note = f"{table.name}: {loaded}; {describe_columns(table, columns, list_unused=False)}"
    note += f", description from {' and '.join(map(str, descriptions))}" if descriptions else ""
    space.notes.append(
        f"{note}; attributes from {listed(attributes.values())}" if attributes else note
    )
    if private:
        reasons = "; ".join(f"{field}, which {reason}" for field, reason in private.items())
        space.notes.append(f"{table.name}: left out, since anyone may read an item: {reasons}")


def _normalized_text(field: Field) -> str:
    """Normalizes a title or a value, so that it matches what a person types in a search."""
    return f"replace(nfc_normalize({field.text}), '\N{NO-BREAK SPACE}', ' ')"


def _description(field: Field) -> str:
    """SQL for the text. A list of paragraphs becomes lines."""
    lines = f"array_to_string(TRY_CAST(TRY_CAST({field.text} AS JSON) AS VARCHAR[]), chr(10))"
    return f"nullif(coalesce(if(prefix({field.text}, '['), {lines}, NULL), {field.text}), '')"


def _headline(description: str) -> str:
    """SQL for the start of a description without its HTML tags, to serve as a title."""
    plain = rf"regexp_replace({description}, '(</?[a-zA-Z][^>]*>|[\s\x{{a0}}])+', ' ', 'g')"
    return f"nullif(rtrim(left(ltrim(nfc_normalize({plain})), {_MAX_HEADLINE})), '')"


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
    """Adds a column to `facts`. A cell may list values as JSON, as in Python, or with bars."""
    cell = field.cell
    separator = " " if (field.header or "").endswith("_seq") else "|"
    space.run(f"""
        CREATE OR REPLACE TABLE cells AS
        SELECT row, item, trim(part) AS value FROM (
            SELECT rowid AS row, item, unnest(coalesce(
                CASE WHEN {cell} LIKE '[%]' THEN coalesce(
                    TRY_CAST(TRY_CAST({cell} AS JSON) AS VARCHAR[]),
                    CASE WHEN {cell} LIKE '[''%' OR {cell} LIKE '["%'
                        THEN TRY_CAST({cell} AS VARCHAR[]) END
                ) END,
                string_split({cell}, '{separator}')
            )) AS part
            FROM items WHERE {KEPT}
        ) WHERE value != ''
    """)
    distinct = [value for (value,) in space.run("SELECT DISTINCT value FROM cells")]
    try:
        normalized = normalize_numbers(distinct, commas_expected=table.expects_decimal_commas)
    except AmbiguousNumberError as error:
        row = space.scalar("SELECT min(row) FROM cells WHERE value = ?", str(error))
        problem = "may have decimals or thousands; write the column without thousands separators"
        raise bad_cell(space, table, row, field, f"{problem}, or with two decimals") from error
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
