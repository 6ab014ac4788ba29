"""The item side of a bundle: everything that a replica holds in memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from .arrays import load_mapped
from .content import Content
from .format_1 import array_file

Opener = Callable[[str], BinaryIO]


@dataclass(frozen=True)
class Attribute:
    """Which items have which values of one attribute or relation."""

    values: list[str]
    nodes: NDArray[np.int32]
    """Each value's node in the graph, or -1."""
    items: NDArray[np.int32]
    codes: NDArray[np.int32]
    """`items[n]` has the value `values[codes[n]]`."""

    def by_item(self) -> Self:
        """A copy sorted by item, as `codes_of` requires."""
        order = self.items.argsort(kind="stable")
        return replace(self, items=self.items[order], codes=self.codes[order])

    def codes_of(self, item: int) -> list[int]:
        start, end = self.items.searchsorted(np.array([item, item + 1], np.int32)).tolist()
        return self.codes[start:end].tolist()

    def values_of(self, item: int) -> list[str]:
        return [self.values[code] for code in self.codes_of(item)]


NO_ATTRIBUTE = Attribute([], np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.int32))


def description_digest(text: str) -> int:
    """It shows whether a description has changed. DuckDB computes the same from its `md5`."""
    return int(hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()[:16], 16)


class Origin(IntEnum):
    """Why an item is in a bundle. The highest that applies is recorded."""

    CHANGE = 0
    LOG = 1
    FILE = 2


@dataclass(frozen=True)
class Listing:
    """How the catalogue would differ without the changes that training took from exports.

    It is empty in the bundles of version 0.1.0.
    """

    origins: NDArray[np.int8] | None = None
    """[items] of `Origin`."""
    columns: list[str] = field(default_factory=list[str])
    """The attributes that the items file has."""
    titles: dict[int, str | None] = field(default_factory=dict[int, str | None])
    """The title of each item that a change renamed."""
    attributes: dict[str, Attribute] = field(default_factory=dict[str, Attribute])
    """The whole of each attribute that a change touched."""
    descriptions: NDArray[np.uint64] | None = None
    """[items]: the `description_digest` of what the items file has, or 0."""
    hidden: frozenset[int] = frozenset()
    """The items that the items file hides."""

    def origin(self, item: int) -> int:
        return Origin.LOG if self.origins is None else int(self.origins[item])


@dataclass(frozen=True)
class ItemSide:
    head: bytes
    """ONNX: from a user's neighbourhood to their query vector and calibration."""
    ids: list[str]
    id_hashes: NDArray[np.uint64]
    """The hashes by which requests and live records find the items."""
    titles: list[str | None]
    hidden: list[int]
    """The items that the items file, or an export in the training files, had hidden."""
    attributes: dict[str, Attribute]
    vectors: NDArray[np.int16]
    vector_steps: NDArray[np.float32]
    rotation: NDArray[np.float32]
    """With the two fields above, the `FixedPoint` of each item's vector as a candidate."""
    history_vectors: NDArray[Any]
    """Each item as a user's neighbour. Columns past the model's width are for the head alone."""
    bias: NDArray[np.float32]
    clicks: NDArray[np.float32]
    """Clicks per item, decayed to the end of the training log."""
    neighbour_starts: NDArray[np.int64]
    neighbours: NDArray[np.int32]
    neighbour_weights: NDArray[np.float32]
    """Each item's capped list of nodes, and the weight of each in the item's vector."""
    reranker: bytes | None = None
    """ONNX: from both neighbourhoods to a logit, for heads that are not an inner product."""
    repeat_head: bytes | None = None
    """ONNX: scores a user's own items, if the log says that they come back."""
    explainer: bytes | None = None
    """ONNX: splits the query by neighbour, for a head that is not a plain weighted sum."""
    ranker: bytes | None = None
    """ONNX: from the model's score, the counts of impressions and the context to a logit."""
    impressions: NDArray[Any] | None = None
    """The ITEM_COUNTS of the training log, for the ranker."""
    affinity_rows: NDArray[np.int32] | None = None
    affinities: NDArray[np.float32] | None = None
    """With the field above, how well each code of context suits each item."""
    index: NDArray[np.uint8] | None = None
    """A serialised FAISS index of the vectors and biases."""
    listing: Listing = field(default_factory=Listing)
    content: Content | None = None
    text_model: NDArray[np.uint8] | None = None
    tokenizer: NDArray[np.uint8] | None = None
    """With the field above, the files of a sentence encoder, which most replicas never read."""
    names: dict[int, str] = field(default_factory=dict[int, str])
    """The name of each entity that the knowledge graph has one for."""

    _GRAPHS = ("head", "reranker", "repeat_head", "explainer", "ranker")
    _ARRAYS = (
        "index",
        "text_model",
        "tokenizer",
        "impressions",
        "affinity_rows",
        "affinities",
        "id_hashes",
        "vectors",
        "vector_steps",
        "rotation",
        "history_vectors",
        "bias",
        "clicks",
        "neighbour_starts",
        "neighbours",
        "neighbour_weights",
    )

    def save(self, folder: Path) -> None:
        folder.mkdir()
        for name in self._GRAPHS:
            if graph := getattr(self, name):
                (folder / f"{name}.onnx").write_bytes(graph)
        for name in self._ARRAYS:
            if (array := getattr(self, name)) is not None:
                np.save(folder / array_file(name), array)
        if self.content:
            self.content.save(folder)
        text: dict[str, Any] = {"ids": self.ids, "titles": self.titles, "hidden": self.hidden}
        text["names"] = list(self.names.items())
        # The attributes share a single file, since a graph may have thousands of relations.
        with (folder / "attributes.npy").open("wb") as file:
            text["attributes"] = _save_attributes(self.attributes, file)
            if (listing := self.listing).origins is not None:
                np.save(file, listing.origins)
                text["listing"] = {
                    "columns": listing.columns,
                    "titles": list(listing.titles.items()),
                    "attributes": _save_attributes(listing.attributes, file),
                    "described": listing.descriptions is not None,
                    "hidden": sorted(listing.hidden),
                }
                if listing.descriptions is not None:
                    np.save(file, listing.descriptions)
        (folder / "items.json").write_bytes(orjson.dumps(text))

    @classmethod
    def load(cls, folder: Path) -> Self:
        parts: dict[str, Any] = read_catalogue(lambda name: (folder / name).open("rb"))
        for name in cls._ARRAYS:
            if (file := folder / array_file(name)).exists():
                parts[name] = load_mapped(file)
        for name in cls._GRAPHS:
            if (file := folder / f"{name}.onnx").exists():
                parts[name] = file.read_bytes()
        return cls(**parts, content=Content.load(folder))


def read_catalogue(open_file: Opener) -> dict[str, Any]:
    """The fields of an `ItemSide` that do not come from the model."""
    with open_file("items.json") as file:
        text = orjson.loads(file.read())
    with open_file("attributes.npy") as file:
        attributes, listing = _load_attributes(text["attributes"], file), Listing()
        if saved := text.get("listing"):
            origins = np.load(file)
            originals = _load_attributes(saved["attributes"], file)
            digests = np.load(file) if saved.get("described") else None
            titles, hidden = dict(saved["titles"]), frozenset(saved.get("hidden", ()))
            listing = Listing(origins, saved["columns"], titles, originals, digests, hidden)
    plain = {name: text[name] for name in ("ids", "titles", "hidden")}
    return plain | {
        "attributes": attributes,
        "listing": listing,
        "names": dict(text.get("names", ())),
    }


def _save_attributes(attributes: dict[str, Attribute], file: BinaryIO) -> dict[str, list[str]]:
    """Write the arrays, and return the values, which go into JSON."""
    for attribute in attributes.values():
        for array in (attribute.nodes, attribute.items, attribute.codes):
            np.save(file, array)
    return {name: attribute.values for name, attribute in attributes.items()}


def _load_attributes(values: dict[str, list[str]], file: BinaryIO) -> dict[str, Attribute]:
    return {
        name: Attribute(texts, np.load(file), np.load(file), np.load(file))
        for name, texts in values.items()
    }
