"""What the items file says of each item beside its attributes: its words and its embeddings."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.text import passage, plain_text
from ...model.data.ragged import Ragged
from ...store.bundle.content import READY_MADE, TEXT_MODEL, unit_rows
from ..progress import Progress
from ..read.parsed import ItemTable
from .text_model import TextModelFiles
from .words import item_words

_COMPONENTS = 128
_MAX_SAMPLE = 20_000

Embeddings = tuple[NDArray[np.intp], NDArray[np.floating]]
"""The items that have one, and [those items, width]."""


@dataclass(frozen=True)
class ItemContent:
    vocabulary: list[str] = field(default_factory=list[str])
    words: Ragged | None = None
    embeddings: dict[str, Embeddings] = field(default_factory=dict[str, Embeddings])
    text_model: TextModelFiles | None = None

    def whitened(self, items: int) -> dict[str, NDArray[np.float16]]:
        """Each embedding as [items, components] of about unit length, with zeros for none."""
        return {name: _whitened(*pair, items) for name, pair in self.embeddings.items()}


def item_content(
    catalogue: ItemTable | None, items: Mapping[str, int], model: str | None, progress: Progress
) -> ItemContent:
    """`items` maps ids to numbers, in order. `model` is the name or folder of a text model."""
    titles, described = (catalogue.titles, catalogue.descriptions) if catalogue else ({}, {})
    texts = [
        (titles.get(item), plain_text(described[item]) if item in described else None)
        for item in items
    ]
    embeddings: dict[str, Embeddings] = {}
    columns = catalogue.vectors if catalogue else {}
    for number, column in enumerate(columns.values()):
        # A change can give an item only one vector, so it must be clear which that is.
        name = READY_MADE if len(columns) == 1 else f"{READY_MADE} {number}"
        owners, given = np.array([items[item] for item in column.items]), column.values.any(axis=1)
        if given.any():
            embeddings[name] = owners[given], column.values[given]
    files = None
    if model is not None:
        passages = {n: text for n, pair in enumerate(texts) if (text := passage(*pair))}
        if not passages:
            raise InputError("needs --items with titles or descriptions", field="text_model")
        files = TextModelFiles.find(model)
        embeddings[TEXT_MODEL] = np.array([*passages]), files.encode([*passages.values()], progress)
    return ItemContent(*item_words(texts), embeddings, files)


def _whitened(
    owners: NDArray[np.intp], values: NDArray[np.floating], items: int
) -> NDArray[np.float16]:
    sample = unit_rows(values[:: len(values) // _MAX_SAMPLE + 1])
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh((sample - mean).T @ (sample - mean) / len(sample))
    variances, axes = variances[-_COMPONENTS:].clip(min=0), axes[:, -_COMPONENTS:]
    # The floor keeps directions that hold only rounding errors from being blown up.
    scales = 1 / (variances + 0.01 * variances.mean() + 1e-9)
    axes = axes * np.sqrt(scales / max(variances @ scales, 1))
    table = np.zeros((items, axes.shape[1]), np.float16)
    for part in np.array_split(np.arange(len(values)), len(values) // _MAX_SAMPLE + 1):
        table[owners[part]] = (unit_rows(values[part]) - mean) @ axes
    return table
