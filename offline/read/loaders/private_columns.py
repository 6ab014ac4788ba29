"""Finds the columns of an items file that are about users or single transactions.

Titles and attributes are public, and people pass a file of orders as the items file. First come
the columns that say who or which order a row is about, known by their names or their values. If
there are any, the other columns are kept only where they go with the item and not with those.
"""

import re
from collections.abc import Mapping

import numpy as np

from ..column_names import name_key
from ..file_kinds import INTERACTIONS
from ..formats.table import Field
from ..parsed import Interactions, numbered
from ..workspace import Workspace
from .rules import KEPT

_SAMPLE_VALUES = 2000
MIN_EMAIL_SHARE = 0.1
_MIN_AGREEMENT = 0.5

PERSON = "(user|customer|cust|visitor|buyer|shopper|purchaser|reviewer|recipient|cardholder)s?"
# These words may also describe an item, as a book's reader does, so they need an ending.
_MAYBE_PERSON = "(member|client|account|profile|reader|listener|viewer|player|guest|contact)"
_TRANSACTION = "order|invoice|transaction|purchase|receipt|session|basket|cart|checkout|payment"
_ID = "(ids?|no|nr|num|number|code|key|ref|reference|uuid)"
CONTACT = "(e?mail(address)?|(tele)?phone(number)?|mobile|address[12]?|street|zip|post(al)?code)"
PERSON_NAME = "((first|last|full|sur|given|family|display)?names?)"
_PRIVATE_NAME = re.compile(
    f"uid|{PERSON}({_ID}|{PERSON_NAME}|{CONTACT}|ip|pseudoid)?|{_MAYBE_PERSON}({_ID}|{CONTACT})"
    f"|(member|client|account|guest|contact){PERSON_NAME}|({_TRANSACTION}|tracking){_ID}"
    f"|(billing|shipping|delivery|billto|shipto)({PERSON_NAME}|{CONTACT})"
    "|(ordered|bought|purchased)by"
    "|(ship|bill|sold|deliver)to|(first|last|sur)name|emails?(address)?|ip(address)|(tele)?phonenumber"
)
_DETAIL_NAME = re.compile(
    f"({_TRANSACTION})(date|time|datetime|timestamp|status|total|amount|method|notes?)"
    f"|{PERSON}(age|gender|birthday|city|state|region|country|segment|notes?)"
)
EMAIL = re.compile(r"(.*<)?[^@\s/]+@[^@\s/]+\.[^\W\d]{2,}>?")
_SHORT_NUMBER = re.compile(r"\d{1,8}")
_USERS = "holds the log's users"


def private_columns(
    space: Workspace, cells: Mapping[Field, str], log: Interactions
) -> dict[Field, str]:
    """The private fields, each with the reason. `cells` names each in the table `items`."""
    users = numbered(log.user.values)
    private = {
        field: reason
        for field, cell in cells.items()
        if (reason := _by_values(space, cell, log, users) or _by_name(space, field))
    }
    of_users = [cells[field] for field, reason in private.items() if reason == _USERS]
    keys = of_users or [cells[field] for field in private]
    owner = _coarsest(space, keys) if keys else None
    for field, cell in cells.items():
        if field not in private and (
            _DETAIL_NAME.fullmatch(name_key(field.name))
            or (owner and _follows(space, cell, owner, is_user=bool(of_users)))
        ):
            private[field] = "describes users or orders"
    return {field: private[field] for field in sorted(private, key=lambda field: field.position)}


def is_private_name(name: str) -> bool:
    return any(names.fullmatch(name_key(name)) for names in (_PRIVATE_NAME, _DETAIL_NAME))


def _by_name(space: Workspace, field: Field) -> str | None:
    key, chosen = name_key(field.name), INTERACTIONS.with_choices(space.options).chosen
    if key and (_PRIVATE_NAME.fullmatch(key) or key == name_key(chosen.get("user", ""))):
        return "names users or orders"
    return None


def _by_values(
    space: Workspace, cell: str, log: Interactions, users: Mapping[str, int]
) -> str | None:
    pairs = space.run(f"""
        SELECT DISTINCT item, trim(unnest(string_split({cell}, '|')), ' []"''') AS value FROM (
            SELECT item, CASE WHEN {cell} LIKE '[%]' THEN replace({cell}, ',', '|') ELSE {cell} END
                AS {cell}
            FROM items WHERE {KEPT} AND {cell} IS NOT NULL
            ORDER BY hash(rowid) LIMIT {_SAMPLE_VALUES}
        ) ORDER BY hash(item, value)
    """)
    values = {value for _, value in pairs}
    known = values & users.keys()
    # A size or a year may equal some user's number, so numbers must match the log's pairs too.
    if 2 * len(known) > len(values) and (
        not all(map(_SHORT_NUMBER.fullmatch, known)) or _are_in_log(pairs, log, users)
    ):
        return _USERS
    if sum(bool(EMAIL.fullmatch(value)) for value in values) > MIN_EMAIL_SHARE * len(values):
        return "holds e-mail addresses"
    # Without a header, a log's first two columns pass for an item and its title.
    if 2 * sum(item in users for item, _ in pairs) > len(pairs) and _are_in_log(
        [(value, item) for item, value in pairs], log, users
    ):
        return "holds the items of the log's users"
    return None


def _are_in_log(pairs: list[tuple[str, str]], log: Interactions, users: Mapping[str, int]) -> bool:
    """Whether far more of these (item, user) are in the log than if they were paired by chance."""
    items = numbered(log.item.values)
    known = [(items[item], users[user]) for item, user in pairs if item in items and user in users]
    if 2 * len(known) <= len(pairs):
        return False
    item, user = np.array(known, np.int64).T
    near = np.isin(log.item.codes, item)
    logged = log.item.codes[near].astype(np.int64) << 32 | log.user.codes[near]
    shuffled = np.random.default_rng(0).permuted(np.tile(user, (8, 1)), axis=1)
    matches = np.isin(item << 32 | np.vstack([user, shuffled]), logged).mean(axis=1)
    return _above_chance(matches[0], matches[1:].mean()) > _MIN_AGREEMENT


def _coarsest(space: Workspace, keys: list[str]) -> str:
    """The key with the fewest values, which is the nearest to a person, who has many orders."""
    [counts] = space.run(f"SELECT {', '.join(f'count(DISTINCT {key})' for key in keys)} FROM items")
    return min(zip(counts, keys, strict=True), key=lambda pair: (pair[0] < 2, pair))[1]


def _follows(space: Workspace, cell: str, key: str, *, is_user: bool) -> bool:
    """Whether a column goes with the key, which names users or orders, more than with the item."""
    # One order of one item may take several rows, one for each value of an attribute.
    space.run(f"""
        CREATE OR REPLACE TABLE units AS
        SELECT item, {key} AS owner, bit_xor(DISTINCT hash({cell})) AS value
        FROM items WHERE {KEPT} AND {cell} IS NOT NULL GROUP BY ALL
    """)
    chance, by_item, by_owner = (
        space.agreement("units", by, "value") for by in ("0", "item", "owner")
    )
    if chance is None or chance == 1:
        return False
    item, owner = (None if a is None else _above_chance(a, chance) for a in (by_item, by_owner))
    if item is None:
        # Each item has one owner. If that is not a user it may be a supplier, with one brand.
        return is_user and by_owner == 1
    return item < max(_MIN_AGREEMENT, owner or 0)


def _above_chance(share: float, chance: float) -> float:
    """Cohen's kappa: 0 at chance, and 1 if the share is all."""
    return (share - chance) / (1 - chance) if chance < 1 else 0.0
