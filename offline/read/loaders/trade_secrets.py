"""Recognises, by their names, the attributes that a shop keeps from its customers."""

import re
from collections.abc import Iterable

from ..column_names import name_key

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SECRET = re.compile(
    r"\b(cogs?|margins?|profits?|markup|wholesale|commission|internal|(?<!shipping )costs?"
    r"|(unit|item|variant|product)cost|cost(price|peritem|ofgoods)"
    r"|(purchase|buy|buying|supply|supplier|vendor|trade|dealer) ?prices?"
    r"|(total|gross|net) ?(sales|revenue)|(units|quantity|qty) ?sold"
    r"|(admin|private|staff) ?notes?|download(able)? ?(url|files?|links?))\b"
)
# WordPress starts the keys of its protected fields with an underscore.
_PROTECTED = re.compile(r"meta: ?_", re.IGNORECASE)
_OBJECT_KEY = re.compile(r"""[{,]\s*["']([^"']+)["']:""")


def is_trade_secret(name: str, names: Iterable[str], cells: Iterable[str] = ()) -> bool:
    """Whether the attribute `name`, or a field of an object in its `cells`, is such a figure.

    `names` are all the attributes. If none of them is a price, a plain `cost` is the price.
    """
    if name_key(name) == "cost" and not any("price" in name_key(other) for other in names):
        return False
    keys = {name, *(key for cell in cells for key in _OBJECT_KEY.findall(cell))}
    return any(
        _PROTECTED.match(key) or _SECRET.search(" ".join(_WORD.findall(key)).lower())
        for key in keys
    )
