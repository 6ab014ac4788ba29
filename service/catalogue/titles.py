"""Finds items by the words of their titles or ids, whatever the case, accents, spacing or order."""

import functools
import re
import unicodedata
from typing import Any

import numpy as np
from numpy.dtypes import StringDType
from numpy.typing import NDArray

from .items import Catalogue

_ITEMS_PER_BLOCK = 1 << 12
# Unicode does not split these letters into a plain one and an accent.
_PLAIN = dict(zip("øłđħıæœþð'’", [*"oldhi", "ae", "oe", "th", "d", "", ""], strict=True))  # noqa: RUF001
_NOTE = re.compile(r"[(\[][^()\[\]]*[)\]]\s*$")
"""A year or an edition in brackets, which is no part of what people call the item."""

# How closely an item matches, from best to worst.
_ID, _TITLE, _WORDS, _STARTS, _PARTS, _PARTS_OF_ID = range(6)


class _Folding(dict[int, str]):
    """A table for `str.translate`, which fills as characters are met."""

    def __missing__(self, code: int) -> str:
        letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        self[code] = folded = "".join(map(_plain, letters))
        return folded


def _plain(letter: str) -> str:
    if letter in _PLAIN or "\u0300" <= letter <= "\u036f":
        return _PLAIN.get(letter, "")
    return " " if unicodedata.category(letter)[0] in "PZC" else letter


_FOLDING = _Folding()


def _words(text: str) -> list[str]:
    return text.translate(_FOLDING).split()


class _Block:
    """The searchable forms of a range of items."""

    def __init__(self, ids: list[str], titles: list[str | None]) -> None:
        self.source, column = (ids, titles), functools.partial(np.array, dtype=StringDType())
        words = [_words(title or "") for title in titles]
        self._spaced = column([f" {' '.join(own)} " for own in words])
        self._joined = column(["".join(own) for own in words])
        self._ids = column([item.translate(_FOLDING).replace(" ", "") for item in ids])
        notes = (_NOTE.search(title or "") for title in titles)
        self._note_lengths = np.array([len("".join(_words(n[0]))) if n else 0 for n in notes])

    def matches(self, words: list[str]) -> tuple[NDArray[np.intp], NDArray[Any], NDArray[Any]]:
        """The places of the matching items, how closely each matches, and their titles' lengths."""
        query, in_title = "".join(words), _with_all(self._joined, words)
        places = np.flatnonzero(in_title | _with_all(self._ids, [query]))
        spaced, joined = self._spaced[places], self._joined[places]
        whole = _with_all(spaced, [f" {word} " for word in words])
        lengths = np.strings.str_len(joined)
        names = lengths - self._note_lengths[places]
        is_all = (lengths == len(query)) | (names == len(query))
        tests = {
            _TITLE: is_all & (whole | np.strings.startswith(joined, query)),
            _WORDS: whole,
            _STARTS: _with_all(spaced, [f" {word}" for word in words]),
            _PARTS: in_title[places],
        }
        return places, np.select(list(tests.values()), list(tests), _PARTS_OF_ID), names


def _with_all(texts: NDArray[Any], parts: list[str]) -> NDArray[np.bool_]:
    """Each part is looked for only in the texts that have the ones before it."""
    found = np.strings.find(texts, parts[0]) >= 0
    for part in dict.fromkeys(parts[1:]):
        found[found] = np.strings.find(texts[found], part) >= 0
    return found


class TitleSearch:
    """It is built by the first search. A later one rebuilds only the blocks that have changed."""

    def __init__(self) -> None:
        self._blocks: dict[int, _Block] = {}

    def find(self, catalogue: Catalogue, text: str) -> NDArray[np.intp]:
        """The positions of the visible items that match, closest and then shortest title first."""
        if not text.strip():
            return np.flatnonzero(catalogue.visible)
        named = catalogue.visible_positions([text, text.strip()])
        found: list[tuple[Any, ...]] = [(named[named >= 0][:1], _ID, 0)]
        words = _words(text)
        for start in range(0, len(catalogue) if words else 0, _ITEMS_PER_BLOCK):
            places, *keys = self._block(catalogue, start).matches(words)
            found.append((start + places, *keys))
        columns = zip(*(np.broadcast_arrays(*part) for part in found), strict=True)
        items, closeness, lengths = map(np.concatenate, columns)
        kept = catalogue.visible[items] & ((closeness == _ID) | ~np.isin(items, found[0][0]))
        return items[kept][np.lexsort((lengths[kept], closeness[kept]))]

    def _block(self, catalogue: Catalogue, start: int) -> _Block:
        span = slice(start, min(start + _ITEMS_PER_BLOCK, len(catalogue)))
        block, source = self._blocks.get(start), (catalogue.ids[span], catalogue.titles[span])
        if block is None or block.source != source:
            block = self._blocks[start] = _Block(*source)
        return block
