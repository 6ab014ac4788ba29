"""Reads the file that tells a batch job which users to serve."""

from collections.abc import Callable

from ...common.errors import InputError
from .columns.roles import find_columns
from .file_kinds import USERS
from .formats.detect import open_tables, wrap_errors
from .options import ReadOptions
from .workspace import open_workspace


def read_user_list(place: str, options: ReadOptions, is_user: Callable[[str], bool]) -> list[str]:
    """The distinct ids in a table's column of users, or in its only column, in their order.

    The first line of a bare list can look like a header, so `is_user` says whether it is an id.
    """
    kind, ids = USERS.with_choices(options), list[str | None]()
    with open_workspace(options) as space:
        for table in open_tables(space, [place], kind):
            field = find_columns(table, kind)["user"] if table.fields[1:] else table.fields[0]
            if field.header and not table.fields[1:] and is_user(field.header):
                ids.append(field.header)
            with wrap_errors(table.name):
                rows = space.run(f"SELECT {field.text} FROM {table.scan}")
            table.check_scan()
            ids += (user for (user,) in rows if user != field.header)
    if not (users := list(dict.fromkeys(filter(None, ids)))):
        raise InputError(f"{place} lists no users; give a file with one id on each line")
    return users
