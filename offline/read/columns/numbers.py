"""Normalizes a column of prices or sizes, such as "1.234,50 €", so that `float` reads it."""

import re
import unicodedata
from collections.abc import Callable, Collection

from ....common.errors import InputError
from ....common.values import NUMERIC_SHARE
from ..messages import quoted

_DECORATION = re.compile(r"[\s$€£¥₹']")
_NUMBER_LIKE = re.compile(r"[-+]?[\d.,]*\d", re.ASCII)
DECIMAL_POINT = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")
DECIMAL_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?")
_MISSING = re.compile(r"n/?a|nan|null|none|-|\\N|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)


def normalize_numbers(
    values: Collection[str], locate: Callable[[str], str], *, commas_expected: bool
) -> dict[str, str | None]:
    """Maps those of a column's distinct values that change to new text, or to None if missing.

    `commas_expected` says that the file likely has decimal commas, so 1.234 is ambiguous too.
    `locate` says where such a value is, for the error.
    """
    missing = {value for value in values if _MISSING.fullmatch(value)}
    stripped = {value: _undecorated(value) for value in values}
    numbers = {value: bare for value, bare in stripped.items() if _NUMBER_LIKE.fullmatch(bare)}
    if not numbers or len(numbers) < NUMERIC_SHARE * (len(values) - len(missing)):
        return {}
    point = all(map(DECIMAL_POINT.fullmatch, numbers.values()))
    comma = all(map(DECIMAL_COMMA.fullmatch, numbers.values()))
    if not point and not comma:
        return {}  # The column holds dates, versions or lists.
    if point and comma:
        for value in sorted(numbers):
            if "," in value or ("." in value and commas_expected):
                raise InputError(
                    f"{locate(value)}: {quoted(value)} may have decimals or thousands; "
                    "write the column without thousands separators, or with two decimals"
                )
    separators = str.maketrans("", "", ",") if point else str.maketrans(",", ".", ".")
    normalized = {value: bare.translate(separators) for value, bare in numbers.items()}
    return {old: new for old, new in normalized.items() if new != old} | dict.fromkeys(missing)


def _undecorated(value: str) -> str:
    """Removes currency signs and spaces between thousands. A list such as "3 17" is kept."""
    if re.search(r"\d\s(?!\d{3}\b)\d", value):
        return value
    plain = unicodedata.normalize("NFKC", value).replace("\N{MINUS SIGN}", "-")
    return _DECORATION.sub("", plain)
