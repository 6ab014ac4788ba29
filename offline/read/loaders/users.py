"""Reads the attributes of users, without those that identify a person or cannot generalise."""

from ....common.errors import InputError
from ..columns.features import fetch_feature
from ..columns.roles import holds_json, named_field
from ..file_kinds import USERS, FileKind, name_key
from ..formats.detect import open_tables
from ..formats.table import Field, Table
from ..messages import counted, listed, quoted
from ..parsed import Feature, UserTable
from ..workspace import Workspace, literal
from .personal_columns import is_personal_name, reason_to_drop
from .rules import KEPT, TOTALS, Skip, load_text

# A column without an id's name must have at least this share of distinct values to be the ids.
_MIN_DISTINCT_SHARE = 0.5

_Attributes = dict[str, tuple[str, str]]
"""Each attribute's name and its column in the table `users`, by `name_key`."""


def load_users(space: Workspace, place: str, log_users: list[str]) -> UserTable:
    """Reads the users at `place`. `log_users` are the ids in the interactions."""
    kind = USERS.with_choices(space.options)
    tables = list(open_tables(space, [place], kind))
    space.run("CREATE TABLE users (id VARCHAR)")
    attributes: _Attributes = {}
    dropped: dict[str, str] = {}
    for table in tables:
        dropped |= _load_file(space, table, kind, attributes)
    if not space.scalar("SELECT count(*) FROM users JOIN user_codes ON id = text"):
        here = listed(user for (user,) in space.run("SELECT id FROM users LIMIT 3"))
        raise InputError(
            f"{place} lists none of the users in the interactions: it has {here or 'no ids'} and "
            f"they have {listed(log_users[:3])}; spell the ids alike"
        )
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
        space.notes.append(f"{place}: left out {reasons}")
    return UserTable([user for (user,) in space.run("SELECT id FROM users")], kept)


def _load_file(
    space: Workspace, table: Table, kind: FileKind, attributes: _Attributes
) -> dict[str, str]:
    """Appends the file to `users`, and adds to `attributes`. Returns why columns were left out."""
    values = {field.cell: field.text for field in table.fields}
    header = (f"{f.cell} = {literal(f.header)}" for f in table.fields if f.header)
    rules = [
        Skip(f"coalesce({', '.join(values)}) IS NULL", "empty"),
        Skip(" AND ".join(header) or "false", "repeating the header"),
    ]
    space.run("DROP TABLE IF EXISTS user_cells")
    loaded = load_text(space, table, "user_cells", values, rules)
    user = _id_column(space, table, kind)
    stored, dropped = {"id": user.cell}, dict[str, str]()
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
    no_user = f", of which {counted(loaded.kept - added, 'row')} with no user"
    space.notes.append(
        f"{table.name}: {loaded}{no_user if added < loaded.kept else ''}; user from {user}"
    )
    return dropped


def _id_column(space: Workspace, table: Table, kind: FileKind) -> Field:
    """The first column that is named like ids and has users of the log, or else the best match."""
    [role], choice = kind.roles, kind.chosen.get("user")
    chosen = named_field(table, choice, role.flag) if choice else None
    usual = [field for tier in role.tiers for field in table.fields if name_key(field.name) in tier]
    named = [*filter(None, [chosen]), *usual] if table.has_header else table.fields[:1]
    if found := next((field for field in named if _count_users(space, field, "true")), None):
        return found
    # An age may equal some user's number, so numbers do not overrule a column with an id's name.
    telling = "TRY_CAST(text AS DOUBLE) IS NULL" if named else "true"
    counts = {
        field: _count_users(space, field, telling)
        for field in table.fields
        if space.scalar(f"""
            SELECT count(DISTINCT {field.cell}) >= {_MIN_DISTINCT_SHARE} * count({field.cell})
            FROM user_cells WHERE {KEPT}
        """)
    }
    if any(counts.values()):
        return max(counts, key=lambda field: (counts[field], bool(field.name)))
    if not named:
        raise InputError(
            f"{table.name} has no column with users of the interactions; its columns are "
            f"{listed(field.name for field in table.fields)}; add their ids as the column 'user'"
        )
    return named[0]


def _count_users(space: Workspace, field: Field, condition: str) -> int:
    return space.scalar(f"""
        SELECT count(*) FROM user_codes
        WHERE {condition} AND text IN (SELECT {field.cell} FROM user_cells WHERE {KEPT})
    """)
