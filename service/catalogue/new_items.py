"""What is known of an item that was added after training, and the vectors that follow from it."""

import base64
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...common.text import passage, terms
from ...store.bundle.content import TEXT_MODEL, Content, Features, fact_keys
from ...store.formats import digest

LAUNCH = np.dtype([("time", "<f8"), ("appeal", "<f4"), ("placed", "?"), ("unencoded", "?")])
"""When an item was added, what its content adds to its bias, whether it has a vector, and whether
its text waits for the text model."""
_ENTRY = np.dtype([("owner", np.intp), ("key", np.int64), ("weight", "f4"), ("node", np.int64)])


class Details(NamedTuple):
    """What only an added item keeps, because a trained item's vector is fixed."""

    description: str | None = None
    vector: NDArray[np.float32] | None = None
    encoding: Sequence[str] = ("", "")
    """The result of `packed`, for the release's text model. It may be of an earlier text."""


class NewItem(NamedTuple):
    title: str | None
    facts: list[tuple[str, str, int]]
    """Each attribute, value and node, where the node is -1 outside the graph."""
    details: Details

    @property
    def text(self) -> str:
        return passage(self.title, self.details.description)

    @property
    def text_embedding(self) -> NDArray[np.float16] | None:
        of_text, values = self.details.encoding
        if not of_text or of_text != digest(self.text):
            return None
        return np.frombuffer(base64.b64decode(values), "<f2")


def packed(text: str, embedding: NDArray[np.float16]) -> list[str]:
    return [digest(text), base64.b64encode(embedding.astype("<f2").tobytes()).decode()]


class Placement(NamedTuple):
    rows: NDArray[np.float32]
    """[items, columns]: the vector, the history vector, and what the content adds to the bias."""
    nodes: NDArray[np.int64]
    terms: NDArray[np.float32]
    """With `nodes`, the terms of the vectors that can be named, [nodes, dim]."""


class Placer(Protocol):
    def place(self, items: Sequence[NewItem]) -> Placement: ...


class ContentPlacer:
    def __init__(self, content: Content) -> None:
        self._content = content

    def place(self, items: Sequence[NewItem]) -> Placement:
        entries = [(n, *entry) for n, item in enumerate(items) for entry in self._entries(item)]
        table = np.array(entries, _ENTRY)
        features = Features(len(items), table["owner"], table["key"], table["weight"], {})
        for name, projection in self._content.projections.items():
            given = [
                item.text_embedding if name == TEXT_MODEL else item.details.vector for item in items
            ]
            # A vector of another width is for another release.
            width = projection.shape[1] - 1
            fitting = {
                n: row for n, row in enumerate(given) if row is not None and len(row) == width
            }
            if fitting:
                features.embeddings[name] = np.array([*fitting]), np.stack([*fitting.values()])
        rows, parts = self._content.predict(features)
        named = (table["node"] >= 0) & parts.any(axis=1)
        return Placement(rows, table["node"][named], parts[named])

    def _entries(self, item: NewItem) -> Iterator[tuple[int, float, int]]:
        """Each feature's key, weight and node, in an order that is the same on every replica."""
        facts = {(name, ""): -1 for name, _, _ in item.facts}
        facts |= {(name, value): node for name, value, node in item.facts}
        nodes = dict(zip(fact_keys(facts).tolist(), facts.values(), strict=True))
        yield from ((key, 1.0, node) for key, node in sorted(nodes.items()))
        for term, weight in terms(item.title, item.details.description).items():
            if (number := self._word_numbers.get(term)) is not None:
                yield number, weight, self._content.first_word + number

    @cached_property
    def _word_numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self._content.words)}
