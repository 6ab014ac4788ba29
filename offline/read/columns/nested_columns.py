"""Decides which values within objects and arrays are the user, the item and so on."""

import re
from collections.abc import Sequence

from ..column_names import BASKET_NAMES, ITEM_LISTS, last_key, name_key
from ..file_kinds import INTERACTIONS, FileKind, Role
from ..formats.nested import Leaf, find_leaves, unnested
from ..formats.table import Field, Table
from ..workspace import Workspace
from .roles import holds_json

# A nested label, rating or type often describes the product or the page, so only a flag picks one.
_FOUND_BY_NAME = "user", "time", "quantity", "basket"
# These objects describe the person. What they say of an item or a time is not about this row.
_PROFILE = re.compile(r"(^|\.)(user|customer|person)(_?properties)?\.|traits\.", re.IGNORECASE)


def flattened(space: Workspace, table: Table, kind: FileKind, also: Sequence[str] = ()) -> Table:
    """The table with a column for each nested value that has a role, and a row for each item.

    `also` are further names that flags gave. A table that needs nothing of this is returned as is.
    """
    names = {field.name for field in table.fields}
    flagged = [*kind.chosen.values(), *also]
    inner = [name for name in flagged if "." in name and name not in names]
    # A column may be empty in the first rows, and hold objects later.
    nested = [
        f for f in table.fields if f.name and (holds_json(table, f) or not table.sample_of(f))
    ]
    plain = [Leaf(field) for field in table.fields if field not in nested]
    is_log = kind.is_log
    lacks_ids = any(not _find(role, plain, kind) for role in kind.required)
    if not (is_log and lacks_ids):
        nested = [f for f in nested if _may_be_wanted(f, inner, flagged if is_log else None)]
    leaves = find_leaves(space, table, nested) if nested else []
    if not leaves:
        return table
    added = {leaf.name: [leaf] for leaf in leaves if leaf.name in inner}
    containers = {leaf.column for leaf in leaves}
    arrays, outer_item = [leaf.array for [leaf] in added.values() if leaf.array], None
    if is_log:
        outer = [Leaf(f) for f in table.fields if f not in containers]
        outer += (leaf for leaf in leaves if not leaf.array)
        outer_item, listed = _items(kind, outer, leaves)
        if not outer_item and not listed:
            return table
        arrays = [leaf.array for leaf in listed if leaf.array]
        elements = [leaf for leaf in leaves if leaf.array in arrays and leaf not in listed]
        added = _other_roles(kind, outer, elements) | added
        item = [*filter(None, [outer_item]), *listed]
        added[next((leaf for leaf in item if leaf.name in flagged), item[0]).name] = item
    spent = {array.column for array in arrays if not array.keys}
    if is_log:
        # Nothing else reads a log's objects. A list stays, to be refused if it has a role.
        objects = {leaf.column for leaf in leaves if leaf.keys or leaf.element_keys}
        spent |= {f for f in objects if f.key != "context" and f.name not in flagged}
    kept = [field for field in table.fields if field not in spent and field.name not in added]
    return unnested(space, table, kept, added, list(dict.fromkeys(arrays)), outer_item)


def _may_be_wanted(field: Field, inner: list[str], item_flags: list[str] | None) -> bool:
    if any(name.startswith(f"{field.name}.") for name in inner):
        return True
    # A log's item may be beside a list of items, whatever names it.
    return item_flags is not None and (_is_item_list(field.name) or field.name in item_flags)


def _is_item_list(name: str) -> bool:
    # Stripe keeps an invoice's lines in `lines.data`.
    key = last_key(name.removesuffix(".data"))
    return key in ITEM_LISTS or key == "lines" or bool(INTERACTIONS.role("item").candidates([name]))


def _find(role: Role, leaves: Sequence[Leaf], kind: FileKind) -> list[Leaf]:
    """The leaves that the role's flag names, or else those with the best of its usual names."""
    if choice := kind.chosen.get(role.name):
        return [
            leaf
            for leaf in leaves
            if name_key(leaf.name) == name_key(choice) or str(leaf.column.position + 1) == choice
        ]
    usable = [leaf for leaf in leaves if role.name == "user" or not _PROFILE.search(leaf.name)]
    return [usable[at] for at in role.candidates([leaf.name for leaf in usable])]


def _items(kind: FileKind, outer: list[Leaf], leaves: list[Leaf]) -> tuple[Leaf | None, list[Leaf]]:
    """The item of a row that has one, and the items in the arrays of a row that has several."""
    role = kind.role("item")
    single = next(iter(_find(role, outer, kind)), None)
    elements = [leaf for leaf in leaves if leaf.array]
    in_lists = [leaf for leaf in elements if leaf.array and _is_item_list(leaf.array.name)]
    if single:
        same = [leaf for leaf in in_lists if last_key(leaf.name) == last_key(single.name)]
        if same or "item" in kind.chosen:
            return single, same
    if "item" in kind.chosen:
        return None, _find(role, elements, kind)[:1]
    named = _find(role, [leaf for leaf in in_lists if leaf.element_keys], kind)
    unnamed = [leaf for leaf in in_lists if leaf.element_keys in [(), ("id",)]]
    return single, named or unnamed or ([] if single else _find(role, elements, kind)[:1])


def _other_roles(kind: FileKind, outer: list[Leaf], elements: list[Leaf]) -> dict[str, list[Leaf]]:
    added: dict[str, list[Leaf]] = {}
    for role in kind.roles:
        if role.name not in _FOUND_BY_NAME or role.name in kind.chosen:
            continue
        named = Role(role.name, BASKET_NAMES[:-1]) if role.name == "basket" else role
        if role.name == "user":
            # Every id of the visitor may be needed, where the best one is empty.
            for tier in role.tiers:
                found = _find(Role("user", [tier]), outer, kind)
                # An order may have both `customer.id` and the `user_id` of the staff.
                rivals = [leaf for leaf in found if leaf.name == "customer.id"]
                rivals = rivals if found and name_key(found[0].name) == "userid" else []
                added |= {leaf.name: [leaf] for leaf in found[:1] + rivals if leaf.keys}
            continue
        found = _find(named, outer, kind)[:1]
        if role.name == "quantity" or not found:
            found = _find(named, elements, kind)[:1] + found
        if any(leaf.keys or leaf.array for leaf in found):
            added[found[-1].name] = found
    return added
