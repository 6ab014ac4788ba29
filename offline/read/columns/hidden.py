"""Recognises the columns of an items file that say an item is not for sale or not on show."""

import re

from ..column_names import name_key

_YES = "'true', 'yes', 'y', 't', '1', '1.0'"
# WooCommerce writes -1 or '-1 for a draft, and Magento 2 for a disabled product.
_NO = "'false', 'no', 'n', 'f', '0', '0.0', '-1', '''-1', '-1.0', '2', '2.0'"
_OFF = (
    "hidden unpublished unlisted archived draft disabled inactive deleted discontinued private"
    " trash"
)
_OFF_WORDS = ", ".join(f"'{word}'" for word in _OFF.split())

_SHOWN_NAME = re.compile(
    "(is|product)?(published|active|visible|enabled)(ononlinestore)?|productonline"
)
_HIDDEN_NAME = re.compile(f"(is)?({'|'.join(_OFF.split())})")
_STATUS_NAME = re.compile(
    "(item|product|post|catalog|listing)?(status|state|visibility)(incatalog)?"
)


def hides(name: str, cell: str, *, flagged: bool = False) -> str | None:
    """SQL for whether the text `cell` hides its item, if `name` is that of such a column.

    A column that `--hidden-column` names hides where it is true, unless its name says the reverse.
    """
    key = name_key(name)
    if _SHOWN_NAME.fullmatch(key):
        return f"lower({cell}) IN ({_NO}, {_OFF_WORDS})"
    if _STATUS_NAME.fullmatch(key):
        return f"lower({cell}) IN ({_OFF_WORDS})"
    if flagged or _HIDDEN_NAME.fullmatch(key):
        return f"lower({cell}) IN ({_YES}, {_OFF_WORDS})"
    return None
