"""Decides which column plays which role: by flag, by its usual name, or by position."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

from ....common.errors import InputError
from ..column_names import DESCRIPTION_NAMES, name_key
from ..file_kinds import IGNORED, FileKind, Role
from ..formats.parquet_json import StructuredTable
from ..formats.table import Field, Table
from ..messages import counted, listed, quoted

_JSON_VALUE = re.compile(r"""\{(["'].*)?\}|\[\s*(["'{].*|\d+(,.*)?)?\s*\]""", re.DOTALL)
_FIRST_KEY = re.compile(r'\{"([^"]+)":')
_MAX_STEP = 10
_NEVER_CONTEXT = ("user", "item", "label", "rating")

Columns = dict[str, Field]
"""The columns in use, by role."""


def find_columns(table: Table, kind: FileKind, context: Collection[Field] = ()) -> Columns:
    """Raises an InputError if a required role has no column, or a role has several.

    A column in `context` may play the time or another lesser role, but only by its flag.
    """
    chosen = {role.name: field for role in kind.roles if (field := _chosen(table, kind, role))}
    columns = dict(chosen)
    for role in kind.roles:
        if role.name in columns or (kind.chosen.get(role.name) == IGNORED and not role.required):
            continue
        taken = [*columns.values(), *(() if role.name in _NEVER_CONTEXT else context)]
        free = [field for field in table.fields if field not in taken]
        if table.has_header:
            field = _by_name(table, role, free)
        else:
            field = free[0] if role.required and free else None
        if field:
            columns[role.name] = field
        elif role.required:
            raise missing_role(table, kind, role, role.flag)
    _check(table, columns)
    for name in _NEVER_CONTEXT:
        if columns.get(name) in context:
            raise InputError(
                f"{table.name}: {columns[name]} is the {name}, so it cannot be context; take it "
                f"out of --context, or give --{name}-column another column"
                + ("" if name in ("user", "item") else f" or {IGNORED!r}")
            )
    return columns


def describe_columns(
    table: Table, columns: Columns, other_users: Sequence[Field] = (), *, list_unused: bool = True
) -> str:
    ordered = sorted(columns.items(), key=lambda entry: entry[1].position)
    sources = {role: [field, *(other_users if role == "user" else ())] for role, field in ordered}
    text = ", ".join(f"{role} from {' or else '.join(map(str, f))}" for role, f in sources.items())
    unused = [
        field.name or str(field.position + 1)
        for field in table.fields
        if field not in columns.values() and (field.name or table.sample_of(field))
    ]
    if unused and list_unused:
        text += f"; not used: {listed(unused)}"
    return text if table.has_header else f"no header, so {text}"


def holds_json(table: Table, field: Field) -> bool:
    return field.storage == "nested" or table.holds(field, _JSON_VALUE)


def named_field(table: Table, choice: str, flag: str) -> Field | None:
    """The column that a flag names, exactly or else without regard to case and punctuation."""
    named = [field for field in table.fields if field.name == choice.strip()] or [
        field for field in table.fields if field.name and name_key(field.name) == name_key(choice)
    ]
    if len(named) > 1:
        numbers = " and ".join(str(field.position + 1) for field in named)
        raise InputError(
            f"{table.name}: columns {numbers} are both called {quoted(choice)}; "
            f"give {flag} the number of one"
        )
    return named[0] if named else None


def numbered_field(table: Table, choice: str) -> Field | None:
    is_position = choice.isdecimal() and 1 <= int(choice) <= len(table.fields)
    return table.fields[int(choice) - 1] if is_position else None


def find_descriptions(table: Table, choice: str | None, free: list[Field]) -> list[Field]:
    """The columns that `--description-column` names, or else those of `free` with a usual name."""
    if choice is None:
        return [field for field in free if field.key in DESCRIPTION_NAMES]
    flag = "--description-column"
    names = [choice] if named_field(table, choice, flag) else choice.split(",")
    return [flagged_field(table, name.strip(), flag) for name in names if name != IGNORED]


def usual_fields(table: Table, kind: FileKind, role: str) -> list[Field]:
    """The columns of a side file that may be its key by their names, the likeliest first."""
    if not table.has_header:
        return table.fields[:1]
    choice, names = kind.chosen.get(role), [field.name for field in table.fields]
    chosen = named_field(table, choice, kind.role(role).flag) if choice else None
    usual = [table.fields[at] for group in kind.role(role).ranked(names) for at in group]
    return list(dict.fromkeys(filter(None, [chosen, *usual])))


def only_one(table: Table, role: Role, found: list[Field]) -> Field:
    if len(found) > 1:
        names = " and ".join(quoted(field.name) for field in found)
        fix = f"choose one with {role.flag}" if role.has_flag else "rename all but one"
        raise InputError(f"{table.name}: {names} could each be the {role.name} column; {fix}")
    return found[0]


def flagged_field(table: Table, choice: str, flag: str) -> Field:
    if field := named_field(table, choice, flag) or numbered_field(table, choice):
        return field
    raise InputError(
        f"{table.name} has no column {quoted(choice)} for {flag}; {_list_columns(table)}"
    )


def _chosen(table: Table, kind: FileKind, role: Role) -> Field | None:
    choice = kind.chosen.get(role.name)
    if choice is None or choice == IGNORED:
        return None
    if not kind.is_log and role.required:
        return named_field(table, choice, role.flag)
    return flagged_field(table, choice, role.flag)


def _by_name(table: Table, role: Role, free: list[Field]) -> Field | None:
    for fields in ([field for field in free if not field.in_path], free):
        if found := [fields[at] for at in role.candidates([field.name for field in fields])]:
            likely = [field for field in found if not _numbers_rows(table.sample_of(field))]
            return only_one(table, role, likely if role.required and likely else found)
    return None


def _numbers_rows(sample: list[str]) -> bool:
    """Magento's `item_id` counts the lines of orders, beside their `product_id`."""
    numbers = [int(cell) for cell in sample if cell.isdecimal()]
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return len(numbers) == len(sample) and all(0 < step <= _MAX_STEP for step in steps)


def missing_role(table: Table, kind: FileKind, role: Role, flag: str) -> InputError:
    if not table.has_header:
        fix = "it needs the columns " + ", ".join(needed.name for needed in kind.required)
    elif role.has_flag:
        fix = f"say which it is with {flag}"
    else:
        fix = f"rename that column to {quoted(role.name)}"
    if table.has_header and not kind.roles_named([field.name for field in table.fields]):
        fix += ", or add a header line if that row is data"
    return InputError(f"{table.name} has no {role.name} column; {_list_columns(table)}; {fix}")


def _list_columns(table: Table) -> str:
    if table.has_header:
        return f"its columns are {listed(field.name for field in table.fields)}{nested_hint(table)}"
    return f"it has {counted(len(table.fields), 'column')} and no header"


def nested_hint(table: Table) -> str:
    """A hint on how to name a field inside a JSON object, if a column holds objects."""
    if not isinstance(table, StructuredTable):
        return ""
    for field in table.fields:
        if key := next(filter(None, map(_FIRST_KEY.match, table.sample_of(field))), None):
            return f" (name a field within one as in {quoted(f'{field.name}.{key[1]}')})"
    return ""


def _check(table: Table, columns: Columns) -> None:
    role_of: dict[Field, str] = {}
    for role, field in columns.items():
        if role_of.setdefault(field, role) != role:
            raise InputError(
                f"{table.name}: {field} cannot be both the {role_of[field]} and the {role}; "
                "choose another column for one"
            )
        if holds_json(table, field):
            raise InputError(
                f"{table.name}: {field} holds lists or objects{nested_hint(table)}; "
                f"write one {role} per row"
            )
