"""Leaves out the lines of orders that were cancelled, or whose payment failed."""

import re
from dataclasses import replace

from ..columns.ids import NO_ID, is_among, unless_among
from ..columns.roles import Columns
from ..file_kinds import FileKind
from ..formats.table import Field, Table
from ..workspace import Workspace
from .rules import Loaded

_STATUS_NAME = re.compile("(order|financial|payment|transaction|post|item|line)?stat(us|e)")
_MARK_NAME = re.compile("(is|date)?(cancell?ed|voided|void)(at|on|date)?|cancel(lation)?date")
_CANCELLED = r"(wc-|(order|payment).)?(cancell?ed|failed|void(ed)?|declined|trash|checkout-draft)"
_UNMARKED = {"false", "no", "n", "f", "0", "0.0", "nat", "0000-00-00", "0000-00-00 00:00:00"}


def find_statuses(table: Table, kind: FileKind, columns: Columns) -> list[Field]:
    """The columns that may say that a row's order did not go through."""
    if "status" in kind.chosen:
        return [columns["status"]] if "status" in columns else []
    if columns.keys() & {"label", "rating"}:
        return []
    return [
        field
        for field in table.fields
        if field not in columns.values()
        and (_STATUS_NAME.fullmatch(field.key) or _MARK_NAME.fullmatch(field.key))
    ]


def is_cancelled(statuses: list[Field]) -> str:
    """SQL that is NULL where a row's cells do not say."""

    def test(field: Field) -> str:
        text = unless_among(field.text, NO_ID)
        if _MARK_NAME.fullmatch(field.key):
            return f"NOT {is_among(text, _UNMARKED)}"
        return f"regexp_full_match({text}, '{_CANCELLED}', 'i')"

    return f"greatest({', '.join(map(test, statuses))})"


def drop_cancelled(space: Workspace, log: Loaded, statuses: list[Field]) -> Loaded:
    """Some exports give the status only on an order's first line. A return stays a return."""
    stored = space.columns_of("interactions")
    orders = f"SELECT basket FROM interactions WHERE {log.in_file} AND cancelled"
    rows = space.scalar(f"""
        UPDATE interactions SET dropped = 1 WHERE {log.condition}
            AND coalesce(cancelled, {f"basket IN ({orders})" if "basket" in stored else "false"})
            AND {"coalesce(quantity, 0) >= 0" if "quantity" in stored else "true"}
    """)
    reason = f"cancelled or failed by {' or '.join(map(str, statuses))}"
    return replace(log, skipped=log.skipped | {reason: rows}) if rows else log
