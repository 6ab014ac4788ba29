"""The default model's settings."""

import math
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from ...common.errors import InputError
from ...common.event_types import model_type
from ..base import Fallback, ModelSettings
from ..data.graph import Graph

_MIN_GOAL_EVENTS = 100
_PROPAGATION = 0.4


class KniSettings(ModelSettings):
    epochs: int = Field(default=12, ge=1)
    patience: int = Field(default=3, ge=1)
    tolerance: float = Field(default=0.03, ge=0, lt=1)
    learning_rate: float = Field(default=0.35, gt=0)
    dropout: float = Field(default=0.25, ge=0, lt=1, description="The share that training drops.")
    temperature: float = Field(default=0.18, ge=0.05, description="The softmax temperature.")
    negatives: int = Field(default=512, ge=1, description="Negative samples that a batch shares.")
    skip_weight: float = Field(default=0.5, ge=0, description="Weighs the loss on rows labelled 0.")
    friends: bool = Field(default=True, description="Use --social. By default, if it helps.")
    text: bool = Field(default=True, description="Use the items' text. By default, if it helps.")
    vectors: bool = Field(default=True, description="Use ready-made vectors, on the same terms.")
    propagation: float = Field(default=0, ge=0, description="By default 0.4, if that helps.")
    batch_likes: int = Field(default=64_000, ge=1, description="Likes in each step.")

    order: bool = Field(
        default=False, description="Predict what comes next. By default, if the order helps."
    )
    repeats: bool = Field(
        default=False, description="Rank a user's own items. By default, if they come back."
    )
    goal: str | None = Field(default=None, description="The type of event that lists aim at.")

    search_space: ClassVar[dict[str, tuple[float, float]]] = {
        "learning_rate": (0.1, 1.5),
        "dropout": (0.0, 0.7),
        "temperature": (0.07, 0.5),
        "epochs": (4, 40),
    }

    def fallbacks(self, graph: Graph) -> list[Fallback]:
        """An order can be mere chance, as when people rate what they saw long ago."""
        plain = len(graph.event_types) == 1 and not graph.has_baskets
        doubtful = {
            Fallback("order", 1): graph.timed and plain and not self.for_graph(graph).repeats,
            Fallback("friends", 1): graph.friends is not None,
            Fallback("text", 0): graph.words is not None or "text" in graph.embeddings,
            Fallback("vectors", 0): bool(graph.embeddings.keys() - {"text"}),
        }
        given = self.model_fields_set
        return [part for part in doubtful if doubtful[part] and part.setting not in given]

    def refinement(self) -> Self | None:
        given = "propagation" in self.model_fields_set
        return None if given else self.model_copy(update={"propagation": _PROPAGATION})

    def goal_type(self, graph: Graph) -> int | None:
        if self.goal is None:
            return None
        keys, goal = list(map(model_type, graph.event_types)), model_type(self.goal)
        if goal and goal in keys:
            found = np.count_nonzero(graph.rows.clicked & (graph.rows.types == keys.index(goal)))
            if found < min(_MIN_GOAL_EVENTS, len(graph.rows) / 100):
                raise InputError(
                    f"only {found} events are of the type {self.goal!r}, which is too few to aim "
                    "at; give the other files a column of types too",
                    field="goal",
                )
            return keys.index(goal)
        known = ", ".join(repr(name) for name in graph.event_types if name)
        fix = f"choose from {known}" if known else "name the column of types with --event-column"
        raise InputError(
            f"the log has no positive event of the type {self.goal!r}; {fix}", field="goal"
        )

    def for_graph(self, graph: Graph) -> Self:
        """These settings, with those that follow the data filled in unless they were given."""
        if self.order and not graph.ordered:
            raise InputError("needs a log with times, baskets or event types", field="order")
        order = self.order if "order" in self.model_fields_set else graph.ordered
        by_data = self._for_sequences(graph) if order else self._for_sets(graph)
        by_data |= {"order": order, "skip_weight": 6.0 if graph.has_impressions else 0.5}
        unset = by_data.keys() - self.model_fields_set
        return self.model_copy(update={name: by_data[name] for name in unset})

    def _for_sets(self, graph: Graph) -> dict[str, Any]:
        if self.repeats:
            raise InputError("needs a log with an order", field="repeats")
        likes = len(graph.likes.members)
        return {
            # Wider embeddings help only with enough likes, and are costly on large catalogues.
            "dim": 256 if likes >= 100_000 >= graph.items else 128,
            # More data supports a sharper softmax.
            "temperature": float(np.clip(0.18 * (likes / 1e5) ** -0.17, 0.1, 0.35)),
        }

    def _for_sequences(self, graph: Graph) -> dict[str, Any]:
        events = len(graph.events.members)
        steps = graph.rows.entries(graph.events.values).steps()[-1]
        basket_size = events / steps if graph.has_baskets else 1
        batch = int(np.clip(events / 150, 256, 1024 * math.sqrt(basket_size)))
        # A small log needs more passes to reach a useful number of updates.
        epochs = 2 if steps > 2e6 else 3 if steps > 5e5 else np.clip(400 * batch // events, 4, 40)
        return {
            "repeats": bool(graph.returning(self.goal_type(graph)).any()),
            "epochs": int(epochs),
            # The run follows a schedule, which the noise of a few held-out rows must not cut short.
            "tolerance": min(0.03 + 15 / math.sqrt(events), 0.5),
            "batch_likes": batch,
            "negatives": 1024,
            "max_neighbours": 64 if basket_size < 2 else 128,
            "temperature": 0.15,
            "dropout": float(np.clip(0.5 * (steps / 2e5) ** -0.7, 0.1, 0.5) / basket_size**0.25),
        }
