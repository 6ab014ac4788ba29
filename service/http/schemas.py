"""The schemas of request bodies and query strings, with their size limits."""

import functools
import math
import time
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StringConstraints,
    model_validator,
)
from pydantic_core import core_schema

from ...common.errors import InputError
from ...store.live.event import Event
from ...store.live.item_change import ItemChange
from ..requests import Explain, Recommend, Score

MAX_BODY_BYTES = 8 << 20
MAX_ID_LENGTH = 512
MAX_K = 1000
MAX_OFFSET = 10_000
MAX_LIST = 10_000
MAX_CART = 1000
MAX_BATCH = 1000
MAX_BATCH_ITEMS = 200_000
MAX_FILTERS = 100
MAX_ATTRIBUTES = 100
MAX_TEXT_LENGTH = 2000
MAX_PARAMETERS = 100
MAX_NAME_LENGTH = 100
MAX_QUANTITY = 10**9
MAX_CONTEXT_FIELDS = 50
MAX_CONTEXT_NUMBER = 10**18

_CLOCK_TOLERANCE_SECONDS = 3600


# The cache shares equal strings. A body can hold four million numbers, but only short, equal ones.
@functools.lru_cache(2048, typed=True)
def _number_as_text(number: float) -> str:
    return str(number).lower()


class _TextOrInteger:
    """An id is a string, and a JSON integer stands for its digits. 7.0 and true are refused."""

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        text = core_schema.str_schema(min_length=1, max_length=MAX_ID_LENGTH, strict=True)
        digits = core_schema.chain_schema(
            [
                core_schema.int_schema(strict=True),
                core_schema.no_info_plain_validator_function(_number_as_text),
                core_schema.str_schema(max_length=MAX_ID_LENGTH),
            ]
        )
        return core_schema.union_schema(
            [text, digits],
            mode="left_to_right",
            custom_error_type="id",
            custom_error_message=f"An id is an integer, or text of 1 to {MAX_ID_LENGTH} characters",
        )


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_text(value: Any) -> Any:
    """Attribute values are text, spelled as JSON spells them."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be a finite number")
    return _number_as_text(value) if isinstance(value, bool | int | float) else value


def _plausible(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # One click from the future would make every other click look old.
    # A time in the 1970s is a date such as 20260301, taken for seconds.
    if moment.year < 1980 or moment.timestamp() > time.time() + _CLOCK_TOLERANCE_SECONDS:
        raise ValueError("must be ISO 8601 or Unix time, from 1980 on and not in the future")
    return moment


def _context_value(value: Any) -> str | float | None:
    if isinstance(value, bool):
        return _number_as_text(value)
    if isinstance(value, str) and len(value) <= MAX_ID_LENGTH:
        value.encode()  # This refuses half of a surrogate pair, which could not be stored.
        return value
    if value is None or (isinstance(value, int | float) and abs(value) <= MAX_CONTEXT_NUMBER):
        return value
    raise ValueError(
        f"must be text of at most {MAX_ID_LENGTH} characters, true, false, "
        f"or a number within ±{MAX_CONTEXT_NUMBER:.0e}"
    )


def _without_nulls(context: dict[str, str | float | None]) -> dict[str, str | float]:
    return {name: value for name, value in context.items() if value is not None}


def _in_single_precision(quantity: float) -> float:
    """A history holds 32-bit quantities, in which a tiny return would lose its sign."""
    if 0 < abs(quantity) < 1 / MAX_QUANTITY:
        raise ValueError(f"must be 0, or at least {1 / MAX_QUANTITY} in size")
    return quantity


Id = Annotated[str, _TextOrInteger]
UrlId = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH)]
Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_LENGTH)]
Ids = Annotated[list[Id], Field(max_length=MAX_LIST, fail_fast=True)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_NAME_LENGTH)]
Context = Annotated[
    dict[Name, Annotated[Any, PlainValidator(_context_value, str | float | bool | None)]],
    Field(max_length=MAX_CONTEXT_FIELDS),
    AfterValidator(_without_nulls),
]
"""Validates to text and numbers. Booleans become "true" and "false", and nulls are dropped."""
_CONTEXT = "Such as the device or the page. `GET /release` lists the fields that it knows."
_CART = "The items that are being bought now. The list completes the basket."
_UrlCart = Annotated[list[UrlId], Field(max_length=MAX_CART, description=_CART)]
_Values = Annotated[
    list[Annotated[Text, BeforeValidator(_as_text)]],
    Field(max_length=1000, fail_fast=True),
    BeforeValidator(_as_list),
]


class _Request(BaseModel):
    # Unknown fields are errors, so that a misspelt field is not silently ignored.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class _Page(_Request):
    k: int = Field(10, ge=1, le=MAX_K, description="How many items to return.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many of the best to skip.")
    filter: list[Text] = Field(
        default_factory=list[str],
        max_length=MAX_FILTERS,
        description="`genre:Comedy`, `-genre:Horror` or `price:10..20`. An item needs any of "
        "the values of each attribute, and none of the negated ones.",
    )


class SimilarParams(_Page):
    exclude: list[UrlId] = Field(default_factory=list[str], max_length=MAX_LIST)


class _Ranking(_Page):
    include_seen: bool | None = Field(
        None,
        description="Keep what the user has clicked or rated. By default, the release does if its "
        "log says that such items come back.",
    )
    only_seen: bool = Field(
        False, description="Buy it again: rank only what the user bought, or else liked."
    )
    diversity: float = Field(0.0, ge=0, le=1, description="Trades score for variety.")


class RecommendParams(_Ranking):
    exclude: list[UrlId] = Field(default_factory=list[str], max_length=MAX_LIST)
    cart: _UrlCart = Field(default_factory=list[str])

    def to_request(self, user: str) -> Recommend:
        return Recommend(user, **self.__dict__)


class RecommendRequest(_Ranking):
    user: Id | None = None
    history: Ids = Field(default_factory=list[str], description="Liked items, oldest first.")
    cart: Ids = Field(default_factory=list[str], max_length=MAX_CART, description=_CART)
    candidates: Ids | None = Field(None, description="Rank only these items.")
    exclude: Ids = Field(default_factory=list[str])
    context: Context | None = Field(None, description=_CONTEXT)

    def to_request(self) -> Recommend:
        return Recommend(**self.__dict__)


class RecommendBatch(_Request):
    requests: list[RecommendRequest] = Field(
        max_length=MAX_BATCH,
        fail_fast=True,
        examples=[[{"user": "u1", "k": 5}, {"history": ["p1"], "filter": ["category:Camping"]}]],
    )

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if sum(request.k + request.offset for request in self.requests) > MAX_BATCH_ITEMS:
            raise ValueError(f"k and offset may add up to {MAX_BATCH_ITEMS:,} over the requests")
        return self


class ExplainParams(_Request):
    item: UrlId = Field(examples=["p1"])
    user: UrlId | None = Field(None, examples=["u1"])
    history: list[UrlId] = Field(default_factory=list[str], max_length=MAX_LIST)
    cart: _UrlCart = Field(default_factory=list[str])
    context: list[UrlId] = Field(
        default_factory=list[str],
        max_length=MAX_CONTEXT_FIELDS,
        description="Each is `name:value`.",
    )

    def to_request(self, *, hide_history: bool) -> Explain:
        if not all(":" in field for field in self.context):
            raise InputError("write each field as name:value", field="context")
        context = {name: value for name, _, value in (c.partition(":") for c in self.context)}
        return Explain(self.item, self.user, self.history, self.cart, hide_history, context)


class Pair(_Request):
    user: Id
    item: Id
    context: Context | None = Field(None, description="Its fields win over the request's.")


class ScoreRequest(_Request):
    """Either `user` and `items`, or `pairs`."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"user": "u1", "items": ["p1", "p2"]},
                {"pairs": [{"user": "u1", "item": "p1"}, {"user": "u2", "item": "p1"}]},
            ]
        }
    )
    user: Id | None = None
    items: Ids | None = None
    pairs: Annotated[list[Pair], Field(max_length=MAX_LIST, fail_fast=True)] | None = None
    context: Context | None = Field(None, description=_CONTEXT)

    def to_request(self) -> Score:
        contexts = [self.context] if self.context else []
        if self.pairs is not None:
            if self.user is not None or self.items is not None:
                raise InputError("give either pairs, or user and items", field="pairs")
            if any(pair.context for pair in self.pairs):
                contexts = [(self.context or {}) | (pair.context or {}) for pair in self.pairs]
            return Score([p.user for p in self.pairs], [p.item for p in self.pairs], contexts)
        if self.user is None or self.items is None:
            missing = "user" if self.user is None else "items"
            raise InputError("is required unless pairs is given", field=missing)
        return Score([self.user], self.items, contexts)


class EventIn(_Request):
    """With neither `label` nor `rating`, the type in `event` decides. By default it is a click."""

    user: Id
    item: Id
    event: Name | None = Field(None, description="Its type: view, purchase, refund or any name.")
    quantity: Annotated[float, AfterValidator(_in_single_precision)] | None = Field(
        None, ge=-MAX_QUANTITY, le=MAX_QUANTITY, description="A negative one is a return."
    )
    basket: Id | None = Field(None, description="The order that the item was part of.")
    context: Context | None = Field(None, description="Such as the device or the page.")
    label: int | None = Field(None, ge=0, le=1, description="0 is shown but not clicked.")
    rating: float | None = Field(None, ge=-100, le=100)
    timestamp: Annotated[datetime, AfterValidator(_plausible)] | None = Field(
        None, description="ISO 8601, or Unix seconds or milliseconds. Now by default."
    )
    id: Id | None = Field(None, description="A user's event with an id they have is ignored.")
    request_id: UrlId | None = Field(None, description="That of the reply that was clicked.")

    @model_validator(mode="after")
    def _label_or_rating(self) -> Self:
        if self.label is not None and self.rating is not None:
            raise ValueError("give label or rating, not both")
        return self

    def to_event(self, received: float) -> Event:
        # A type gets no label here, so that each training can say what it means.
        is_plain = self.label is self.rating is self.event is self.quantity is None
        return Event(
            user=self.user,
            item=self.item,
            label=1 if is_plain else self.label,
            rating=self.rating,
            timestamp=min(self.timestamp.timestamp(), received) if self.timestamp else received,
            id=self.id,
            request_id=self.request_id,
            received=received,
            event=self.event,
            quantity=self.quantity,
            basket=self.basket,
            context=self.context or None,
        )


class EventBatch(_Request):
    events: list[EventIn] = Field(
        max_length=MAX_LIST, fail_fast=True, examples=[[{"user": "u1", "item": "p1", "id": "e1"}]]
    )


class ItemFields(_Request):
    """Fields that are left out stay as they are. An empty list removes an attribute."""

    title: Text | None = Field(None, examples=["Trail stove"])
    attributes: Annotated[dict[UrlId, _Values], Field(max_length=MAX_ATTRIBUTES)] | None = Field(
        None, examples=[{"category": ["Camping"], "price": [49.9]}]
    )
    hidden: StrictBool | None = None

    def change(self, item: str, received: float) -> ItemChange:
        return ItemChange(item, self.title, self.attributes, self.hidden, received)


class ItemIn(ItemFields):
    item: Id = Field(examples=["p1"])


class ItemBatch(_Request):
    items: list[ItemIn] = Field(max_length=MAX_LIST, fail_fast=True)
