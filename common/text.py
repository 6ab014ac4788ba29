"""An item's text as the words and phrases that the models read, in any script."""

import itertools
import math
import unicodedata
from html.parser import HTMLParser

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
_INLINE_TAGS = {"a", "b", "em", "font", "i", "span", "strong", "sub", "sup", "u"}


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
    return "\n".join(filter(None, (title, description)))


def plain_text(html: str) -> str:
    """The start of a description, without tags, scripts or character references."""
    parser = _TextOnly()
    parser.feed(html)
    parser.close()
    return " ".join("".join(parser.parts).split())[:MAX_DESCRIPTION_LENGTH]


def _words(text: str) -> list[str]:
    """In a script without spaces, each pair of adjacent characters counts as a word."""
    words: list[str] = []
    text = (
        unicodedata.normalize("NFKC", text).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    for unspaced, word in _RUNS.findall(text):
        pairs = unspaced and list(map("".join, itertools.pairwise(_CHARACTERS.findall(unspaced))))
        words += pairs or [unspaced or word]
    return words


class _TextOnly(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._in_code = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._in_code = tag in self.CDATA_CONTENT_ELEMENTS

    def handle_endtag(self, tag: str) -> None:
        self.parts.append("" if tag in _INLINE_TAGS else " ")
        self._in_code = False

    def handle_data(self, data: str) -> None:
        if not self._in_code:
            self.parts.append(data)
