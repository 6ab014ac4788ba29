"""The item side: each item pools itself, its entities, its words and its embeddings."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from torch import Tensor, nn
from torch.nn import functional

from ..data.graph import Graph
from ..data.ragged import Ragged
from ..nn.sparse import Renumbering, matrix, normalize, pool, row_numbers, weighted_sums, with_data
from .settings import KniSettings
from .spectral import spectral_start

_WEIGHT, _ORDERED_WEIGHT = 0.5, 1.0
"""That of each kind of content, beside the item's own embedding."""
_RANDOM_LENGTH = 0.3
# Vectors are only partly normalised, so that their length still reflects confidence.
_POWER = 0.75
_LISTED_ENTITIES = 63


class ItemEncoder(nn.Module):
    def __init__(self, graph: Graph, settings: KniSettings, *, blank: bool = False) -> None:
        """With `blank`, the embeddings are left at zero for the caller to fill."""
        super().__init__()
        links = graph.links.take(np.arange(graph.items))
        facts = matrix(links.where(links.members >= graph.items), graph.first_user)
        facts = facts[:, graph.items :]
        if blank:
            start = torch.zeros(graph.items, settings.dim)
        # A spectral start already knows the next events, so the head would trust it too much.
        elif settings.order and not (settings.friends and graph.friends):
            liked = torch.as_tensor(graph.clicks() > 0)[:, None]
            start = _RANDOM_LENGTH * normalize(torch.randn(graph.items, settings.dim)) * liked
        else:
            start = spectral_start(graph, facts, settings.dim, friends=settings.friends)
        self.items = nn.Parameter(start)
        self.shift = nn.Parameter(torch.zeros_like(start))
        """This is added to an item's vector when the item is in a user's history."""
        degrees = np.diff(facts.indptr)[row_numbers(facts)]
        weight = _ORDERED_WEIGHT if settings.order else _WEIGHT
        parts = [with_data(facts, weight * degrees**-0.5)]
        self.first_word = None
        if settings.text and graph.words:
            self.first_word = graph.first_user
            parts.append(weight * _tf_idf(graph.words))
        self._facts = facts = csr_array(hstack(parts, format="csr"))
        means = with_data(facts, 1 / np.bincount(facts.indices)[facts.indices]).T.tocsr()
        self.entities = nn.Parameter(weighted_sums(means, start))

        wanted = (
            name for name in graph.embeddings if (settings.vectors, settings.text)[name == "text"]
        )
        tables = [np.empty((graph.items, 0), np.float16), *(graph.embeddings[n] for n in wanted)]
        self._embeddings = np.hstack(tables) * np.float16(weight)
        projection = torch.randn(self._embeddings.shape[1], settings.dim) / settings.dim**0.5
        self.projection = nn.Parameter(projection)

    def forward(
        self, items: NDArray[np.integer], shown: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The history vectors and candidate vectors of some distinct items, each [items, dim].

        Where `shown` [items] is false, an item is made of its content alone.
        """
        pooled, shift = _rows(self.items, items), _rows(self.shift, items)
        facts = self._facts[items]
        if shown is not None:
            pooled, shift = pooled * shown[:, None], shift * shown[:, None]
        if self._facts.nnz:
            used = Renumbering(facts.shape[1], facts.indices)
            pooled = pooled + pool(used.columns(facts), _rows(self.entities, used.ids))
        if len(self.projection):
            projection = _rows(self.projection, np.arange(len(self.projection)))
            pooled = pooled + self.embeddings(items) @ projection
        return normalize(pooled + shift, _POWER), normalize(pooled, _POWER)

    def embeddings(self, items: NDArray[np.integer]) -> Tensor:
        return torch.as_tensor(self._embeddings[items], device=self.items.device).float()

    def nodes(self) -> Tensor:
        return torch.cat([self.items, self.entities])

    def neighbours(self, vectors: Tensor) -> Ragged:
        """Each item and its weightiest entities and words, with their weights in its vector."""
        facts, items = self._facts, np.arange(len(vectors))
        lengths = vectors.norm(dim=1).cpu().numpy().astype(np.float64)
        # A sum of length n became one of length n^(1 - power), which gives the factor back.
        factors = lengths.clip(min=1e-3) ** (-_POWER / (1 - _POWER))
        owners = np.concatenate([items, row_numbers(facts)])
        members = np.concatenate([items, facts.indices + len(items)])
        factors *= lengths > 0
        weights = np.concatenate([np.ones(len(items)), facts.data]) * factors[owners]
        order = np.argsort(-np.where(members == owners, np.inf, weights), kind="stable")
        lists = Ragged.group(owners[order], members[order], weights[order], len(items))
        return lists.take(items, 1 + _LISTED_ENTITIES)


def _tf_idf(words: Ragged) -> csr_array:
    """[items, words], with rows of unit length."""
    counts, owners = np.bincount(words.members), words.owners()
    weights = words.values * np.log1p(len(words) / counts)[words.members]
    return matrix(words, len(counts), weights / np.sqrt(np.bincount(owners, weights**2))[owners])


def _rows(table: Tensor, ids: NDArray[np.integer]) -> Tensor:
    return functional.embedding(torch.as_tensor(ids, device=table.device), table, sparse=True)
