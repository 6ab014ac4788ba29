"""The loss for an ordered log: each step against sampled items, from all that came before it."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from ...common.histories import Sequences, spans
from ...common.own_items import MAX_ENTRIES, RepeatTerms, own_items
from ..base import Shard
from ..data.graph import Graph
from ..nn.dropout import dropout
from ..nn.softmax import RULED_OUT, low_precision, softmax_loss
from ..nn.sparse import Renumbering, pool_heads
from .bias import prior_bias
from .encoder import ItemEncoder
from .item_statistics import item_statistics
from .repeat_head import RepeatHead
from .sequence_head import SequenceHead
from .settings import KniSettings
from .steps import Lesson, Steps

# oneDNN compiles a kernel for each shape that it meets, so shapes are rounded up to these.
_CANDIDATE_BLOCK, _PAIR_BLOCK = 128, 2048
_CANDIDATE_DROPOUT = 0.4
"""The dropout on the candidates' vectors, as a share of the head's."""
_SKIPS = 4
_FRESH_PASSES, _REPLAY = 8, 2
"""Each pass over the fresh steps comes with this many times as many old ones, lest they fade."""
_HALF_HIDDEN_AT = 3
"""An item with this many events has its own embedding hidden in half of the steps."""


class NextEventObjective:
    def __init__(
        self,
        graph: Graph,
        settings: KniSettings,
        encoder: ItemEncoder,
        head: SequenceHead,
        repeat_head: RepeatHead | None,
        fresh: NDArray[np.bool_] | None = None,
    ) -> None:
        """With `fresh` [rows], an epoch takes those rows' steps a few times, among some others."""
        self._graph, self._settings = graph, settings
        self._encoder, self._head, self._repeat_head = encoder, head, repeat_head
        self._steps = Steps(graph, settings.goal_type(graph))
        self._batch = min(
            math.ceil(settings.batch_likes / self._steps.sizes.mean()), len(self._steps)
        )
        self._stressed, self._drawn = np.empty(0, np.intp), len(self._steps)
        if fresh is not None:
            self._stressed = np.flatnonzero(fresh[self._steps.rows]).repeat(_FRESH_PASSES)
            self._drawn = min(max(_REPLAY * len(self._stressed), self._batch), self._drawn)
        self.steps_per_epoch = math.ceil((len(self._stressed) + self._drawn) / self._batch)

        if repeat_head:
            self._periods, self._statistics = item_statistics(graph)
        self._bias = prior_bias(graph, settings)
        self._log_odds = np.subtract(*np.log1p(graph.outcomes)).astype(np.float32)
        events = graph.events.members[graph.rows.clicked[graph.events.values]]
        counts = np.bincount(events, minlength=graph.items)
        # A rare item's own embedding is often hidden, as it will be for an item that is new.
        self._hiding = _HALF_HIDDEN_AT / (_HALF_HIDDEN_AT + counts)
        # The candidates are a sample and the batch's targets. Subtracting the log of each item's
        # chance to be among them corrects for that (logQ).
        self._chances = (settings.negatives * np.sqrt(counts) / np.sqrt(counts).sum()).clip(max=1)
        self._shares = counts / counts.sum()

    def epoch(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        lesson, order = self._steps.lesson(rng), rng.permutation(len(self._steps))
        if len(self._stressed):
            order = rng.permutation(np.concatenate([self._stressed, order[: self._drawn]]))
        targets = self._batch * np.mean(self._steps.sizes - lesson.sequences.carts) / shard.count
        missed = (1 - self._chances) * np.exp(-targets * self._shares)
        corrections = -np.log((1 - missed).clip(min=1e-9)).astype(np.float32)
        local_rng = shard.local(rng)
        for batch in np.resize(order, (self.steps_per_epoch, self._batch)):
            yield self._loss(lesson, shard.of(batch), corrections, local_rng)

    def _loss(
        self,
        lesson: Lesson,
        steps: NDArray[np.intp],
        corrections: NDArray[np.float32],
        rng: np.random.Generator,
    ) -> Tensor:
        sequences, tensor = lesson.sequences, self._tensor
        owners, wanted = self._steps.targets(sequences, steps)
        is_candidate = rng.random(len(self._chances)) < self._chances
        is_candidate[wanted] = True
        candidates = Renumbering(len(is_candidate), is_candidate.nonzero()[0])
        padded = _padded(candidates.ids, _CANDIDATE_BLOCK)
        likes = sequences.likes(steps, self._settings.max_neighbours)
        skipping, skipped = self._skips(steps[owners], rng)
        used = Renumbering(len(is_candidate), padded, sequences.entries.items[likes[1]], skipped)
        shown = rng.random(len(used.ids)) > self._hiding[used.ids]
        history, vectors = self._encoder(used.ids, tensor(shown))

        def positions(rows: NDArray[np.intp], items: NDArray[np.int32]) -> Tensor:
            return tensor(rows * len(padded) + candidates.places[items])

        def rows_of(table: Tensor, items: NDArray[np.integer]) -> Tensor:
            return table.index_select(0, tensor(used.places[items]))

        queries = self._queries(sequences, steps, likes, used, history)
        bias = self._bias[padded] + corrections[padded]
        bias[len(candidates.ids) :] = RULED_OUT
        table = dropout(rows_of(vectors, padded), _CANDIDATE_DROPOUT * self._settings.dropout)
        with low_precision(table.device):
            logits = torch.addmm(tensor(bias), queries, table.T)

        # A list never has what is in the cart, nor what was seen if items do not come back.
        seen, replaced = sequences.stops[steps] - sequences.starts[steps], None
        if self._repeat_head:
            seen = sequences.carts[steps]
            own = own_items(sequences, steps, len(self._graph.event_types), is_candidate)
            pairs = _padded(np.arange(len(own.items)), _PAIR_BLOCK)
            traits = self._repeat_head.learned_traits(rows_of(history, padded))
            traits = traits.index_select(0, tensor(candidates.places[own.items[pairs]]))
            periods = self._periods[self._steps.rows[steps]][own.owners[pairs]]
            traits = torch.cat([traits, tensor(self._statistics[periods, own.items[pairs]])], dim=1)
            off_goal = self._off_goal(steps[own.owners[pairs]])
            with low_precision(table.device):
                terms = self._repeat_head(tensor(own.features[pairs]), traits, off_goal)
            terms = RepeatTerms(*(term[: len(own.items)] for term in terms))
            # The logits already hold these biases, which the head must not scale.
            biases = tensor(bias[candidates.places[own.items]])
            addends = terms.score(-biases) + biases
            replaced = positions(own.owners, own.items), terms.taste_weight, addends
        rows, entries = spans(sequences.starts[steps], seen.clip(max=MAX_ENTRIES))
        items = sequences.entries.items[entries]
        masked = positions(rows[is_candidate[items]], items[is_candidate[items]])
        weights = tensor(lesson.weights[steps][owners])
        loss = softmax_loss(logits, positions(owners, wanted), weights, masked, replaced)
        if not len(skipped):
            return loss

        # Each target must also beat a few items that its user was shown, or rated, and passed over.
        items = np.column_stack([wanted[skipping], skipped])
        tastes = rows_of(vectors, items.ravel()).view(*items.shape, -1)
        tastes = torch.linalg.vecdot(tastes, queries[tensor(owners[skipping])][:, None])
        losses = -(tastes + tensor(self._log_odds[items])).log_softmax(dim=1)[:, 0]
        shares = functional.normalize(weights, p=1, dim=0)[tensor(skipping)]
        return loss + self._settings.skip_weight * (losses @ shares)

    def _queries(
        self,
        sequences: Sequences,
        steps: NDArray[np.intp],
        likes: tuple[NDArray[np.intp], NDArray[np.intp]],
        used: Renumbering,
        history: Tensor,
    ) -> Tensor:
        """What the head's `forward` gives, without padding or gathering the neighbours."""
        (owners, entries), tensor = likes, self._tensor
        weights = self._head.weights(
            tensor(sequences.places(steps[owners], entries)),
            tensor(sequences.ages(steps[owners], entries)),
            tensor(sequences.entries.types[entries]).long(),
        )
        starts = owners.searchsorted(np.arange(len(steps) + 1)).astype(np.int32)
        parts = np.ones(len(entries), bool), used.places[sequences.entries.items[entries]], starts
        sums = pool_heads(csr_array(parts, (len(steps), len(used.ids))), weights, history)
        totals = weights.new_zeros(len(weights), len(steps)).index_add(1, tensor(owners), weights)
        degree = tensor(sequences.degrees[steps]).float()
        with low_precision(history.device):
            return self._head.query(sums, totals.T, degree, self._off_goal(steps))

    def _skips(
        self, steps: NDArray[np.intp], rng: np.random.Generator
    ) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
        """The indices of the steps whose user passed over some item, and a few such for each."""
        skips, users = self._graph.skips, self._steps.users[steps]
        skipping = np.flatnonzero(skips.lengths[users])
        return skipping, skips.sample(users[skipping], _SKIPS, rng)

    def _off_goal(self, steps: NDArray[np.intp]) -> Tensor | None:
        return self._tensor(self._steps.off_goal[steps]).float() if self._settings.goal else None

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.as_tensor(array, device=self._encoder.items.device)


def _padded(values: NDArray[np.intp], block: int) -> NDArray[np.intp]:
    """Repeat the values up to a whole number of blocks."""
    return np.resize(values, math.ceil(len(values) / block) * block)
