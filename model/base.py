"""What training and export need of a model."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from ..common.head_inputs import ExplanationKind
from ..common.popularity import popularity
from .calibration import Calibration
from .data.graph import Graph
from .data.moments import Moments
from .data.ragged import Ragged


class Fallback(NamedTuple):
    setting: str
    """A boolean setting to turn off."""
    margin: float
    """The standard errors by which it must validate better to stay on."""


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    dim: int = Field(default=128, ge=2, le=2048, description="The width of the embeddings.")
    epochs: int = Field(default=100, ge=1, description="The most passes over the data.")
    patience: int = Field(default=5, ge=1, description="Stop after this many epochs with no gain.")
    tolerance: float = Field(default=0.0, ge=0, lt=1)
    """The relative drop in the validation metric that early stopping tolerates."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    max_neighbours: int = Field(default=512, ge=1, le=4096, description="Latest items per user.")

    ranker: bool = Field(default=True, description="Train one, given impressions or context.")
    taste: bool = Field(default=True, description="Whether a ranker of impressions uses the model.")

    search_space: ClassVar[dict[str, tuple[float, float]]] = {"dim": (32, 256)}
    """The ranges that `--tune` searches. A range is on a log scale unless it starts at zero."""

    def fallbacks(self, graph: Graph) -> list[Fallback]:
        """The parts that training tries in turn to do without."""
        return []

    def refinement(self) -> Self | None:
        """Settings that change only the tables, and so can be tried without training again."""
        return None

    def goal_type(self, graph: Graph) -> int | None:
        """The type of event that the lists aim at, or None for any."""
        return None

    @property
    def reach(self) -> int:
        """How many links from an item an entity can be and still matter."""
        return 1


@dataclass(frozen=True)
class Shard:
    """This process's place among those that train together."""

    rank: int = 0
    count: int = 1

    def of(self, batch: NDArray[Any]) -> NDArray[Any]:
        """This process's part of a batch, which is never empty."""
        return batch if len(batch) < self.count else batch[self.rank :: self.count]

    def local(self, rng: np.random.Generator) -> np.random.Generator:
        """Derive a generator for this process alone from one that all processes share."""
        return rng.spawn(self.count)[self.rank]


@dataclass(frozen=True)
class Trend:
    """How current popularity enters the bias: weight · log(share of decayed clicks + floor)."""

    weight: float = 0.0
    half_life: float = 7 * 86_400.0
    floor: float = 0.5

    def popularity(self, graph: Graph) -> NDArray[np.float32]:
        clicks = graph.clicks(self.half_life)
        return popularity(clicks, clicks.mean(), self.floor).astype(np.float32)


@dataclass(frozen=True)
class Tables:
    """Everything that is computed once, at export, and not per request."""

    vectors: Tensor
    """[items, dim]: each item as a candidate."""
    history_vectors: Tensor
    """[items, width]: each item as a user's neighbour, with any extra columns for the head."""
    bias: Tensor
    describe: Callable[[], tuple[Tensor, Ragged]]
    """Gives `nodes` and `neighbours`, which most validation runs never need."""
    users: Tensor | None = None
    """[users, width]: the `user_embedding` input, if a head takes it."""
    trend: Trend = Trend()
    first_word: int | None = None
    """The node of the graph's first word, if `neighbours` has words."""

    @property
    def nodes(self) -> Tensor:
        """[nodes, width]: each node's embedding, then any extra columns for the reranker."""
        return self._described[0]

    @property
    def neighbours(self) -> Ragged:
        """Each item's capped list of nodes, itself first, with their weights in its vector."""
        return self._described[1]

    @cached_property
    def _described(self) -> tuple[Tensor, Ragged]:
        return self.describe()


class Optimizer(Protocol):
    def step(self) -> Any: ...
    def zero_grad(self) -> None: ...
    def state_dict(self) -> dict[str, Any]: ...
    def load_state_dict(self, state_dict: dict[str, Any]) -> None: ...


class UserEncoding(NamedTuple):
    """A head's output. An item's logit is scale · (query · vector + bias) + offset."""

    query: Tensor
    weights: Tensor
    """[users, slots]: each neighbour's weight in the query, for explanations."""
    scale: Tensor
    offset: Tensor


class QueryOutput(NamedTuple):
    """The output of a head that is not a weighted sum of the neighbours."""

    query: Tensor
    scale: Tensor
    offset: Tensor


class RerankerOutput(NamedTuple):
    """The output of a reranker that is not a sum over pairs of neighbours."""

    logit: Tensor


class PairwiseOutput(NamedTuple):
    logit: Tensor
    contributions: Tensor
    """[pairs, 1 + slots, item slots]: the terms of the logit. Row 0 is the user's embedding."""


_Settings = TypeVar("_Settings", bound=ModelSettings)


class Model(nn.Module, ABC, Generic[_Settings]):
    """`head` returns a UserEncoding or a QueryOutput. `reranker` returns one of the other outputs.

    The parameters of each one's `forward` name its inputs, from `common.head_inputs.INPUTS`. With
    a reranker, the head only picks the candidates. `repeat_head` scores a user's own items, from
    `common.own_items`. `explainer` takes the head's inputs and splits its query by neighbour.
    """

    Settings: ClassVar[type[ModelSettings]]
    explanation: ExplanationKind = "leave-one-out"
    uses_dislikes: ClassVar[bool] = False
    """Whether the items that a user rated low are among their neighbours."""

    in_order = False
    """Whether the head reads every event in order, and not only the latest of each item."""

    head: nn.Module
    reranker: nn.Module | None
    repeat_head: nn.Module | None
    calibration: Calibration
    """This is the calibration inside the reranker if there is one, and else inside the head."""

    def __init__(self, graph: Graph, settings: _Settings) -> None:
        super().__init__()
        self.graph = graph
        self.settings = settings
        self.reranker = self.repeat_head = None
        self.returning = np.zeros(len(graph.event_types), bool)
        """[types]: whether lists still rank an item after the user had such an event with it."""
        self.stops_on: Literal["ndcg@10", "auc"] = graph.main_metric

    @staticmethod
    def lacks(graph: Graph) -> str | None:
        """Name a required input that the graph does not have, and say how to add it."""
        return None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def explainer(self) -> nn.Module | None:
        return None

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    @abstractmethod
    def optimizer(self) -> Optimizer: ...

    @abstractmethod
    def losses(self, rng: np.random.Generator, shard: Shard) -> Iterator[Tensor]:
        """The loss of each step of one epoch. Every process gets the same `rng`."""

    @abstractmethod
    def tables(self, graph: Graph) -> Tables:
        """The tables for the training graph, or for one with the held-out rows put back."""

    def adapt(self, held_out: Moments) -> None:
        """Fit whatever is fitted on held-out rows, once training has stopped."""

    def for_refit(self, graph: Graph, epochs: int) -> tuple[Self, int]:
        """The model to train on all rows, and for how long, if validation chose `epochs`.

        It goes on from the validated weights. A run from random ones could end up much worse,
        and no rows would be left to show it.
        """
        model = type(self)(graph, self.settings).to(self.device)
        model.load_state_dict(self.state_dict())
        return model, math.ceil(epochs / 2)

    def inherit(self, validated: nn.Module) -> None:
        """After a refit, take from the validated model whatever `for_refit` did not."""


AnyModel = Model[Any]


def input_names(head: nn.Module) -> list[str]:
    """The inputs that a head or a reranker takes."""
    return list(inspect.signature(head.forward).parameters)
