"""The default model, as training and export see it."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..base import Model, Shard, Tables
from ..data.graph import Graph, Rows
from ..nn.optimizers import RowAdagrad
from .adaptation import Adaptation
from .bias import BiasInputs, ItemBias
from .encoder import ItemEncoder
from .head import KniHead
from .objective import Objective
from .settings import KniSettings

_ITEMS_PER_STEP = 1 << 14
_SHIFT_RATE = 0.4


class Kni(Model[KniSettings]):
    Settings = KniSettings
    explanation = "factorised"

    def __init__(self, graph: Graph, settings: KniSettings) -> None:
        super().__init__(graph, settings := settings.for_graph(graph))
        self.encoder = ItemEncoder(graph, settings)
        self.bias = ItemBias(graph)
        self.head = KniHead(settings.temperature, settings.max_neighbours)
        self.calibration = self.head.calibration
        self._objective = Objective(graph, settings)

    def optimizer(self) -> RowAdagrad:
        encoder, rate = self.encoder, self.settings.learning_rate
        return RowAdagrad(
            [(encoder.items, rate), (encoder.entities, rate), (encoder.shift, _SHIFT_RATE * rate)]
        )

    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        return self._objective.epoch(self.encoder, rng, shard)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        vectors = torch.empty_like(self.encoder.items)
        # Half precision halves what a replica holds and gathers, and is part of the model.
        history = torch.empty_like(vectors, dtype=torch.float16)
        for start in range(0, graph.items, _ITEMS_PER_STEP):
            part = slice(start, min(start + _ITEMS_PER_STEP, graph.items))
            history[part], vectors[part] = self.encoder(np.arange(part.start, part.stop))
        return Tables(
            vectors=vectors,
            history_vectors=history,
            bias=self.bias.static(BiasInputs(graph, self.device)),
            trend=self.bias.trend(),
            describe=lambda: (self.encoder.nodes().detach(), self.encoder.neighbours(vectors)),
        )

    def adapt(self, held_out: Rows) -> None:
        assert isinstance(self.head, KniHead)
        adaptation = Adaptation(self.graph, self.tables(self.graph), self.head, self.bias)
        adaptation.fit(held_out, np.random.default_rng(self.settings.seed))

    def for_refit(self, graph: Graph, epochs: int) -> tuple[Self, int]:
        """Start the embeddings again: an item that missed the spectral start never catches up."""
        model = type(self)(graph, self.settings).to(self.device)
        model.head, model.bias, model.calibration = self.head, self.bias, self.calibration
        return model, epochs
