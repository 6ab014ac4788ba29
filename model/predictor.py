"""Scores in PyTorch as the service does in ONNX Runtime, for validation and to check an export."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..common.head_inputs import (
    RERANK_DEPTH,
    Histories,
    ItemNeighbourhoods,
    NeighbourLists,
    build_inputs,
)
from .base import AnyModel, input_names
from .data.graph import Graph

_SLOTS_PER_STEP = 1 << 14
_PAIRS_PER_STEP = 1 << 13
_SCORES_PER_STEP = 1 << 23


class Predictor(Histories):
    """A model and the histories of a graph's users. Use it under `torch.no_grad`.

    Every user who is passed to a method must like at least one item.
    """

    def __init__(self, model: AnyModel, graph: Graph) -> None:
        super().__init__(
            graph.seen.starts,
            graph.seen.members,
            graph.rows.clicked[graph.seen.values],
            max_neighbours=model.settings.max_neighbours,
            uses_dislikes=model.uses_dislikes,
        )
        self.model = model
        self.graph = graph
        self.tables = model.tables(graph)
        trend = self.tables.trend
        self.bias = self.tables.bias + trend.weight * model.tensor(trend.popularity(graph))
        users = self.tables.users
        self.user_table = self.bias.new_zeros(graph.users, 0) if users is None else users

    def times(self, entries: NDArray[np.intp]) -> NDArray[np.float64]:
        return self.graph.rows.times[self.graph.seen.values[entries]]

    def history_vectors(self, items: NDArray[np.int32]) -> Tensor:
        return functional.embedding(self.model.tensor(items), self.tables.history_vectors)

    def user_embeddings(self, rows: NDArray[np.integer]) -> Tensor:
        return self.user_table[self.model.tensor(rows)]

    def item_neighbourhoods(self, items: NDArray[np.integer]) -> ItemNeighbourhoods:
        lists = self.tables.neighbours
        padded = NeighbourLists(lists.starts, lists.members, lists.values, lists.lengths.max())
        return ItemNeighbourhoods(padded, items, self.tables.nodes.__getitem__)

    def inputs(
        self, head: nn.Module, users: NDArray[np.integer], items: NDArray[np.integer] | None = None
    ) -> dict[str, Tensor]:
        """The arguments of a head for [users], or of a reranker for pairs of users and items."""
        candidates = None if items is None else self.item_neighbourhoods(items)
        inputs = build_inputs(input_names(head), self.neighbourhoods(users), candidates)
        return {name: self.model.tensor(array) for name, array in inputs.items()}

    def logits(self, users: NDArray[np.integer], items: NDArray[np.integer]) -> NDArray[np.float32]:
        """The final logit of each pair of a user and an item. All three are [pairs]."""
        logits = np.empty(len(users), np.float32)
        if reranker := self.model.reranker:
            for part in self.groups(users, _SLOTS_PER_STEP):
                inputs = self.inputs(reranker, users[part], items[part])
                logits[part] = reranker(**inputs).logit.cpu().numpy()
            return logits
        distinct, rows = np.unique(users, return_inverse=True)
        queries, scales, offsets = self.encode_users(distinct)
        for start in range(0, len(users), _PAIRS_PER_STEP):
            part = slice(start, start + _PAIRS_PER_STEP)
            row, item = self.model.tensor(rows[part]), self.model.tensor(items[part])
            raw = torch.linalg.vecdot(queries[row], self.tables.vectors[item]) + self.bias[item]
            logits[part] = (scales[row] * raw + offsets[row]).cpu().numpy()
        return logits

    def top(
        self,
        users: NDArray[np.integer],
        k: int,
        reranked: int = RERANK_DEPTH,
        pool: NDArray[np.integer] | None = None,
    ) -> NDArray[np.int64]:
        """[users, k]: the best unseen items of a sorted `pool` or the catalogue, padded with -1.

        A second stage reorders the first stage's best `reranked` items, so 0 turns it off.
        """
        bias, vectors, tensor = self.bias, self.tables.vectors, self.model.tensor
        if pool is None:
            pool = np.arange(self.graph.items)
        else:
            bias, vectors = bias[tensor(pool)], vectors[tensor(pool)]
        reranked = reranked if self.model.reranker else 0
        depth = min(max(k, reranked), len(pool))
        queries, _, _ = self.encode_users(users)
        items = np.empty((len(users), depth), np.int64)
        step = max(_SCORES_PER_STEP // len(pool), 32)
        for start in range(0, len(users), step):
            part = slice(start, start + step)
            scores = torch.addmm(bias, queries[part], vectors.T)
            seen = self.graph.seen.take(users[part])
            seen = seen.where(np.isin(seen.members, pool))
            scores[tensor(seen.owners()), tensor(pool.searchsorted(seen.members))] = -torch.inf
            values, columns = (array.cpu().numpy() for array in scores.topk(depth))
            items[part] = np.where(values > -np.inf, pool[columns], -1)
        if reranked:
            logits = self.logits(users.repeat(depth), items.clip(min=0).ravel()).reshape(-1, depth)
            items = np.take_along_axis(items, np.lexsort((-logits, items < 0)), axis=1)
        return items[:, :k]

    def encode_users(self, users: NDArray[np.integer]) -> tuple[Tensor, Tensor, Tensor]:
        """The head's queries [users, dim], scales [users] and offsets [users]."""
        vectors = self.tables.vectors
        queries = vectors.new_empty(len(users), vectors.shape[1])
        scales, offsets = vectors.new_empty(2, len(users))
        for part in self.groups(users, _SLOTS_PER_STEP):
            output = self.model.head(**self.inputs(self.model.head, users[part]))
            rows = self.model.tensor(part)
            queries[rows], scales[rows], offsets[rows] = output.query, output.scale, output.offset
        return queries, scales, offsets
