"""Reads pairs of columns in which one names a property and the other gives its value."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ..column_names import DESCRIPTION_NAMES, name_key
from ..columns.hidden import hides
from ..columns.times import unix_seconds
from ..file_kinds import INTERACTIONS, ITEMS
from ..formats.table import Field, Table
from ..messages import listed, quoted
from ..workspace import Workspace, literal
from .item_attributes import add_attribute, normalized
from .private_columns import EMAIL, MIN_EMAIL_SHARE, is_private_name
from .rules import KEPT
from .trade_secrets import is_trade_secret

_STEM = r"(option|attribute|attr|property|prop|meta|feature|field|spec)\d*"
_VALUE = re.compile(rf"(?P<stem>{_STEM})?values?")
_NAME = re.compile(rf"(?P<stem>{_STEM})(name|key|code)?|key")

Pairs = dict[Field, Field]
"""The column of values for each column of names."""


def find_pairs(fields: Sequence[Field]) -> Pairs:
    """Finds `property,value`, and numbered pairs such as `Option1 Name,Option1 Value`."""
    names = {field: found["stem"] for field in fields if (found := _NAME.fullmatch(field.key))}
    pairs: Pairs = {}
    for field in fields:
        if found := _VALUE.fullmatch(field.key):
            partners = [name for name, stem in names.items() if found["stem"] in (stem, None)]
            pairs |= dict.fromkeys(partners[:1], field)
    return pairs


def find_pair_time(fields: Sequence[Field], pairs: Pairs) -> Field | None:
    """The column that dates each value, in a file that has one property on each row."""
    if len(pairs) != 1 or any(map(str.isdigit, next(iter(pairs)).key)):
        return None
    role = INTERACTIONS.role("time")
    dates = [fields[at] for at in role.candidates([field.name for field in fields])]
    return next(iter(dates + [f for f in fields if f.key in ("updatedat", "modifiedat")]), None)


def create_properties(space: Workspace) -> None:
    space.run("CREATE TABLE properties (item VARCHAR, name VARCHAR, cell VARCHAR, time DOUBLE)")


def append_properties(space: Workspace, table: Table, pairs: Pairs, time: Field | None) -> None:
    """Appends from the table `items`, whose columns are all text."""
    as_text = replace(table, scan="items")
    seconds = unix_seconds(space, as_text, replace(time, storage="text")) if time else "NULL"
    for name, value in pairs.items():
        # Shopify gives this option to a product that has no variants.
        space.run(f"""
            INSERT INTO properties SELECT item, {normalized(name.cell)}, {normalized(value.cell)},
                nullif({seconds}, 'NaN')
            FROM items WHERE {KEPT} AND {name.cell} IS NOT NULL
                AND {value.cell} IS DISTINCT FROM 'Default Title'
        """)


def apply_properties(space: Workspace, place: str, *, commas_expected: bool) -> None:
    """Gives each item the latest values of its properties, over all the files at `place`."""
    space.run("""
        CREATE OR REPLACE TABLE properties AS FROM properties
        QUALIFY time IS NOT DISTINCT FROM max(time) OVER (PARTITION BY item, name)
        ORDER BY name, rowid
    """)
    found = space.run(
        """SELECT name, avg(regexp_full_match(cell, ?)::INTEGER) FROM properties
        WHERE cell IS NOT NULL GROUP BY name ORDER BY name""",
        EMAIL.pattern,
    )
    private = [
        name
        for name, emails in found
        if is_private_name(name)
        or emails > MIN_EMAIL_SHARE
        or is_trade_secret(name, (other for other, _ in found))
    ]
    names = [name for name, _ in found if name not in private]
    texts = {names[at]: "title" for at in ITEMS.role("title").candidates(names)}
    texts |= {name: "description" for name in names if name_key(name) in DESCRIPTION_NAMES}

    def locate(row: int) -> str:
        [(name, item)] = space.run("SELECT name, item FROM properties WHERE rowid = ?", row)
        return f"{place}, {quoted(name)} of {quoted(item)}"

    for name in names:
        cells = f"SELECT rowid AS row, item, cell FROM properties WHERE name = {literal(name)}"
        if name in texts:
            space.run(f"INSERT INTO titles (item, {texts[name]}) SELECT item, cell FROM ({cells})")
            continue
        if space.options.hidden_column is None and (test := hides(name, "cell")):
            space.run(f"INSERT INTO unlisted SELECT item FROM ({cells}) WHERE {test}")
        add_attribute(space, name, cells, commas_expected=commas_expected, locate=locate)
    if names:
        space.notes.add(f"the properties are {listed(names)}", place)
    if private:
        space.notes.add(f"left out, since anyone may read an item: {listed(private)}", place)
