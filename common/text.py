"""An item's text as the words and phrases that the models read, in any script."""

import html
import itertools
import math
import unicodedata

import regex

MAX_DESCRIPTION_LENGTH = 2000
"""The characters of a description that are kept, once its HTML is gone."""

_MAX_TITLE_TERMS, _MAX_DESCRIPTION_WORDS = 64, 64
_DESCRIPTION_WEIGHT, _SHORT_TITLE_TERMS = 0.7, 6

# These scripts have no spaces, or none between a word and its endings.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_RUNS = regex.compile(
    rf"([[{_UNSPACED}]&&\w]+)|([\w--[_{_UNSPACED}]]+(?:'\p{{Latin}}+)?)", regex.V1
)
_CHARACTERS = regex.compile(r"\X")
_SILENT = regex.compile(r"[\N{SOFT HYPHEN}[\p{Mn}&&[\p{scx=Arabic}\p{Hebrew}]]]", regex.V1)
_TELLING = regex.compile(r"\p{L}{3}|[\p{L}--\p{ASCII}]", regex.V1)
# Python's own HTML parser raises on some broken markup, and takes quadratic time on other kinds.
_INLINE = regex.compile(r"(?i)</?(a|b|em|font|i|span|strong|su[bp]|u)\b[^<>]*+>|<!\[CDATA\[|]]>")
_HIDDEN = regex.compile(r"(?is)<(script|style)\b.*?(</\1\s*>|$)|<!--.*?(-->|$)|<[a-z/!?][^<>]*+>")


def terms(title: str | None, description: str | None) -> dict[str, float]:
    """The title's words and pairs of words, and the description's words, with their weights.

    However long a description is, it weighs less than a usual title.
    """
    words = _words(title or "")[: _MAX_TITLE_TERMS // 2]
    of_title = dict.fromkeys([*words, *map(" ".join, itertools.pairwise(words))], 1.0)
    if not description:
        return of_title
    others = [word for word in dict.fromkeys(_words(description)) if word not in of_title]
    others = others[:_MAX_DESCRIPTION_WORDS]
    ratio = max(len(of_title), _SHORT_TITLE_TERMS) / max(len(others), 1)
    return of_title | dict.fromkeys(others, _DESCRIPTION_WEIGHT * math.sqrt(min(ratio, 1)))


def passage(title: str | None, description: str | None) -> str:
    """What a text model reads of an item."""
    return "\n".join(filter(None, (title, description))).strip()


def plain_text(markup: str) -> str:
    """The start of a description, without tags, scripts or character references."""
    text = _HIDDEN.sub(" ", _INLINE.sub("", markup))
    return " ".join(html.unescape(text).split())[:MAX_DESCRIPTION_LENGTH]


def is_telling(term: str) -> bool:
    """Whether it means something to a reader, unlike a bare number, "of" or "oz"."""
    return bool(_TELLING.search(term))


def _words(text: str) -> list[str]:
    """In a script without spaces, each pair of adjacent characters counts as a word."""
    words: list[str] = []
    text = unicodedata.normalize("NFKC", html.unescape(text)).lower()
    text = _SILENT.sub("", text).replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    for unspaced, word in _RUNS.findall(text):
        pairs = unspaced and list(map("".join, itertools.pairwise(_CHARACTERS.findall(unspaced))))
        words += pairs or [unspaced or word]
    return words
