"""Scores the items that a user has had before, from how often, how lately and in what way."""

import torch
from torch import Tensor, nn

from ...common.own_items import TRAITS, RepeatTerms, feature_count
from .item_statistics import STATISTICS

_HIDDEN = 48
# Habits span many nats, and a step of the optimiser moves a weight only a little.
_HABIT_SCALE = 3.0
_FIRST_HABIT = 4.0


class RepeatHead(nn.Module):
    habit_shift: Tensor
    """This weighs a user's own items against new ones. It is fitted on rows of both labels."""

    def __init__(self, dim: int, types: int) -> None:
        super().__init__()
        self.describe = nn.Linear(dim, TRAITS - STATISTICS, bias=False)
        self.first = nn.Linear(feature_count(types) + TRAITS, _HIDDEN)
        self.off_goal = nn.Parameter(torch.zeros(_HIDDEN))
        self.second = nn.Linear(_HIDDEN, _HIDDEN)
        self.last = nn.Linear(_HIDDEN, len(RepeatTerms._fields))
        for parameter in self.last.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("habit_shift", torch.zeros(()))

    def learned_traits(self, history_vectors: Tensor) -> Tensor:
        """An item's traits are these, followed by its `item_statistics`."""
        return 4 * self.describe(history_vectors)

    def forward(
        self, features: Tensor, traits: Tensor, off_goal: Tensor | None = None
    ) -> RepeatTerms:
        """Takes [pairs, ...]. In training, `off_goal` is 1 where the next event is not the goal."""
        hidden = self.first(torch.cat([features / 2 - 1, traits.float()], dim=1))
        if off_goal is not None:
            hidden = hidden + (3 * off_goal[:, None] * self.off_goal).to(hidden.dtype)
        hidden = hidden.relu()
        habit, taste = self.last(hidden + self.second(hidden).relu()).float().unbind(dim=1)
        habit = _HABIT_SCALE * habit + (_FIRST_HABIT + self.habit_shift)
        return RepeatTerms(habit, taste.sigmoid())
