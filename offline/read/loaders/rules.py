"""Copies a file's rows into DuckDB in one pass, under rules that skip or refuse bad rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....common.errors import InputError
from ..columns.ids import plain_id
from ..columns.nested_columns import flattened
from ..columns.roles import Columns, describe_columns, find_columns
from ..file_kinds import FileKind
from ..formats.detect import open_tables, wrap_errors
from ..formats.header import may_be_header
from ..formats.table import Field, Table
from ..messages import counted, listed, quoted
from ..workspace import Workspace, literal

_USED = "used"
KEPT = "dropped = 0"
"""SQL for the rows to use. `dropped` is otherwise the number of the rule that dropped the row."""
TOTALS = "('total', 'totals', 'grand total')"
"""SQL for what a spreadsheet's row of totals has in place of an id, in lower case."""


@dataclass(frozen=True)
class Skip:
    """Rows that meet the condition are left out and counted."""

    condition: str
    reason: str


@dataclass(frozen=True)
class Refuse:
    """A row that meets the condition ends the run. `problem` follows the cell's value."""

    condition: str
    field: Field
    problem: str


Rule = Skip | Refuse


@dataclass(frozen=True)
class Loaded:
    """Where a file's rows are in the target table, and which of them were skipped."""

    rowids: range
    skipped: dict[str, int]

    @property
    def kept(self) -> int:
        return len(self.rowids) - sum(self.skipped.values())

    @property
    def in_file(self) -> str:
        return f"rowid >= {self.rowids.start} AND rowid < {self.rowids.stop}"

    @property
    def condition(self) -> str:
        return f"{self.in_file} AND {KEPT}"

    @property
    def counts(self) -> dict[str, int]:
        return {_USED: self.kept, **self.skipped}

    def __str__(self) -> str:
        return describe_rows(self.counts)


def describe_rows(counts: Mapping[str, int]) -> str:
    """Words `Loaded.counts`, or their sums."""
    reasons = ", ".join(f"{n:,} {reason}" for reason, n in counts.items() if reason != _USED)
    return counted(counts[_USED], "row") + (f" (skipped: {reasons})" if reasons else "")


def note_rows(space: Workspace, table: Table, loaded: Loaded, columns: str) -> None:
    """Files with the same columns share a line."""
    space.notes.add_counts(
        table.name, columns, loaded.counts, lambda counts: f"{describe_rows(counts)}; {columns}"
    )


def create_table(space: Workspace, name: str, types: Mapping[str, str]) -> None:
    """Creates a target for `load`, unless it exists. `types` maps its columns to SQL types."""
    columns = ", ".join(f'"{column}" {sql_type}' for column, sql_type in types.items())
    space.run(f"CREATE TABLE IF NOT EXISTS {name} ({columns}, dropped UTINYINT)")


def load(
    space: Workspace,
    table: Table,
    target: str,
    values: Mapping[str, str],
    rules: Sequence[Rule],
    stored: str = "*",
) -> Loaded:
    """Appends the file's rows to the table `target`.

    `values` maps names to SQL over the file's columns. The rules and `stored`, the list of what
    to store, are SQL over those names. The first rule that a row meets decides.
    """
    start = space.scalar(f"SELECT count(*) FROM {target}")
    named = ", ".join(f'{sql} AS "{name}"' for name, sql in values.items())
    cases = " ".join(f"WHEN {rule.condition} THEN {at}" for at, rule in enumerate(rules, 1))
    with wrap_errors(table.name):
        count = space.scalar(f"""
            INSERT INTO {target} BY NAME SELECT {stored}, CASE {cases} ELSE 0 END AS dropped
            FROM (SELECT {named} FROM {table.scan})
        """)
    table.check_scan()
    caught = space.run(f"""
        SELECT dropped, count(*), min(rowid) - {start} AS first FROM {target}
        WHERE rowid >= {start} AND NOT {KEPT} GROUP BY dropped ORDER BY first
    """)
    skipped: dict[str, int] = {}
    for at, rows, first in caught:
        rule = rules[int(at) - 1]
        if isinstance(rule, Refuse):
            raise bad_cell(space, table, rule.field, first, rule.problem)
        skipped[rule.reason] = rows
    if not table.has_header and may_be_header(table.sample):
        space.warnings.add(
            f"the first row ({listed(table.sample[0], 4)}) is read as data; "
            "if it is a header, remove it or give the columns their usual names",
            table.name,
        )
    return Loaded(range(start, start + count), skipped)


def load_text(
    space: Workspace, table: Table, target: str, values: Mapping[str, str], rules: Sequence[Rule]
) -> Loaded:
    """Like `load`, for a side file: every value is text, and there must be rows."""
    create_table(space, target, dict.fromkeys(values, "VARCHAR"))
    loaded = load(space, table, target, values, rules)
    if not loaded.kept:
        raise InputError(f"{table.name} has a header but no rows; export it again")
    return loaded


def load_cells(space: Workspace, table: Table, target: str, fields: Sequence[Field]) -> Loaded:
    """Replaces the table `target` with the text of these columns, under their names in the scan."""
    values = {field.cell: field.text for field in fields}
    header = (f"{f.cell} = {literal(f.header)}" for f in fields if f.header and not f.in_path)
    rules = [
        Skip(f"coalesce({', '.join(values)}) IS NULL", "empty"),
        Skip(" AND ".join(header) or "false", "repeating the header"),
    ]
    space.run(f"DROP TABLE IF EXISTS {target}")
    return load_text(space, table, target, values, rules)


def bad_cell(space: Workspace, table: Table, field: Field, row: int, problem: str) -> InputError:
    text = space.scalar(f"SELECT {field.text} FROM {table.scan} LIMIT 1 OFFSET {row}")
    value = "an empty cell" if text is None else quoted(text)
    return InputError(f"{table.locate_cell(field, row)}: {value} {problem}")


def non_data_rules(columns: Columns, ids: Sequence[str], others: Sequence[str] = ()) -> list[Rule]:
    """Skips the rows that are not data: empty ones, and the headers of files that were joined."""
    empty = " AND ".join(f'"{name}" IS NULL' for name in [*ids, *others])
    header = " AND ".join(f'"{name}" = {literal(columns[name].header or "")}' for name in ids)
    return [Skip(empty, "empty"), Skip(header, "repeating the header")]


def required(columns: Columns, role: str) -> Refuse:
    return Refuse(f'"{role}" IS NULL', columns[role], f"is no {role}; fill it in or remove the row")


def load_ids(space: Workspace, place: str, kind: FileKind, target: str) -> list[str]:
    """Loads the files at `place`, whose columns are all ids, as in a graph. Returns their names."""
    names: list[str] = []
    kind = kind.with_choices(space.options)
    for opened in open_tables(space, [place], kind):
        table = flattened(space, opened, kind)
        columns = find_columns(table, kind)
        if not table.has_header and len(table.fields) > len(columns) + 1:
            raise InputError(
                f"{table.name} has {len(table.fields)} columns and no header; "
                f"add a header line that names {', '.join(columns)}"
            )
        rules = non_data_rules(columns, list(columns))
        if "user" in columns:
            rules.append(Skip("user IS NULL", "with no user"))
        rules += [required(columns, role) for role in columns]
        plain = {"user", "friend", *(["item", "head", "tail"] if space.float_items else [])}
        values = {
            role: plain_id(field.text) if role in plain else field.text
            for role, field in columns.items()
        }
        loaded = load_text(space, table, target, values, rules)
        note_rows(space, table, loaded, describe_columns(table, columns))
        names.append(table.name)
    return names
