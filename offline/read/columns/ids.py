"""Reads ids: which cells mean "none", which are lists, and which columns identify a visitor."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from ....common.ids import WHOLE, other_spelling
from ..column_names import VISITOR_NAMES, last_key
from ..formats.table import Field, Table
from ..options import ReadOptions
from ..workspace import literal

_NEVER_IDS = frozenset(
    {"-", "n/a", "#n/a", "<na>", "(null)", "<null>", "(none)", "(not set)", "undefined"}
)
NULL_WORDS = frozenset({"null", "none", "nil", "nan", "na"})
"""Exports write these for a missing value, but they are also people's names and films' titles."""
NO_ID = _NEVER_IDS | NULL_WORDS
NO_ITEM = _NEVER_IDS | {"null"}
ZEROS = frozenset({"0", "0.0"})
_NIL_UUID = "00000000-0000-0000-0000-000000000000"
_GUESTS = NO_ID | ZEROS | {"guest", "anonymous", "unknown", "-1", "-1.0", _NIL_UUID}

LIST_SEPARATOR = "[,;|] ?| "
_TOKEN = re.compile(r"[\w#:./-]+")
_THOUSANDS = re.compile(r"\d\d?([, ]\d{3})+")
_SAMPLE_IDS = 1000
_MIN_LIST_SHARE = 0.01
_MAX_USERS_PER_VISITOR = 2
_MIN_KEYS = 20
_MAX_KEY_PARTS = 3


def plain_id(text: str) -> str:
    """SQL for `common.ids.plain_id`."""
    return rf"if(suffix({text}, '.0'), regexp_replace({text}, '^({WHOLE})\.0$', '\1'), {text})"


def is_among(text: str, words: Iterable[str]) -> str:
    """SQL for whether the text is one of the words, in any case."""
    listed = ", ".join(literal(word.lower()) for word in sorted(words))
    return f"lower({text}) IN ({listed})" if listed else "false"


def unless_among(text: str, words: Iterable[str]) -> str:
    return f"if({is_among(text, words)}, NULL, {text})"


def guest_ids(options: ReadOptions) -> Collection[str]:
    """The ids that may stand for a guest."""
    if options.guests is None:
        return _GUESTS
    return {*options.guests, *filter(None, map(other_spelling, options.guests))}


def missing_items(table: Table, field: Field) -> Collection[str]:
    """What stands for no item in a column. Among numbers, `nan` is no name."""
    if field.storage != "text":
        return ()
    ids = [cell for cell in table.sample_of(field) if cell.lower() not in NO_ID]
    return NO_ID if all(re.fullmatch(r"[\d.]+", cell) for cell in ids) else NO_ITEM


def other_user_columns(
    table: Table, columns: Mapping[str, Field], free: Collection[Field]
) -> list[Field]:
    """The columns that can identify a visitor where the user's column does not, the best first."""
    user = columns["user"]
    if "quantity" in columns and "event" not in columns:  # In a file of orders, devices are tills.
        free = [field for field in free if last_key(field.name) != "deviceid"]

    def is_personal(field: Field) -> bool:
        """An id that many customers share is not."""
        rows = (row for row in table.sample if len(row) > max(user.position, field.position))
        pairs = {(row[user.position], row[field.position]) for row in rows}
        ids = [other for one, other in pairs if not {one.lower(), other.lower()} & {"", *_GUESTS}]
        return len(ids) <= _MAX_USERS_PER_VISITOR * len(set(ids))

    named = (f for names in VISITOR_NAMES for f in free if {f.key, last_key(f.name)} & names)
    return [f for f in dict.fromkeys(named) if f.storage != "nested" and is_personal(f)]


def find_list(ids: list[str], with_separators: list[str]) -> str | None:
    """One of the distinct ids that is a list of ids, if enough of them are.

    A title or a two-part key has separators too, but its parts stay in their places.
    """
    lists = {text: parts for text in with_separators if (parts := _parts(text))}
    if len(lists) < _MIN_LIST_SHARE * len(ids):
        return None
    lengths = set(map(len, lists.values()))
    # So many lists would not all be of one short length, as keys such as `shop|product` are.
    are_keys = len(lists) == len(ids) >= _MIN_KEYS and len(lengths) == 1
    if are_keys and max(lengths) <= _MAX_KEY_PARTS and not ids[0].startswith(("[", "{")):
        return None
    places: dict[str, set[int]] = defaultdict(set, {text: {-1} for text in ids})
    for parts in lists.values():
        for at, part in enumerate(parts):
            places[part].add(at)
    shapes = {_shape(text) for text in ids[:: 1 + len(ids) // _SAMPLE_IDS]}

    def is_list(text: str, parts: list[str]) -> bool:
        if text.startswith(("[", "{")) or all(-1 in places[part] for part in parts):
            return True
        shape, *others = set(map(_shape, parts))
        is_name = ", " in text and "0" not in shape
        are_alike = not (others or is_name or _THOUSANDS.fullmatch(text))
        return any(len(places[part] - {-1}) > 1 for part in parts) or (
            are_alike and (len(lengths) > 1 or shape in shapes or "," in text or ";" in text)
        )

    found = [text for text, parts in lists.items() if is_list(text, parts)]
    return found[0] if found and 2 * len(found) >= len(lists) else None


def _shape(text: str) -> str:
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d]+", "a", text))


def _parts(text: str) -> list[str] | None:
    is_bracketed = text[0] + text[-1] in ("[]", "{}")
    parts = [part.strip("'\"") for part in re.split(LIST_SEPARATOR, text.strip("[]{}"))]
    # Spaces also separate the words of a name, so there each part must have a digit.
    are_words = not re.search("[,;|]", text) and not all(re.search(r"\d", part) for part in parts)
    is_list = len(parts) > 1 and all(map(_TOKEN.fullmatch, parts))
    return parts if is_list and (is_bracketed or not are_words) else None
