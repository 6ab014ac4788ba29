"""The two spellings of an id that is a whole number. pandas saves 17850 as 17850.0."""

import re

WHOLE = "0|[1-9][0-9]*"
_WHOLE = re.compile(WHOLE)


def plain_id(name: str) -> str:
    """17850 for 17850.0. Any other id, such as 1.10 or 007.0, is returned as it is."""
    return name[:-2] if name.endswith(".0") and _WHOLE.fullmatch(name[:-2]) else name


def other_spelling(name: str) -> str | None:
    if _WHOLE.fullmatch(name):
        return f"{name}.0"
    return plain if (plain := plain_id(name)) != name else None
