"""The default model, as training and export see it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...common.own_items import TRAITS
from ..base import Model, Optimizer, Shard, Tables
from ..data.graph import Graph
from ..data.moments import Moments
from ..nn.optimizers import Annealed, RowAdagrad
from ..predictor import Predictor
from .adaptation import Adaptation
from .bias import BiasInputs, ItemBias
from .encoder import ItemEncoder
from .head import KniHead, SetHead
from .item_statistics import STATISTICS, item_statistics
from .next_event import NextEventObjective
from .objective import SetObjective
from .propagation import propagate
from .repeat_head import RepeatHead
from .sequence_head import SequenceExplainer, SequenceHead
from .settings import KniSettings

_ITEMS_PER_STEP = 1 << 14
_SLOW_RATE = 0.4
_CONTINUED_PACE = 0.35
"""A continued ordered model meets each fresh event several times, and so takes smaller steps."""
_NETWORK_RATE, _SMALL_PARAMETER_RATE = 0.002, 0.008


class Kni(Model[KniSettings]):
    Settings = KniSettings

    def __init__(
        self, graph: Graph, settings: KniSettings, fresh: NDArray[np.bool_] | None = None
    ) -> None:
        """`fresh` marks the graph's rows that are new to a model whose state will be restored."""
        super().__init__(graph, settings := settings.for_graph(graph))
        self.in_order, self._epochs = settings.order, settings.epochs if fresh is None else 1
        self.explanation = "linearised" if settings.order else "factorised"
        self.encoder = ItemEncoder(graph, settings, blank=fresh is not None)
        self._pace = _CONTINUED_PACE if fresh is not None and settings.order else 1.0
        self.bias = ItemBias(graph, settings)
        types = len(graph.event_types)
        if settings.order:
            self.head = head = SequenceHead(settings, types, baskets=graph.has_baskets)
            self.repeat_head = repeats = (
                RepeatHead(settings.dim, types) if settings.repeats else None
            )
            self._objective = NextEventObjective(
                graph, settings, self.encoder, head, repeats, fresh
            )
        else:
            self.head = head = SetHead(settings.temperature)
            self._objective = SetObjective(graph, settings, self.encoder)
        if settings.repeats:
            returning = graph.returning(settings.goal_type(graph))
            self.returning = returning if returning.any() else ~returning
        self.calibration = head.calibration

    def explainer(self) -> nn.Module | None:
        head = self.head
        return (
            SequenceExplainer(head, self.settings.dim) if isinstance(head, SequenceHead) else None
        )

    @cached_property
    def adagrad(self) -> RowAdagrad:
        """It outlasts a fit, so that a later training can take steps of the same size."""
        encoder, rate = self.encoder, self._pace * self.settings.learning_rate
        return RowAdagrad(
            [(table, rate) for table in (encoder.items, encoder.entities)]
            + [(table, _SLOW_RATE * rate) for table in (encoder.shift, encoder.projection)]
        )

    def optimizer(self) -> Optimizer:
        if isinstance(self._objective, SetObjective):
            return self.adagrad
        layers = {p for layer in self.head.children() for p in layer.parameters()}
        dense = [
            (p, self._pace * (_NETWORK_RATE if p in layers else _SMALL_PARAMETER_RATE), p in layers)
            for head in filter(None, (self.head, self.repeat_head))
            for p in head.parameters()
        ]
        return Annealed(self.adagrad, dense, self._epochs * self._objective.steps_per_epoch)

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        return self._objective.epoch(rng, shard)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        vectors, dim = torch.empty_like(self.encoder.items), self.settings.dim
        # Half precision halves what a replica holds and gathers, and is part of the model.
        width = dim + TRAITS * self.settings.repeats
        history = vectors.new_empty(graph.items, width, dtype=torch.float16)
        for start in range(0, graph.items, _ITEMS_PER_STEP):
            part = slice(start, min(start + _ITEMS_PER_STEP, graph.items))
            history[part, :dim], vectors[part] = self.encoder(np.arange(part.start, part.stop))
            if isinstance(self.repeat_head, RepeatHead):
                traits = self.repeat_head.learned_traits(history[part, :dim].float())
                history[part, dim:-STATISTICS] = traits
        if weight := self.settings.propagation:
            propagate(graph, weight, vectors, history[:, :dim])
        if self.repeat_head:
            history[:, -STATISTICS:] = self.tensor(item_statistics(graph)[1][-1])
        return Tables(
            vectors=vectors,
            history_vectors=history,
            bias=self.bias.static(BiasInputs(graph, self.device)),
            trend=self.bias.trend(),
            first_word=self.encoder.first_word,
            describe=lambda: (self.encoder.nodes().detach(), self.encoder.neighbours(vectors)),
        )

    @torch.no_grad()
    def adapt(self, held_out: Moments) -> None:
        assert isinstance(self.head, KniHead)
        adaptation = Adaptation(Predictor(self, self.graph, held_out), self.head, self.bias)
        adaptation.fit(held_out, np.random.default_rng(self.settings.seed))

    def for_refit(self, graph: Graph, epochs: int) -> tuple[Self, int]:
        """Start again, because an item that missed the first steps never catches up."""
        model = type(self)(graph, self.settings).to(self.device)
        model._epochs, model.bias = epochs, self.bias
        return model, epochs

    def inherit(self, validated: nn.Module) -> None:
        """The buffers hold what was fitted on held-out rows, which training itself must not see."""
        for buffer, fitted in zip(self.buffers(), validated.buffers(), strict=True):
            buffer.copy_(fitted)
