"""Finds the column that says which rows were bought together."""

import re

from ..column_names import BASKET_NAMES, VAGUE_BASKET_NAMES, last_key
from ..file_kinds import Role
from ..formats.nested import UnnestedTable
from ..formats.table import Field, Table
from ..workspace import Workspace
from .ids import NO_ID, guest_ids, plain_id, unless_among
from .roles import Columns, holds_json

# Shopify calls an order's number, such as #1001, its name.
_ORDER_NAME = re.compile(r"\D{0,8}\d{3,}\S*")
_SAMPLE_ROWS = 100_000
# A few orders may be shared, as when a visitor signs in.
_MAX_USERS_PER_BASKET = 1.2


def find_basket(space: Workspace, table: Table, known: Columns, user: str) -> Columns:
    """The first column that has a basket's name and groups a user's items, if there is one.

    `user` is SQL for the user. A log is usable without baskets, so several candidates are no error.
    """
    free = [f for f in table.fields if f not in known.values() and not holds_json(table, f)]
    groups = Role("basket", BASKET_NAMES).ranked([field.name for field in free])
    named = dict.fromkeys(free[at] for group in groups for at in group)
    numbered = [
        f for f in free if f.key == "name" and all(map(_ORDER_NAME.fullmatch, table.sample_of(f)))
    ]
    # A record that lists items and is no event is an order.
    are_orders = isinstance(table, UnnestedTable) and "event" not in known
    for field in [*named, *numbered, *(f for f in free if are_orders and f.key == "id")]:
        if _holds_baskets(space, table, field, user, known["item"].text):
            return {"basket": field}
    return {}


def basket_id(field: Field) -> str:
    """SQL for the id. Rows that are in no order must not make one basket called "NULL"."""
    return unless_among(plain_id(field.text), NO_ID)


def _holds_baskets(space: Workspace, table: Table, field: Field, user: str, item: str) -> bool:
    who = unless_among(user, guest_ids(space.options))
    # Only an order's first line may name its user.
    [(ids, baskets, largest)] = space.run(f"""
        SELECT count(DISTINCT id), count(*), max(items) FROM (
            SELECT id, count(DISTINCT item) AS items FROM (
                SELECT id, item, coalesce(who, min(who) OVER (PARTITION BY id)) AS who FROM (
                    SELECT {basket_id(field)} AS id, {who} AS who, {item} AS item
                    FROM {table.scan} WHERE id IS NOT NULL LIMIT {_SAMPLE_ROWS}
                )
            ) GROUP BY id, who
        )
    """)
    # A position or a flag has the same few values for every user.
    is_vague = last_key(field.name) in VAGUE_BASKET_NAMES | {"name"}
    if is_vague and baskets > _MAX_USERS_PER_BASKET * ids:
        return False
    # An id that never has two items is that of a line, unless its name leaves no doubt.
    return bool(ids) and (largest > 1 or field.key in BASKET_NAMES[0])
