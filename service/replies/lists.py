"""Replies that rank or score items."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import GetPydanticSchema
from typing_extensions import TypedDict

from .fields import Item, about

ListSource = Literal["personal", "popular"]
_Floats = Annotated[NDArray[np.float64], GetPydanticSchema(lambda _, schema: schema(list[float]))]

_SCORE = "A probability. `score_meaning` in `GET /release` says of what."
_REQUEST_ID = "Echo it in an event to count a click for the release."


class ScoredItem(Item):
    score: Annotated[float, about(_SCORE, 0.83)]


class RankedList(TypedDict):
    user: str | None
    items: list[ScoredItem]
    source: ListSource
    release: str


class Recommendations(RankedList):
    request_id: Annotated[str, about(_REQUEST_ID)]


class RecommendationBatch(TypedDict):
    results: list[Recommendations]


class RankedColumns(TypedDict):
    """The lists of many users, end to end. The first two fields have one entry for each user."""

    lengths: list[int]
    sources: list[ListSource]
    items: list[str]
    scores: list[float]
    titles: list[str | None]


class Scores(TypedDict):
    scores: Annotated[_Floats, about(_SCORE, [0.83, 0.12])]
    unknown_users: list[str]
    unknown_items: list[str]
    release: str


class UserScores(TypedDict):
    """Each field has an entry for each user."""

    scores: NDArray[np.float64]
    log_priorities: NDArray[np.float64]
    """They compare across requests. Minus infinity marks a user who is no prospect."""


class SimilarItem(Item):
    similarity: Annotated[float, about("The cosine between the two items' vectors.")]


class SimilarItems(TypedDict):
    item: str
    items: list[SimilarItem]
    release: str


class SimilarItemsWithId(SimilarItems):
    request_id: Annotated[str, about(_REQUEST_ID)]
