"""Requests for lists, scores and explanations."""

from typing import Annotated, Self

from pydantic import (
    ConfigDict,
    Field,
    model_validator,
)

from ....common.errors import InputError
from ...requests import Explain, Recommend, Score
from .fields import Context, Id, IdOrEmpty, Ids, Schema, Text, UrlId
from .limits import (
    MAX_BATCH,
    MAX_BATCH_ITEMS,
    MAX_BOOSTS,
    MAX_CAPS,
    MAX_CART,
    MAX_CONTEXT_FIELDS,
    MAX_FILTERS,
    MAX_K,
    MAX_LIST,
    MAX_OFFSET,
    MAX_PINS,
)

_CONTEXT = "Such as the device or the page. `GET /release` lists the fields that it knows."
_CART = "The items that are being bought now. The list completes the basket."
_UrlCart = Annotated[list[UrlId], Field(max_length=MAX_CART, description=_CART)]


class _Page(Schema):
    k: int = Field(10, ge=1, le=MAX_K, description="How many items to return.")
    offset: int = Field(0, ge=0, le=MAX_OFFSET, description="How many of the best to skip.")
    filter: list[Text] = Field(
        default_factory=list[str],
        max_length=MAX_FILTERS,
        description="`genre:Comedy`, `-genre:Horror` or `price:10..20`. An item needs any of "
        "the values of each attribute, and none of the negated ones.",
    )
    exclude: list[IdOrEmpty] = Field(default_factory=list[str], max_length=MAX_LIST, fail_fast=True)


class SimilarParams(_Page):
    pass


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
    boost: list[Text] = Field(
        default_factory=list[str],
        max_length=MAX_BOOSTS,
        description="`brand:Acme*1.5`: a filter, and a factor on the odds of the items that pass "
        "it. A factor under 1 buries them. It changes their order, but not their `score`.",
    )
    pin: list[IdOrEmpty] = Field(
        default_factory=list[str],
        max_length=MAX_PINS,
        description="Items that come first, unless they are hidden, excluded or filtered out.",
    )
    at_most: list[Text] = Field(
        default_factory=list[str],
        max_length=MAX_CAPS,
        description="`category:2`: how many items of the list may share a value of an attribute.",
    )


class RecommendParams(_Ranking):
    cart: _UrlCart = Field(default_factory=list[str])

    def to_request(self, user: str) -> Recommend:
        return Recommend(user, **self.__dict__)


class RecommendRequest(_Ranking):
    user: Id | None = None
    history: Ids = Field(default_factory=list[str], description="Liked items, oldest first.")
    cart: Ids = Field(default_factory=list[str], max_length=MAX_CART, description=_CART)
    candidates: Ids | None = Field(None, description="Rank only these items.")
    context: Context | None = Field(None, description=_CONTEXT)

    def to_request(self) -> Recommend:
        return Recommend(**self.__dict__)


class RecommendBatch(Schema):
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


class ExplainParams(Schema):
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


class Pair(Schema):
    user: Id
    item: Id
    context: Context | None = Field(None, description="Its fields win over the request's.")


class ScoreRequest(Schema):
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
