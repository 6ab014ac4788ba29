"""Streams the vectors of an items file into NumPy. They never enter a DuckDB table."""

import numpy as np
from numpy.typing import NDArray

from ....common.errors import InputError
from ..columns.vectors import vector
from ..formats.detect import wrap_errors
from ..formats.table import Field, Table
from ..parsed import ItemVectors
from ..workspace import Workspace
from .rules import KEPT

_BATCH_ROWS = 8192


def add_vectors(
    space: Workspace, table: Table, field: Field, width: int, columns: dict[str, ItemVectors]
) -> None:
    """Adds one column of the file whose rows are in the table `items`."""
    name = field.name or f"column_{field.position + 1}"
    if name in columns and columns[name].width != width:
        raise InputError(
            f"{table.name}, {field}: the vectors have {width} numbers, and those of an earlier "
            f"file have {columns[name].width}; make them all with one model"
        )
    columns[name] = merged(columns.get(name), _read(space, table, field, width))


def _read(space: Workspace, table: Table, field: Field, width: int) -> ItemVectors:
    items = [item for (item,) in space.run(f"SELECT if({KEPT}, item, NULL) FROM items")]
    kept = np.array([item is not None for item in items])
    values = np.empty((len(items), width), np.float32)
    rows: list[int] = []
    start = 0
    with wrap_errors(table.name):
        query = space.db.sql(f"SELECT {vector(field)} FROM {table.scan}")
        for batch in query.to_arrow_reader(_BATCH_ROWS):
            lists = batch.column(0)
            lengths = lists.value_lengths().fill_null(0).to_numpy()
            filled = (lengths > 0) & kept[start : start + len(lists)]
            at = start + np.flatnonzero(filled)
            if (wrong := np.flatnonzero(lengths[filled] != width)).size:
                problem = f"is not a list of {width} numbers, as the column's other vectors are"
                raise _bad_vector(table, field, at[wrong], problem)
            block = lists.filter(filled).flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
            if (wrong := np.flatnonzero(~np.isfinite(block).all(axis=1))).size:
                problem = "holds NaN, or something else that is not a finite number"
                raise _bad_vector(table, field, at[wrong], problem)
            values[len(rows) : len(rows) + len(at)] = block
            rows += at.tolist()
            start += len(lists)
    return ItemVectors([items[row] for row in rows], values[: len(rows)])


def merged(earlier: ItemVectors | None, later: ItemVectors) -> ItemVectors:
    """Each item's last vector. Both have the same width."""
    items, values = later.items, later.values
    if earlier:
        items, values = earlier.items + items, np.concatenate([earlier.values, values])
    last = {item: row for row, item in enumerate(items)}
    return ItemVectors(list(last), values if len(last) == len(items) else values[[*last.values()]])


def with_changes(space: Workspace, columns: dict[str, ItemVectors]) -> dict[str, ItemVectors]:
    """Applies the vectors in the exports, if there is one column for them and they fit it."""
    if len(columns) != 1:
        return columns
    [(name, listed)] = columns.items()
    changes = space.db.execute(f"""
        SELECT item, TRY_CAST(vector AS FLOAT[]) AS numbers FROM changes
        WHERE NOT left_file AND len(numbers) = {listed.width}
            AND list_bool_and([coalesce(isfinite(n), false) FOR n IN numbers])
        ORDER BY seq
    """).fetchnumpy()
    if not len(changes["item"]):
        return columns
    changed = ItemVectors(changes["item"].tolist(), np.stack(list(changes["numbers"])))
    return {name: merged(listed, changed)}


def _bad_vector(table: Table, field: Field, rows: NDArray[np.intp], problem: str) -> InputError:
    return InputError(
        f"{table.name}, {table.locate(int(rows[0]))}, {field}: the cell {problem}; "
        "correct it or leave it empty"
    )
