"""The content model, which predicts from what an item is how it would have been trained.

It is linear in the item's features, and then scaled to the usual length of a trained vector. The
features are of three kinds: facts, words, and embeddings such as those of a text model.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from ...common.values import canonical
from ..formats import id_hashes
from .arrays import load_mapped

TEXT_MODEL, READY_MADE = "text", "vector"
"""The names of the two embeddings that a new item can have."""

# A prediction much shorter than this share of the usual length says little, and so stays short.
_WEAK_LENGTH = 0.15
_ARRAYS = "keys", "idf", "rows", "mean"


class Features(NamedTuple):
    """The features of `size` items. The three arrays have an entry for each, in order of item."""

    size: int
    owners: NDArray[np.intp]
    keys: NDArray[np.int64]
    """A word's number, or one of `fact_keys`, which are negative."""
    weights: NDArray[np.float32]
    embeddings: dict[str, tuple[NDArray[np.intp], NDArray[Any]]]
    """By name: the items that have one, and those embeddings."""


@dataclass(frozen=True)
class Content:
    words: list[str]
    first_word: int
    """The first word's node in the graph. The others follow it."""
    keys: NDArray[np.int64]
    """[features], in order. The last one is larger than any feature's, and has an idf of 0."""
    idf: NDArray[np.float32]
    """A rare word weighs more. Each fact weighs 1."""
    rows: NDArray[np.float16]
    """[features, columns]. The columns are an item's vector, its history vector and its bias."""
    projections: dict[str, NDArray[np.float32]]
    """For each embedding, [columns, its width + 1], where the last is the intercept."""
    mean: NDArray[np.float32]
    """[columns]"""
    dim: int
    length: float
    """How far from the mean a trained vector usually is."""

    def weighted(self, features: Features) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
        """Each entry's row and weight. An item's facts have a length of 1, as do its words."""
        places = self.keys.searchsorted(features.keys)
        weights = features.weights * self.idf[places] * (self.keys[places] == features.keys)
        groups = 2 * features.owners + (features.keys >= 0)
        lengths = np.sqrt(np.bincount(groups, weights**2)).clip(min=1e-9)
        return places, (weights / lengths[groups]).astype(np.float32)

    def predict(self, features: Features) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """[items, columns], and each entry's term in its item's vector, [entries, dim].

        An item with no known feature gets zeros. A result is the same in any batch.
        """
        places, weights = self.weighted(features)
        terms = self.rows[places] * weights[:, None]
        sums = np.zeros((features.size, len(self.mean)), np.float32)
        owners, starts = np.unique(features.owners, return_index=True)
        sums[owners] = np.add.reduceat(terms, starts)
        for name, (items, values) in features.embeddings.items():
            inputs = np.pad(unit_rows(values), [(0, 0), (0, 1)], constant_values=1)
            sums[items] += np.vecdot(inputs[:, None], self.projections[name])
        lengths = np.linalg.norm(sums[:, : self.dim], axis=1, keepdims=True)
        factors = self.length / np.hypot(lengths, _WEAK_LENGTH * self.length + 1e-9)
        # A history vector's further columns are no direction, so they keep their size.
        sums[:, np.r_[: min(2 * self.dim, len(self.mean) - 1), -1]] *= factors
        return (sums + self.mean) * (lengths > 0), terms[:, : self.dim] * factors[features.owners]

    def share_with(self, word: int) -> float:
        """The share of the items that have a word. It is 1 if the model left the word out."""
        place = self.keys.searchsorted(word)
        return float(1 / np.expm1(self.idf[place])) if self.keys[place] == word else 1.0

    def save(self, folder: Path) -> None:
        arrays = {name: getattr(self, name) for name in _ARRAYS} | self.projections
        for name, array in arrays.items():
            np.save(folder / f"content_{name}.npy", array)
        fields = {name: value for name, value in vars(self).items() if name not in _ARRAYS}
        (folder / "content.json").write_bytes(
            orjson.dumps(fields | {"projections": list(self.projections)})
        )

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """It is None for a bundle that was written before there were content models."""
        if not (folder / "content.json").exists():
            return None

        def arrays(names: Any) -> dict[str, Any]:
            return {name: load_mapped(folder / f"content_{name}.npy") for name in names}

        fields = orjson.loads((folder / "content.json").read_bytes())
        return cls(**fields | arrays(_ARRAYS) | {"projections": arrays(fields["projections"])})


def fact_keys(facts: Iterable[tuple[str, str]]) -> NDArray[np.int64]:
    """For each attribute and value. An empty value stands for having the attribute at all."""
    hashes = id_hashes(f"{name}\n{canonical(value)}" for name, value in facts)
    return -1 - (hashes >> np.uint64(2)).astype(np.int64)


def unit_rows(values: NDArray[Any]) -> NDArray[np.float32]:
    """Embeddings count by their direction alone."""
    rows = values.astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-20)
