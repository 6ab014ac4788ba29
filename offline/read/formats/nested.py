"""Finds the values inside columns of objects and arrays, and makes columns and rows of them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..workspace import Workspace, literal
from .table import Field, Table, sample_rows

_MAX_STRUCTURES = 100_000


@dataclass(frozen=True)
class Leaf:
    """Where single values are: a column, the keys within it, and perhaps one array on the way."""

    column: Field
    keys: tuple[str, ...] = ()
    element_keys: tuple[str, ...] | None = None
    """If `keys` lead to an array, the keys within each of its elements."""

    @property
    def name(self) -> str:
        return ".".join([self.column.name, *self.keys, *(self.element_keys or ())])

    @property
    def array(self) -> "Leaf | None":
        return None if self.element_keys is None else Leaf(self.column, self.keys)

    @property
    def text(self) -> str:
        if self.element_keys is None and not self.keys:
            return self.column.text
        if self.element_keys is None:
            return f"json_extract_string({_json(self.column)}, {pointer(self.keys)})"
        # Python writes None where JSON has null.
        return f"nullif(json_extract_string(element, {pointer(self.element_keys)}), 'None')"


@dataclass
class UnnestedTable(Table):
    source: Table
    space: Workspace

    def locate(self, row: int) -> str:
        starts = f"SELECT count(*) FROM {self.scan} WHERE rowid <= {row} AND is_first"
        return self.source.locate(self.space.scalar(starts) - 1)


def pointer(keys: Sequence[str]) -> str:
    """An SQL string with the JSON pointer to these keys."""
    return literal("".join("/" + key.replace("~", "~0").replace("/", "~1") for key in keys))


def find_leaves(space: Workspace, table: Table, columns: Sequence[Field]) -> list[Leaf]:
    """The leaves in all rows of these columns, the shallowest first."""
    structures = ", ".join(f"json_structure({_json(column)})" for column in columns)
    found = space.run(f"""
        SELECT DISTINCT unnest(range({len(columns)})), unnest([{structures}]) FROM {table.scan}
        LIMIT {_MAX_STRUCTURES}
    """)
    leaves = {
        leaf
        for at, structure in found
        if structure and structure[0] in "[{"
        for leaf in _leaves(Leaf(columns[at]), json.loads(structure))
    }
    return sorted(leaves, key=lambda leaf: (leaf.name.count("."), leaf.name, not leaf.array))


def unnested(
    space: Workspace,
    table: Table,
    kept: Sequence[Field],
    added: Mapping[str, Sequence[Leaf]],
    arrays: Sequence[Leaf],
    unless: Leaf | None,
) -> Table:
    """A copy with a row for each element of a row's first filled array among `arrays`.

    Each of the `added` columns takes the first of its leaves that has a value. A row stays one row
    if it has no element, or has a value at `unless`.
    """
    found = (f"json_extract({_json(array.column)}, {pointer(array.keys)})" for array in arrays)
    lists = (f"nullif(TRY_CAST({value} AS JSON[]), [])" for value in found)
    alone = "[NULL]::JSON[]"
    elements = f"coalesce({', '.join([*lists, alone])})"
    if unless:
        elements = f"if(nullif({unless.text}, '') IS NULL, {elements}, {alone})"
    fields = [replace(field, position=at) for at, field in enumerate(kept)]
    fields += (Field(at, name) for at, name in enumerate(added, len(kept)))
    values = [field.cell for field in kept]
    for leaves in added.values():
        texts = (f"nullif({leaf.text}, '')" for leaf in leaves)
        values.append(f"coalesce({', '.join(texts)})")
    cells = (f"{value} AS new_{at}" for at, value in enumerate(values))
    names = ", ".join(field.cell for field in fields)
    space.run(f"""
        CREATE OR REPLACE TABLE unnested ({names}, is_first) AS
        SELECT {", ".join(cells)}, place = 1 FROM (
            SELECT *, unnest(elements) AS element, generate_subscripts(elements, 1) AS place
            FROM (SELECT *, {elements} AS elements FROM {table.scan})
        )
    """)
    table.check_scan()
    sample = sample_rows(space, fields, "unnested")
    return UnnestedTable(table.name, fields, "unnested", sample, table, space)


def _json(column: Field) -> str:
    cell = column.cell
    if column.storage != "text":
        return f"to_json({cell})"
    # pandas writes lists and dicts as Python does, which is how DuckDB writes lists and maps.
    as_map = "TRY_CAST(regexp_replace({}, ''': ', '''=', 'g') AS MAP(VARCHAR, VARCHAR))"
    element = f"coalesce(to_json({as_map.format('part')}), to_json(part))"
    return f"""coalesce(TRY_CAST({cell} AS JSON), CASE
        WHEN prefix({cell}, '{{''') THEN to_json({as_map.format(cell)})
        WHEN prefix({cell}, '[') THEN to_json([{element} FOR part IN TRY_CAST({cell} AS VARCHAR[])])
    END)"""


def _leaves(at: Leaf, structure: Any) -> Iterator[Leaf]:
    """Walks what `json_structure` gives. An array within an array is passed over."""
    match structure:
        case {**members}:
            for key, inner in members.items():
                if at.element_keys is None:
                    yield from _leaves(replace(at, keys=(*at.keys, key)), inner)
                else:
                    yield from _leaves(replace(at, element_keys=(*at.element_keys, key)), inner)
        case [inner] if at.element_keys is None:
            yield from _leaves(replace(at, element_keys=()), inner)
        case str() if structure != "NULL":
            yield at
        case _:
            pass
