"""Loads one items file: finds its key, and what each of its other columns is."""

from functools import partial
from math import inf

from ..columns.hidden import hides
from ..columns.ids import NO_ITEM, unless_among
from ..columns.nested_columns import flattened
from ..columns.roles import (
    Columns,
    describe_columns,
    find_columns,
    find_descriptions,
    flagged_field,
    missing_role,
    usual_fields,
)
from ..columns.vectors import find_vectors
from ..file_kinds import IGNORED, FileKind
from ..formats.delimited import DelimitedTable
from ..formats.detect import wrap_errors
from ..formats.table import Field, Table
from ..messages import listed
from ..parsed import Interactions, ItemVectors
from ..workspace import Workspace
from .item_attributes import add_attribute, normalized
from .item_ids import note_spellings
from .item_properties import append_properties, find_pair_time, find_pairs
from .item_variants import inherit
from .item_vectors import add_vectors
from .keys import find_key
from .private_columns import private_columns
from .rules import KEPT, TOTALS, Loaded, load_cells, note_rows
from .trade_secrets import is_trade_secret

_MAX_HEADLINE = 200
# MovieLens publishes its films without a header. In `u.item` each genre is a column of flags.
_U_ITEM_COLUMNS = ["release_date", "video_release_date", "url"]
_U_ITEM_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
]


def load_items_file(
    space: Workspace,
    table: Table,
    kind: FileKind,
    log: Interactions,
    vectors: dict[str, ItemVectors],
) -> None:
    """Appends to the tables `titles`, `facts`, `properties` and `unlisted`, and to `vectors`."""
    flags = [space.options.items_key, space.options.hidden_column]
    flags += (space.options.description_column or "").split(",")
    with wrap_errors(table.name):
        table = flattened(space, table, kind, list(filter(None, flags)))
        widths = find_vectors(space, table, table.fields)
    fields = [field for field in table.fields if field not in widths]
    descriptions = find_descriptions(table, space.options.description_column, fields)
    loaded = load_cells(space, table, "items", fields)
    columns = _find_key_and_title(space, table, kind, fields)
    if space.options.description_column is None:
        descriptions = [field for field in descriptions if field not in columns.values()]
    others = [field for field in fields if field not in [*columns.values(), *descriptions]]
    inherit(space, fields, columns["item"], columns.get("title"))
    skipped = _set_items(space, columns)

    pairs = find_pairs(others)
    # With one titled row for each item, a song's `key` and its `value` are two attributes.
    one_each = f"SELECT count(*) = count(DISTINCT item) FROM items WHERE {KEPT}"
    if pairs and "title" in columns and space.scalar(one_each):
        pairs = {name: value for name, value in pairs.items() if value.key != "value"}
    time = find_pair_time(others, pairs)
    append_properties(space, table, pairs, time)
    others = [field for field in others if field not in [*pairs, *pairs.values(), time]]
    attributes = _attribute_names(table, others)
    public = [*attributes, *descriptions, *filter(None, [columns.get("title")])]
    private = private_columns(space, {f: f.cell for f in public if f != columns["item"]}, log)
    private |= {
        field: "is the shop's own business"
        for field, name in attributes.items()
        if is_trade_secret(name, attributes.values(), table.sample_of(field))
    }
    attributes = {field: name for field, name in attributes.items() if field not in private}
    descriptions = [field for field in descriptions if field not in private]
    columns = {role: field for role, field in columns.items() if field not in private}

    columns |= _add_texts(space, table, kind, columns.get("title"), descriptions)
    _add_unlisted(space, table, kind, list(attributes))
    _add_attributes(space, table, attributes)
    for field, width in widths.items():
        add_vectors(space, table, field, width, vectors)

    note = describe_columns(table, columns, list_unused=False)
    note += f", description from {' and '.join(map(str, descriptions))}" if descriptions else ""
    note += f"; attributes from {listed(attributes.values())}" if attributes else ""
    note_rows(space, table, Loaded(loaded.rowids, loaded.skipped | skipped), note)
    if private:
        reasons = "; ".join(f"{field}, which {reason}" for field, reason in private.items())
        space.notes.add(f"left out, since anyone may read an item: {reasons}", table.name)


def _find_key_and_title(
    space: Workspace, table: Table, kind: FileKind, fields: list[Field]
) -> Columns:
    if choice := space.options.items_key:
        key = flagged_field(table, choice, "--items-key")
    else:
        named = [field for field in usual_fields(table, kind, "item") if field in fields]
        key = find_key(space, "items", "item_codes", named, fields)
    if key is None:
        raise missing_role(table, kind, kind.required[0], "--items-key")
    # A log may name its items by their titles, so the key may be the title too.
    columns = find_columns(table, kind.only("title"))
    others = [field for field in fields if field != key]
    if others and not table.has_header and "title" not in kind.chosen:
        columns["title"] = others[0]
    return {"item": key} | columns


def _set_items(space: Workspace, columns: Columns) -> dict[str, int]:
    """Fills the column `item`, and drops the rows that have none. Returns their number."""
    key, title = columns["item"].cell, columns["title"].cell if "title" in columns else "NULL"
    is_total = f"lower({key}) IN {TOTALS} AND {title} IS NULL"
    logged = "SELECT text FROM item_codes"
    # An export may write '007, so that a spreadsheet keeps the zeros.
    space.run(f"""
        ALTER TABLE items ADD COLUMN item VARCHAR;
        UPDATE items SET item = if({is_total}, NULL, {unless_among(key, NO_ITEM)});
        UPDATE items SET item = item[2:] WHERE prefix(item, '''') AND item NOT IN ({logged})
            AND (regexp_full_match(item[2:], '[0-9]+') OR item[2:] IN ({logged}))
    """)
    rows = space.scalar(f"UPDATE items SET dropped = 1 WHERE {KEPT} AND item IS NULL")
    note_spellings(space, "items", [KEPT])
    return {"with no item": rows} if rows else {}


def _add_texts(
    space: Workspace, table: Table, kind: FileKind, title: Field | None, descriptions: list[Field]
) -> Columns:
    """Adds to `titles`. Without a title the shortest description serves as one, and is returned."""
    text, stand_in = normalized(title.cell) if title else "NULL", Columns()
    if descriptions and not title and "title" not in kind.chosen:
        shortest = min(descriptions, key=lambda field: sum(map(len, table.sample_of(field))) or inf)
        text, stand_in = _headline(_paragraphs(shortest.cell)), {"title": shortest}
    joined = ", ".join(_paragraphs(field.cell) for field in descriptions) or "NULL"
    space.run(f"""
        INSERT INTO titles SELECT item, {text}, nullif(concat_ws(chr(10), {joined}), '')
        FROM items WHERE {KEPT}
    """)
    return stand_in


def _add_unlisted(space: Workspace, table: Table, kind: FileKind, fields: list[Field]) -> None:
    """An item is hidden if all its rows that say anything are, or the rows of their products."""
    if choice := space.options.hidden_column:
        fields = [] if choice == IGNORED else [flagged_field(table, choice, "--hidden-column")]
    for field in fields:
        if test := hides(field.name, field.cell, flagged=bool(choice)):
            count = space.scalar(f"""
                INSERT INTO unlisted SELECT item FROM items WHERE {KEPT} GROUP BY item
                HAVING bool_and({test} OR coalesce(product_row, -1) IN (
                    SELECT rowid FROM items WHERE {test}
                ))
            """)
            if count:
                text = f"hidden by {field}; --hidden-column none shows them"
                space.notes.add_count(table.name, count, "item", text)


def _add_attributes(space: Workspace, table: Table, attributes: dict[Field, str]) -> None:
    for field, name in attributes.items():
        add_attribute(
            space,
            name,
            f"SELECT rowid AS row, item, {normalized(field.cell)} AS cell FROM items WHERE {KEPT}",
            commas_expected=table.expects_decimal_commas,
            locate=partial(table.locate_cell, field),
            separator=" " if (field.header or "").endswith("_seq") else None,
        )
    if _is_u_item(table):
        for field, genre in zip(table.fields[-len(_U_ITEM_GENRES) :], _U_ITEM_GENRES, strict=True):
            flagged = f"SELECT item, 'genre', ? FROM items WHERE {KEPT} AND {field.cell} = '1'"
            space.run(f"INSERT INTO facts {flagged}", genre)


def _paragraphs(cell: str) -> str:
    """SQL for a description. A list of paragraphs becomes lines."""
    lines = f"array_to_string(TRY_CAST(TRY_CAST({cell} AS JSON) AS VARCHAR[]), chr(10))"
    return f"nullif(coalesce(if(prefix({cell}, '['), {lines}, NULL), {cell}), '')"


def _headline(description: str) -> str:
    """SQL for the start of a description without its HTML tags, to serve as a title."""
    plain = rf"regexp_replace({normalized(description)}, '(</?[a-zA-Z][^>]*>|\s)+', ' ', 'g')"
    return f"nullif(rtrim(left(ltrim({plain}), {_MAX_HEADLINE})), '')"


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
