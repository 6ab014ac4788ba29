"""Scores in PyTorch as the service does in ONNX Runtime, for validation and to check an export."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..common.head_inputs import (
    RERANK_DEPTH,
    ItemNeighbourhoods,
    NeighbourLists,
    build_inputs,
)
from ..common.histories import Histories
from ..common.own_items import TRAITS, OwnItems, RepeatTerms, own_items
from .base import AnyModel, input_names
from .data.graph import Graph
from .data.moments import Moments

_SLOTS_PER_STEP = 1 << 14
_PAIRS_PER_STEP = 1 << 13
_SCORES_PER_STEP = 1 << 23


class Predictor(Histories):
    """A model with its tables for a graph, and some histories. Use it under `torch.no_grad`.

    The histories are those of the graph's users, or else those of `moments`, which then stand for
    users in every method. Each user who is passed to a method must like at least one item.
    """

    def __init__(self, model: AnyModel, graph: Graph, moments: Moments | None = None) -> None:
        moments = moments or Moments.unordered(graph, graph.rows)
        lists = moments.graph.events if model.in_order else moments.graph.seen
        super().__init__(
            lists.starts,
            moments.graph.rows.entries(lists.values).with_baskets(graph.has_baskets),
            max_neighbours=model.settings.max_neighbours,
            uses_dislikes=model.uses_dislikes,
        )
        self.model = model
        self.graph = graph
        self._lists = lists
        self._left_out = lists.where(~(self.entries.liked & model.returning[self.entries.types]))
        self.tables = model.tables(graph)
        trend = self.tables.trend
        self.bias = self.tables.bias + trend.weight * model.tensor(trend.popularity(graph))
        self.user_table = self.bias.new_zeros(len(lists), 0)
        if (table := self.tables.users) is not None:
            # The service has no embedding for a user who came after training.
            trained = np.bincount(graph.rows.users, minlength=graph.users)[moments.users] > 0
            self.user_table = table[model.tensor(moments.users)] * model.tensor(trained)[:, None]

    def history_vectors(self, items: NDArray[np.int32]) -> Tensor:
        return functional.embedding(self.model.tensor(items), self.tables.history_vectors)

    def user_embeddings(self, rows: NDArray[np.integer]) -> Tensor:
        return self.user_table[self.model.tensor(rows)]

    def repeat_inputs(self, own: OwnItems) -> dict[str, Tensor]:
        traits = self.tables.history_vectors[:, -TRAITS:][self.model.tensor(own.items)]
        return {"features": self.model.tensor(own.features), "traits": traits}

    def repeats(
        self, users: NDArray[np.integer], among: NDArray[np.bool_] | None = None
    ) -> tuple[OwnItems, RepeatTerms]:
        """These users' own items, and the repeat head's terms for them."""
        assert self.model.repeat_head
        own = own_items(self, users, len(self.graph.event_types), among)
        return own, self.model.repeat_head(**self.repeat_inputs(own))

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
            tastes = torch.linalg.vecdot(queries[row], self.tables.vectors[item])
            raw = self.repeat_terms(users[part], items[part]).score(tastes) + self.bias[item]
            logits[part] = (scales[row] * raw + offsets[row]).cpu().numpy()
        return logits

    def scores(
        self,
        users: NDArray[np.integer],
        items: NDArray[np.integer],
        popular: tuple[float, float],
        *,
        taste: bool,
    ) -> NDArray[np.float32]:
        """What a ranker takes: the logits, or with `taste`, their personal part.

        A user may have no likes, or be -1. `popular` is the scale and the offset for those.
        """
        scores = popular[0] * self.tables.trend.popularity(self.graph)[items] + popular[1]
        scores *= not taste
        personal = (users >= 0) & (self.degrees[users] > 0)
        users, items = users[personal], items[personal]
        scores[personal] = self.logits(users, items)
        if taste and not self.model.reranker:
            distinct, rows = np.unique(users, return_inverse=True)
            _, scales, offsets = (part.cpu().numpy() for part in self.encode_users(distinct))
            scores[personal] -= scales[rows] * self.bias.cpu().numpy()[items] + offsets[rows]
        return scores

    def top(
        self,
        users: NDArray[np.integer],
        k: int,
        reranked: int = RERANK_DEPTH,
        pool: NDArray[np.integer] | None = None,
        *,
        unseen: bool = False,
    ) -> NDArray[np.int64]:
        """[users, k]: the best items of a sorted `pool` or the catalogue, padded with -1.

        A second stage reorders the first stage's best `reranked` items, so 0 turns it off.
        `unseen` leaves out all of a user's own items, even where they come back.
        """
        reranked = reranked if self.model.reranker else 0
        pool = np.arange(self.graph.items) if pool is None else pool
        depth, bias = min(max(k, reranked), len(pool)), self.bias[self.model.tensor(pool)]
        found: list[NDArray[np.int64]] = []
        for tastes in self.tastes(users, pool, unseen=unseen):
            values, columns = (array.cpu().numpy() for array in tastes.add_(bias).topk(depth))
            found.append(np.where(values > -np.inf, pool[columns], -1))
        items = np.concatenate([np.empty((0, depth), np.int64), *found])
        if reranked:
            logits = self.logits(users.repeat(depth), items.clip(min=0).ravel()).reshape(-1, depth)
            items = np.take_along_axis(items, np.lexsort((-logits, items < 0)), axis=1)
        return items[:, :k]

    def tastes(
        self, users: NDArray[np.integer], pool: NDArray[np.integer], *, unseen: bool = False
    ) -> Iterator[Tensor]:
        """The raw scores less the bias, [users, pool], for some users at a time.

        An item that a user's lists leave out has minus infinity.
        """
        tensor, in_pool = self.model.tensor, np.bincount(pool, minlength=self.graph.items) > 0
        vectors = self.tables.vectors if in_pool.all() else self.tables.vectors[tensor(pool)]
        queries, step = self.encode_users(users)[0], max(_SCORES_PER_STEP // len(pool), 32)
        for start in range(0, len(users), step):
            part = slice(start, start + step)
            tastes = queries[part] @ vectors.T
            if self.model.repeat_head:
                own, terms = self.repeats(users[part], in_pool)
                at = tensor(own.owners), tensor(pool.searchsorted(own.items))
                tastes[at] = terms.score(tastes[at])
            seen = (self._lists if unseen else self._left_out).take(users[part])
            seen = seen.where(in_pool[seen.members])
            tastes[tensor(seen.owners()), tensor(pool.searchsorted(seen.members))] = -torch.inf
            yield tastes

    def repeat_terms(self, users: NDArray[np.integer], items: NDArray[np.integer]) -> RepeatTerms:
        """The terms for each pair. They change nothing unless the item is the user's own."""
        terms = RepeatTerms(self.bias.new_zeros(len(users)), self.bias.new_ones(len(users)))
        if self.model.repeat_head:
            distinct, rows = np.unique(users, return_inverse=True)
            own, known = self.repeats(distinct, np.bincount(items, minlength=self.graph.items) > 0)
            pairs, found = map(self.model.tensor, own.find(rows, items))
            for term, values in zip(terms, known, strict=True):
                term[pairs] = values[found]
        return terms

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
