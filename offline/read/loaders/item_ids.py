"""Checks the items' ids as a whole: whether some are lists, and whether pandas added `.0`."""

from collections.abc import Collection, Mapping

from ....common.errors import InputError
from ....common.ids import WHOLE
from ..columns.ids import LIST_SEPARATOR, find_list
from ..messages import quoted
from ..workspace import Workspace
from .rules import Loaded


def check_item_ids(space: Workspace, logs: Mapping[str, Loaded], ids: list[str]) -> None:
    """`ids` are the distinct items, which are also in the table `item_codes`."""
    separated = f"SELECT text FROM item_codes WHERE regexp_matches(text, '{LIST_SEPARATOR}')"
    suspects = [text for (text,) in space.run(f"{separated} ORDER BY code")]
    if suspects and (found := find_list(ids, suspects)):
        for name, log in logs.items():
            if space.run(f"FROM interactions WHERE {log.condition} AND item = ? LIMIT 1", found):
                raise InputError(
                    f"{name}: the item {quoted(found)} is a list; write one item per row, "
                    "or write the lists as JSON arrays"
                )
    if space.run("FROM item_codes WHERE suffix(text, '.0') LIMIT 1"):
        note_spellings(space, "interactions", [log.condition for log in logs.values()])


def note_spellings(space: Workspace, table: str, files: Collection[str]) -> None:
    """Records how each file, given as a condition on `table`, spells its items.

    pandas adds `.0` to all the ids of a file or to none. If only some have it, it is their own.
    """
    for among in files:
        is_float = rf"regexp_full_match(item, '({WHOLE})\.0')"
        [(some, every)] = space.run(f"""
            SELECT bool_or({is_float}), bool_and({is_float})
            FROM (SELECT DISTINCT item FROM {table} WHERE {among} AND item IS NOT NULL)
        """)
        if some:
            space.item_spellings.add("float" if every else "own")
