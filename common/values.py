"""When two attribute values are the same. Filters, new items, training and publishing all ask."""

import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

NUMERIC_SHARE = 0.8
"""An attribute is numeric if this share of it is numbers: a few values may be "on request"."""

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?", re.ASCII)
# In a catalogue, 12e45 is a part number and not another way to write a huge number.
_CODE = re.compile(r"[-+]?\d+e\d+", re.ASCII)
# Items files may write a price as $1,200.50, so a change or a filter may too.
_PRICE = re.compile(r"[$€£¥]?(?P<amount>-?(\d{1,3}(,\d{3})+\.\d+|\d+\.?\d*))[$€£¥]?", re.ASCII)
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_FLAGS = {"true": "1", "false": "0"}


def canonical(value: str) -> str:
    """One spelling for all that differ only in case, in spacing or in how a number is written.

    Numbers keep all their digits, and true and false are 1 and 0. A space between digits stays.
    """
    text = " ".join(unicodedata.normalize("NFC", value.casefold()).split())
    if " " in text:
        text = _SPACE.sub("", text)
    if price := _PRICE.fullmatch(text):
        text = price["amount"].replace(",", "")
    if not _NUMBER.fullmatch(text) or _CODE.fullmatch(text):
        return _FLAGS.get(text, text)
    digits = f"{Decimal(text):f}"
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def same_values(first: Iterable[str], second: Iterable[str]) -> bool:
    first, second = set(first), set(second)
    return first == second or set(map(canonical, first)) == set(map(canonical, second))


def number_or_nan(text: str) -> float:
    return float(text) if _NUMBER.fullmatch(text.strip().lower()) else math.nan
