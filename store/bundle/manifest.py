"""What a bundle says about itself."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

import orjson
from pydantic import BaseModel, Field

from ...common.context import ContextField
from ...common.errors import InputError
from ...common.head_inputs import ExplanationKind
from ...common.impressions import UsualTraffic
from .format_1 import completed

BUNDLE_FORMAT = 2

ScoreMeaning = Literal["click", "rating", "relative"]
"""What a score is the probability of; see docs/training.md."""


class Launches(BaseModel, frozen=True):
    """How much to show an item that is added after training."""

    PLACES: ClassVar = 10
    WIDEST_REACH: ClassVar = 0.25

    share: float
    """The share of all likes that each earlier launch got in its first days, on average."""
    biases: list[float]
    """What puts an item in the first `PLACES` of `WIDEST_REACH` of the users, of half that, etc."""


class ServingConfig(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """The numbers that the service needs beside the tables."""

    max_neighbours: int
    """How many of a user's latest liked items make their neighbourhood."""
    uses_dislikes: Annotated[bool, Field(alias="hears_dislikes")] = False
    """Whether the items that they rated low are in it too."""
    user_embedding_width: Annotated[int, Field(alias="own_width")] = 0
    positive_rating: float | None
    """The lowest rating that is a like; None if the log had no ratings."""
    event_labels: dict[str, bool | None] = {}
    """What each type of event meant in training. See `common.event_types.EventLabels`."""
    float_items: bool = False
    """The training files spelled the item 17850 as 17850.0, so requests may spell it either way."""
    event_types: list[str] = [""]
    """The types that the model tells apart. An event of any other counts as the first."""
    goal: str | None = None
    """The type that the lists aim at."""
    returning: list[str] = []
    """The types after which an item still comes back, so that lists rank it by default."""
    in_order: bool = False
    """Whether the head reads every event in order, and not only the latest of each item."""
    baskets: bool = False
    """Whether the head has learned to complete a basket."""
    all_entries_stand: bool = True
    """Whether the stored histories need no `common.entries.standing`, which saves time."""
    cold_bias: float
    """The bias of an item that nobody has clicked."""
    launches: Launches | None = None
    trend_weight: float
    """How much of an item's current popularity is added to its bias."""
    half_life: float
    """The seconds in which a click loses half its weight in popularity."""
    popularity_floor: float
    """Added to an item's share of clicks, with the mean share as 1, before taking its log."""
    min_live_likes: int = 25
    """Until there are this many live likes in all, each counts for proportionally less."""
    trained_until: float
    """The latest time in the training log, or 0 if it had none."""
    popular_scale: float
    popular_offset: float
    """With the scale, turns popularity into the logit for a user with no likes."""


class Head(BaseModel, frozen=True):
    """One of the bundle's ONNX graphs."""

    inputs: list[str]
    """Names from `common.head_inputs.INPUTS`."""


class Indexing(BaseModel, frozen=True):
    probes: int
    """How many of the index's lists a search reads."""
    recall: float
    """The share of the exact top ten that it found at export, over a sample of users."""


class RankerConfig(BaseModel, frozen=True):
    fields: list[ContextField]
    usual: UsualTraffic | None
    """None if the ranker reads no counts of impressions."""
    counted_until: float = 0.0
    """The time to which the items' counts are decayed."""
    score_weights: list[float]
    """How much the model's score weighs in the logit, for a user without likes and one with."""


class Manifest(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    format: int = BUNDLE_FORMAT
    created: datetime
    model: str
    note: str | None = None
    """A line for people, which the console shows."""
    items_read: float | None = None
    """When training read the items file, if it had one. Version 0.1.0 did not say."""
    data_ends: dict[str, float] = {}
    """The latest Unix time in the training `logs` and in the exported `events`, erased or not."""
    counts: dict[str, int]
    settings: dict[str, Any]
    metrics: dict[str, dict[str, float]]
    """Metrics on the validation rows, for the model and for each baseline."""
    main_metric: Annotated[str, Field(alias="judged_by")]
    """The metric that says whether the model beat a baseline."""
    serving: ServingConfig
    head: Head
    reranker: Head | None = None
    ranker: RankerConfig | None = None
    score_meaning: ScoreMeaning
    explanation: ExplanationKind
    index: Indexing | None = None
    text_model: str | None = None
    """A digest of the sentence encoder's files, if the bundle has one."""
    checksums: dict[str, str] = {}
    """The 128-bit XXH3 of each file, to detect damage."""

    @property
    def lost_to_popularity(self) -> bool:
        """Whether plain popularity ranked the validation rows better than the model did."""
        model, popular = (self.metrics.get(name, {}) for name in ("model", "popularity"))
        return model.get(self.main_metric, 0.0) < popular.get(self.main_metric, 0.0)

    @property
    def context_fields(self) -> frozenset[str]:
        return frozenset(field.name for field in self.ranker.fields) if self.ranker else frozenset()

    @property
    def counts_impressions(self) -> bool:
        return bool(self.ranker and self.ranker.usual)

    @property
    def cutoff(self) -> float:
        """The time up to which the model has seen the log, or 0 if the log had no times.

        A log's clock may be wrong, but no row can really be later than the bundle.
        """
        return min(self.serving.trained_until, self.created.timestamp())

    @property
    def items_as_of(self) -> float:
        """The time at which the catalogue was as the bundle has it."""
        return self.created.timestamp() if self.items_read is None else self.items_read

    @classmethod
    def parse(cls, text: bytes, source: str) -> Self:
        try:
            fields = orjson.loads(text)
            if fields["format"] > BUNDLE_FORMAT:
                raise InputError(
                    f"{source} has format {fields['format']} and this version of kni reads up to "
                    f"{BUNDLE_FORMAT}; upgrade kni"
                )
            return cls.model_validate(completed(fields))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{source} has a damaged manifest; copy or train it again") from error
