"""Gives the rows of variants, in the table `items`, what only their product's row says."""

import re
from collections.abc import Sequence

from ..columns.ids import plain_id
from ..formats.table import Field
from ..workspace import Workspace
from .rules import KEPT

_PARENT = re.compile("(post)?parent(product|item)?(id|sku|code|asin)?")
_GROUP = re.compile("(url|product)?handle|(product|itemgroup|group|style)id")
_OWN_ID = re.compile("(entity|product|item|post)?id|sku|asin")


def inherit(space: Workspace, fields: Sequence[Field], key: Field, title: Field | None) -> None:
    """Fills empty cells, and adds the column `product_row`, which is NULL except in variants.

    A variant either names its parent, or is an untitled row of a group that a titled row starts.
    """
    space.run("ALTER TABLE items ADD COLUMN product_row BIGINT")
    ids = [field for field in fields if field == key or _OWN_ID.fullmatch(field.key)]
    parent = next((field for field in fields if _PARENT.fullmatch(field.key)), None)
    group = next((f for f in fields if f != key and _GROUP.fullmatch(f.key)), None)
    shared = [field for field in fields if field not in ids and field != parent]
    if parent and parent != key:
        # WooCommerce writes id:12 for a parent that has no SKU.
        for field in ids:
            _link(space, plain_id(f"regexp_replace({parent.cell}, '^id:', '')"), field, "true")
    elif group and title:
        untitled = f"if({title.cell} IS NULL, {plain_id(group.cell)}, NULL)"
        _link(space, untitled, group, f"{title.cell} IS NOT NULL")
        # The titled row is a variant too, and keeps what differs between variants to itself.
        tests = ", ".join(f"bool_or(variant.{f.cell} != product.{f.cell})" for f in fields)
        [differ] = space.run(f"""
            SELECT {tests} FROM items variant
            JOIN items product ON product.rowid = variant.product_row
        """)
        own = {f for f, it in zip(fields, differ, strict=True) if it or f.key.startswith("variant")}
        shared = [field for field in shared if field not in own]
    else:
        return
    if shared:
        cells = (f"{f.cell} = coalesce(items.{f.cell}, product.{f.cell})" for f in shared)
        space.run(f"""
            UPDATE items SET {", ".join(cells)}
            FROM items AS product WHERE product.rowid = items.product_row
        """)


def _link(space: Workspace, reference: str, target: Field, is_product: str) -> None:
    space.run(f"""
        UPDATE items SET product_row = first_row FROM (
            SELECT {plain_id(target.cell)} AS product, min(rowid) AS first_row FROM items
            WHERE {KEPT} AND {is_product} AND product != '0' GROUP BY product
        ) WHERE product = {reference} AND product_row IS NULL AND first_row != items.rowid
    """)
