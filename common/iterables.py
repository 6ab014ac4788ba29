"""Helpers for iterables."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")


def paged(values: Iterable[_T], size: int) -> Iterator[list[_T]]:
    """Split values into lists of `size`. The last list may be shorter."""
    rest = iter(values)
    while page := list(itertools.islice(rest, size)):
        yield page
