"""The default model, as training and export see it."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ..base import Model, Shard, Tables
from ..data.graph import Graph, Rows
from ..nn.optimizers import RowAdagrad
from .adaptation import Adaptation
from .bias import Counts, ItemBias
from .encoder import ItemEncoder
from .head import Head
from .objective import Objective
from .settings import KniSettings

_ITEMS_PER_STEP = 1 << 14
_SHIFT_RATE = 0.4
_NEGLIGIBLE_SHARE = 0.02


class Kni(Model[KniSettings]):
    Settings = KniSettings
    explanation = "factorised"

    def __init__(self, graph: Graph, settings: KniSettings) -> None:
        super().__init__(graph, settings := settings.for_graph(graph))
        self.stops_on = graph.judged_by
        self.encoder = ItemEncoder(graph, settings)
        self.bias = ItemBias(graph)
        self.head = Head(settings.temperature, settings.max_neighbours)
        self.calibration = self.head.calibration
        self._objective = Objective(graph, settings)

    def optimizer(self) -> RowAdagrad:
        encoder, rate = self.encoder, self.settings.learning_rate
        return RowAdagrad(
            [(encoder.own, rate), (encoder.entities, rate), (encoder.shift, _SHIFT_RATE * rate)]
        )

    def losses(self, epoch: int, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        return self._objective.epoch(self.encoder, rng, shard)

    @torch.no_grad()
    def tables(self, graph: Graph) -> Tables:
        vectors = torch.empty_like(self.encoder.own)
        # Half precision halves what a replica holds and gathers, and is part of the model.
        history = torch.empty_like(vectors, dtype=torch.float16)
        for start in range(0, graph.items, _ITEMS_PER_STEP):
            part = slice(start, min(start + _ITEMS_PER_STEP, graph.items))
            history[part], vectors[part] = self.encoder(np.arange(part.start, part.stop))
        return Tables(
            vectors=vectors,
            history_vectors=history,
            bias=self.bias.lasting(Counts(graph, self.device)),
            trend=self.bias.trend(),
            describe=lambda: (self.encoder.nodes().detach(), self.encoder.neighbours(vectors)),
        )

    def adapt(self, held_out: Rows) -> None:
        assert isinstance(self.head, Head)
        tables, cap = self.tables(self.graph), self.settings.max_neighbours
        adaptation = Adaptation(self.graph, tables, self.head, self.bias, cap)
        adaptation.fit(held_out, np.random.default_rng(self.settings.seed))

    @torch.enable_grad()
    def refit(self, graph: Graph, epochs: int) -> None:
        # With times the held-out rows are the latest, and hold the items that are trending now.
        if not graph.timed and len(self.graph.rows) > (1 - _NEGLIGIBLE_SHARE) * len(graph.rows):
            return
        # From the start: an item that missed the spectral start never catches up.
        torch.manual_seed(self.settings.seed)
        self.encoder = ItemEncoder(graph, self.settings).to(self.device)
        objective, optimizer = Objective(graph, self.settings), self.optimizer()
        rng = np.random.default_rng(self.settings.seed)
        for _ in range(epochs):
            for loss in objective.epoch(self.encoder, rng, Shard()):
                loss.backward()
                optimizer.step()
                optimizer.zero_grad()
