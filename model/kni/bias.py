"""An item's bias, from how often it was clicked and skipped, and how often lately."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from ...common.popularity import popularity
from ..base import Trend
from ..data.graph import Graph, Rows
from .forecast import Forecast
from .settings import KniSettings

_POPULARITY_WEIGHT, _ORDERED_POPULARITY_WEIGHT = 0.7, 0.4
"""The weight of log(1 + clicks) in the bias, before it is fitted on held-out rows."""

_HALF_LIVES_IN_LOG = 50
_HALF_LIFE_STEPS = (1, 3, 10, 50)
# Held-out rows cover a short time, so within a step they move the half-life only a little.
_HALF_LIFE_FREEDOM = 0.15


def prior_bias(graph: Graph, settings: KniSettings) -> NDArray[np.float32]:
    """[items]: the bias that the embeddings are trained with."""
    return (_prior_weight(settings) * np.log1p(graph.clicks())).astype(np.float32)


def _prior_weight(settings: KniSettings) -> float:
    return _ORDERED_POPULARITY_WEIGHT if settings.order else _POPULARITY_WEIGHT


class BiasInputs:
    """What the bias is computed from, for one graph."""

    def __init__(self, graph: Graph, device: torch.device) -> None:
        clicks, skips = graph.outcomes
        # Only rows labelled 0 can show how items that nobody has clicked fare.
        columns = np.log1p(clicks), np.log1p(skips), (clicks == 0) & graph.labelled
        self.features = torch.as_tensor(np.stack(columns, axis=1), device=device).float()
        self.liked = torch.as_tensor(graph.likes.members, device=device)
        self.ages = torch.as_tensor(graph.like_ages, device=device).float()


class ItemBias(nn.Module):
    count_weights: Tensor
    trend_weights: Tensor
    cancelled_trend: Tensor
    """This much of the trend's weight is taken back for popularity as it stood in training."""

    def __init__(self, graph: Graph, settings: KniSettings) -> None:
        super().__init__()
        self._timed, self._prior_weight = graph.timed, _prior_weight(settings)
        self.half_life = graph.duration / _HALF_LIVES_IN_LOG
        self.register_buffer("count_weights", torch.zeros(3))
        self.register_buffer("trend_weights", torch.zeros(3))
        self.register_buffer("cancelled_trend", torch.zeros(()))

    def choose_half_life(self, graph: Graph, later: Rows) -> None:
        """Lengthen the half-life where older clicks predict the held-out ones better."""
        # Use only the earliest of them, since the service never has to look further ahead.
        clicked = later.items[later.times <= np.quantile(later.times, 0.2)]

        def quadratic_score(half_life: float) -> float:
            clicks = graph.clicks(half_life)
            shares = clicks / clicks.sum()
            return 2 * shares[clicked].mean() - shares @ shares

        steps = (self.half_life * step for step in _HALF_LIFE_STEPS)
        self.half_life = max(steps, key=quadratic_score)

    def use_forecast(self, forecast: Forecast, weight: float) -> None:
        """Add the forecast, times a weight, to the bias.

        However small that is, a change in popularity after training weighs as much as clicks do.
        """
        self.half_life = forecast.half_life
        live_weight = max(weight, self._prior_weight + max(float(self.count_weights[0]), 0))
        self.count_weights[:2] += weight * forecast.count_weights
        self.trend_weights.copy_(torch.tensor([live_weight, 0, math.log(forecast.floor)]))
        self.cancelled_trend.fill_(live_weight - weight)

    def static(self, counts: BiasInputs) -> Tensor:
        """[items]: the part that a release keeps fixed."""
        static = counts.features @ self.count_weights + self._prior_weight * counts.features[:, 0]
        if self.cancelled_trend:
            static = static - self.cancelled_trend * self._popularity(counts)
        return static

    def trend(self) -> Trend:
        """The part that the service keeps up to date."""
        return Trend(*(float(part) for part in self._trend())) if self._timed else Trend()

    def forward(self, counts: BiasInputs) -> Tensor:
        """[items]: the sum of both parts, with gradients."""
        static = self.static(counts)
        return static + self.trend_weights[0] * self._popularity(counts) if self._timed else static

    def _popularity(self, counts: BiasInputs) -> Tensor:
        _, half_life, floor = self._trend()
        decayed = torch.exp2(-counts.ages / half_life)
        recent = decayed.new_zeros(len(counts.features)).index_add(0, counts.liked, decayed)
        return popularity(recent, recent.mean(), floor, torch.log)

    def _trend(self) -> tuple[Tensor, Tensor, Tensor]:
        weight, half_life, floor = self.trend_weights
        return weight, self.half_life * (_HALF_LIFE_FREEDOM * half_life).exp(), floor.exp()
