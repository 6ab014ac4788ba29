"""The item side of a bundle: everything that a replica holds in memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import orjson
from numpy.typing import NDArray

from .arrays import load_mapped
from .format_1 import array_file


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


@dataclass(frozen=True)
class ItemSide:
    head: bytes
    """ONNX: from a user's neighbourhood to their query vector and calibration."""
    reranker: bytes | None
    """ONNX: from both neighbourhoods to a logit, for heads that are not an inner product."""
    ids: list[str]
    id_hashes: NDArray[np.uint64]
    """The hashes by which requests and live records find the items."""
    titles: list[str | None]
    hidden: list[int]
    """The items that an export in the training files had hidden."""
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
    index: NDArray[np.uint8] | None = None
    """A serialised FAISS index of the vectors and biases."""

    _ARRAYS = (
        "index",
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
        (folder / "head.onnx").write_bytes(self.head)
        if self.reranker:
            (folder / "reranker.onnx").write_bytes(self.reranker)
        values = {name: attribute.values for name, attribute in self.attributes.items()}
        text = {"ids": self.ids, "titles": self.titles, "hidden": self.hidden, "attributes": values}
        (folder / "items.json").write_bytes(orjson.dumps(text))
        for name in self._ARRAYS:
            if (array := getattr(self, name)) is not None:
                np.save(folder / array_file(name), array)
        # The attributes share a single file, since a graph may have thousands of relations.
        with (folder / "attributes.npy").open("wb") as file:
            for attribute in self.attributes.values():
                for array in (attribute.nodes, attribute.items, attribute.codes):
                    np.save(file, array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        text = orjson.loads((folder / "items.json").read_bytes())
        with (folder / "attributes.npy").open("rb") as file:
            attributes = {
                name: Attribute(values, np.load(file), np.load(file), np.load(file))
                for name, values in text["attributes"].items()
            }
        reranker = folder / "reranker.onnx"
        files = {name: folder / array_file(name) for name in cls._ARRAYS}
        return cls(
            head=(folder / "head.onnx").read_bytes(),
            reranker=reranker.read_bytes() if reranker.exists() else None,
            ids=text["ids"],
            titles=text["titles"],
            hidden=text["hidden"],
            attributes=attributes,
            **{name: load_mapped(file) for name, file in files.items() if file.exists()},
        )
