"""Reads the attributes of users, without those that identify a person or cannot generalise."""

from ....common.errors import InputError
from ..column_names import name_key
from ..columns.features import fetch_feature
from ..columns.ids import plain_id
from ..columns.nested_columns import flattened
from ..columns.roles import holds_json, usual_fields
from ..file_kinds import USERS, FileKind
from ..formats.detect import open_tables
from ..formats.table import Table
from ..messages import listed, quoted
from ..parsed import Feature, UserTable
from ..workspace import Workspace
from .keys import check_overlap, find_key
from .personal_columns import is_personal_name, reason_to_drop
from .rules import KEPT, TOTALS, Loaded, load_cells, note_rows

_Attributes = dict[str, tuple[str, str]]
"""Each attribute's name and its column in the table `users`, by `name_key`."""


def load_users(space: Workspace, place: str) -> UserTable:
    kind = USERS.with_choices(space.options)
    tables = list(open_tables(space, [place], kind))
    space.run("CREATE TABLE users (id VARCHAR)")
    attributes: _Attributes = {}
    dropped: dict[str, str] = {}
    for table in tables:
        dropped |= _load_file(space, flattened(space, table, kind), kind, attributes)
    check_overlap(space, place, "user", "SELECT id FROM users")
    space.run("""
        CREATE OR REPLACE TABLE users AS FROM users WHERE id NOT IN (SELECT who FROM erasures)
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY rowid DESC) = 1 ORDER BY id
    """)
    commas = any(table.expects_decimal_commas for table in tables)
    kept: dict[str, Feature] = {}
    for name, cell in attributes.values():
        called = f"{place}, column {quoted(name)}"
        feature = fetch_feature(space, "users", cell, called, commas_expected=commas)
        if reason := reason_to_drop(name, feature):
            dropped[name] = reason
        else:
            kept[name] = feature
    if dropped:
        reasons = "; ".join(f"{quoted(name)}, which {why}" for name, why in dropped.items())
        space.notes.add(f"left out {reasons}", place)
    return UserTable([user for (user,) in space.run("SELECT id FROM users")], kept)


def _load_file(
    space: Workspace, table: Table, kind: FileKind, attributes: _Attributes
) -> dict[str, str]:
    """Appends the file to `users`, and adds to `attributes`. Returns why columns were left out."""
    loaded = load_cells(space, table, "user_cells", table.fields)
    user = find_key(
        space, "user_cells", "user_codes", usual_fields(table, kind, "user"), table.fields
    )
    if user is None:
        raise InputError(
            f"{table.name} has no column with users of the interactions; its columns are "
            f"{listed(field.name for field in table.fields)}; add their ids as the column 'user'"
        )
    stored, dropped = {"id": plain_id(user.cell)}, dict[str, str]()
    for field in table.fields:
        # Under a header, a column with no name is a row number that pandas or R wrote.
        name = field.name if table.has_header else f"column_{field.position + 1}"
        if field == user or not name:
            continue
        if is_personal_name(name):
            dropped[name] = "identifies a person"
        elif holds_json(table, field):
            dropped[name] = "holds lists or objects"
        else:
            new = name, f"attribute_{len(attributes)}"
            _, column = attributes.setdefault(name_key(name) or name, new)
            if stored.setdefault(column, field.cell) != field.cell:
                raise InputError(f"{table.name} has two columns called {quoted(name)}; rename one")
            space.run(f"ALTER TABLE users ADD COLUMN IF NOT EXISTS {column} VARCHAR")
    added = space.scalar(f"""
        INSERT INTO users ({", ".join(stored)}) SELECT {", ".join(stored.values())}
        FROM user_cells WHERE {KEPT} AND lower({user.cell}) NOT IN {TOTALS}
    """)
    no_user = {"with no user": loaded.kept - added} if added < loaded.kept else {}
    note_rows(space, table, Loaded(loaded.rowids, loaded.skipped | no_user), f"user from {user}")
    return dropped
