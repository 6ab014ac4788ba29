"""The user side for an ordered log: a few weighted sums of the latest events, and a small network.

A neighbour's weight in each sum follows its place, its age and its type. The network has only
ReLUs and normalisations, so for a given user it is linear, and the query splits by neighbour.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..base import UserEncoding
from ..calibration import TYPICAL_LOG_DEGREE
from ..nn.dropout import dropout
from .head import KniHead
from .settings import KniSettings

# Each sum starts with weights of place^-slope, from nearly even to nearly the latest alone.
_SLOPES = (0.3, 1.0, 1.8, 2.5)
_CART_SLOPE = 6.0
_AGE_BUCKETS, _AGE_RATIO = 16, 4
_WIDENING = 4


class SequenceHead(KniHead):
    place_spacing: Tensor

    def __init__(self, settings: KniSettings, types: int, *, baskets: bool) -> None:
        super().__init__(settings.temperature)
        self._dim, self._dropout, self._is_typed = settings.dim, settings.dropout, types > 1
        # With baskets, one more sum starts as that of the cart alone.
        slopes = torch.tensor([*_SLOPES, *[_CART_SLOPE] * baskets])
        count, dim = len(slopes), settings.dim
        # These two hold the change from each place or age to the next. One that training never
        # saw therefore weighs as much as the last that it did see.
        self.by_place = nn.Parameter(-slopes[:, None].repeat(1, settings.max_neighbours + 1))
        self.by_place.data[:, 0], self.by_place.data[:, 1] = 0, -2 * slopes * baskets
        self.by_age = nn.Parameter(torch.zeros(count, _AGE_BUCKETS))
        self.by_type = nn.Parameter(torch.zeros(count, types))
        self.no_neighbour = nn.Parameter(torch.full((count,), -1.0))
        """The log of a weight on nothing, which shrinks a sum that has little to go on."""
        self.log_gain = nn.Parameter(torch.zeros(dim))
        places = (torch.arange(settings.max_neighbours + 1) - 1).clamp(min=1)
        self.register_buffer("place_spacing", (1 + 1 / places).log())

        self.scales = nn.Parameter(torch.full((count, dim), 1 / count))
        self.mix = nn.Linear(count * dim, dim, bias=False)
        self.context = nn.Linear(count + 2, dim)
        self.widen = nn.Linear(dim, _WIDENING * dim, bias=False)
        self.narrow = nn.Linear(_WIDENING * dim, dim, bias=False)
        self.sharpness = nn.Linear(dim, 1)
        for layer in self.mix, self.context, self.narrow, self.sharpness:
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

    def forward(
        self,
        neighbours: Tensor,
        mask: Tensor,
        places: Tensor,
        ages: Tensor,
        types: Tensor,
        degree: Tensor,
    ) -> UserEncoding:
        weights = self.padded_weights(mask, places, ages, types)
        sums = (weights @ neighbours.float())[..., : self._dim]
        query = self.query(sums, weights.sum(dim=2), degree)
        return UserEncoding(query, weights.sum(dim=1), *self.calibration(degree))

    def weights(self, places: Tensor, ages: Tensor, types: Tensor) -> Tensor:
        """[sums, entries], from three tensors of [entries]."""
        by_place = (self.by_place * self.place_spacing).cumsum(dim=1)
        # The half keeps whole seconds off the edges of the buckets, where rounding would decide.
        buckets = ((ages + 1.5).log() / math.log(_AGE_RATIO)).long().clamp(max=_AGE_BUCKETS - 1)
        logits = by_place.index_select(1, places.clamp(max=by_place.shape[1] - 1))
        logits = logits + (self.by_age / 2).cumsum(dim=1).index_select(1, buckets)
        if self._is_typed:
            # A request does not say the type of its cart.
            logits = logits + (2 * self.by_type).index_select(1, types) * (places > 0)
        return logits.exp()

    def padded_weights(self, mask: Tensor, places: Tensor, ages: Tensor, types: Tensor) -> Tensor:
        """[users, sums, slots], from four tensors of [users, slots]."""
        flat = self.weights(places.flatten(), ages.flatten(), types.flatten())
        return (flat.reshape(-1, mask.shape[0], mask.shape[1]) * mask).transpose(0, 1)

    def query(
        self, sums: Tensor, totals: Tensor, degree: Tensor, off_goal: Tensor | None = None
    ) -> Tensor:
        """[users, dim], from the weighted `sums` [users, sums, dim] and their total weights.

        In training, `off_goal` [users] is 1 where the next event is not of the goal's type.
        """
        mixed, context = self._mixed(sums, totals, degree, off_goal)
        return self._network(mixed + context, degree, lambda whole: whole)

    def terms(self, parts: Tensor, totals: Tensor, degree: Tensor) -> Tensor:
        """Split one user's query, given each neighbour's part of the sums, [slots, sums, dim].

        The result is [slots + 1, dim], and its last row is what no neighbour accounts for.
        """
        mixed = torch.cat(self._mixed(parts, totals, degree))
        return self._network(mixed, degree, lambda terms: terms.sum(dim=0, keepdim=True))

    def _mixed(
        self, sums: Tensor, totals: Tensor, degree: Tensor, off_goal: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        divisors = totals + self.no_neighbour.exp()
        means = self._dropped(sums * (math.sqrt(self._dim) / divisors).unsqueeze(2))
        activity = (degree.double().log().float() - TYPICAL_LOG_DEGREE) / 2
        flags = torch.stack([activity, 0 * degree if off_goal is None else off_goal], dim=1)
        mixed = (means * self.scales).sum(dim=1) + self.mix(means.flatten(1))
        return mixed, self.context(torch.cat([totals / divisors, flags], dim=1))

    def _network(self, mixed: Tensor, degree: Tensor, whole: Callable[[Tensor], Tensor]) -> Tensor:
        """Every factor is computed from `whole` of the rows, so they may be a query's terms."""

        def normalised(rows: Tensor) -> Tensor:
            return rows * (whole(rows).square().mean(dim=1, keepdim=True) + 1e-4).rsqrt()

        unit = normalised(mixed)
        hidden = self.widen(unit)
        active = hidden.relu() if (total := whole(hidden)) is hidden else hidden * (total > 0)
        unit = normalised(unit + self._dropped(self.narrow(active)))
        gain = (self.log_gain + self.sharpness(whole(unit)).float() / 10).exp()
        return unit * gain * (self.length(degree).float() / math.sqrt(self._dim)).unsqueeze(1)

    def _dropped(self, values: Tensor) -> Tensor:
        return dropout(values, self._dropout) if self.training else values


class QueryTerms(NamedTuple):
    terms: Tensor
    """[slots + 1, dim], which add up to the query."""


class SequenceExplainer(nn.Module):
    """Takes the head's inputs for one user."""

    def __init__(self, head: SequenceHead, dim: int) -> None:
        super().__init__()
        self.head, self._dim = head, dim

    def forward(
        self,
        neighbours: Tensor,
        mask: Tensor,
        places: Tensor,
        ages: Tensor,
        types: Tensor,
        degree: Tensor,
    ) -> QueryTerms:
        weights = self.head.padded_weights(mask, places, ages, types)
        parts = weights[0].t().unsqueeze(2) * neighbours[0, :, None, : self._dim].float()
        return QueryTerms(self.head.terms(parts, weights.sum(dim=2), degree))
