"""The shape of every reply. Handlers build these, and FastAPI documents the API from them.

They are typed dictionaries because pydantic models would cost more to build than a list does.
"""

from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, GetPydanticSchema
from typing_extensions import TypedDict

ListSource = Literal["personal", "popular"]
_Floats = Annotated[NDArray[np.float64], GetPydanticSchema(lambda _, schema: schema(list[float]))]


_SCORE = "A probability. `score_meaning` in `GET /release` says of what."
_REQUEST_ID = "Echo it in an event to count a click for the release."


def _about(description: str, *examples: Any) -> Any:
    return Field(description=description, examples=list(examples) or None)


class Item(TypedDict):
    item: Annotated[str, Field(examples=["p1"])]
    title: Annotated[str | None, Field(examples=["Trail stove"])]


class ScoredItem(Item):
    score: Annotated[float, _about(_SCORE, 0.83)]


class RankedList(TypedDict):
    user: str | None
    items: list[ScoredItem]
    source: ListSource
    release: str


class Recommendations(RankedList):
    request_id: Annotated[str, _about(_REQUEST_ID)]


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
    scores: Annotated[_Floats, _about(_SCORE, [0.83, 0.12])]
    unknown_users: list[str]
    unknown_items: list[str]
    release: str


class UserScores(TypedDict):
    """Each field has an entry for each user."""

    scores: NDArray[np.float64]
    log_priorities: NDArray[np.float64]
    """They compare across requests. Minus infinity marks a user who is no prospect."""


class SimilarItem(Item):
    similarity: Annotated[float, _about("The cosine between the two items' vectors.")]


class SimilarItems(TypedDict):
    item: str
    items: list[SimilarItem]
    release: str


class SimilarItemsWithId(SimilarItems):
    request_id: Annotated[str, _about(_REQUEST_ID)]


class SharedFact(TypedDict):
    relation: str
    value: str
    contribution: Annotated[float | None, _about("Null if the fact has no column of its own.")]


class Reason(Item):
    text: str
    contribution: float
    link: Annotated[str | None, _about("The relation that joins the two items directly, if any.")]
    shared: list[SharedFact]


class Neighbour(TypedDict):
    kind: Literal["item", "entity", "user", "audience", "other"]
    item: NotRequired[str]
    title: NotRequired[str | None]
    relation: NotRequired[str]
    value: NotRequired[str]


class AttentionPath(Item):
    through: Annotated[Neighbour | None, _about("What both items attend to; null if direct.")]
    attention: Annotated[float, _about("The product of the attention on each step.")]


class Bias(TypedDict):
    item: float
    user: float


class Parts(TypedDict):
    taste: Annotated[float, _about("What the user likes: the sum of `contributions`.")]
    popularity: Annotated[float, _about("How the item does with everyone.")]
    activity: Annotated[float, _about("The user's impressions and clicks, this item's included.")]
    context: Annotated[float, _about("The context, the time and the user's attributes.")]
    base: Annotated[float, _about("The rest, which is much the same for all of a user's items.")]


class Explanation(ScoredItem):
    user: str | None
    logit: Annotated[float, _about("The sum of all `contributions` and both `bias` terms.")]
    source: ListSource
    parts: Annotated[Parts, _about("What each source added. They add up to `logit` too.")]
    reasons: list[Reason]
    paths: Annotated[list[AttentionPath], _about("From liked items to this one, for `kgat`.")]
    rows: Annotated[list[Neighbour], _about("The user's neighbours.")]
    columns: Annotated[list[Neighbour], _about("The item's neighbours.")]
    contributions: list[list[float]]
    bias: Bias
    release: str


class EventsStored(TypedDict):
    accepted: int
    duplicates: int


class ItemsChanged(TypedDict):
    changed: int


class Erased(TypedDict):
    erased: str


Merged = TypedDict(
    "Merged",
    {"user": str, "from": str, "moved": Annotated[int, _about("How many events this call moved.")]},
)


class SeenItem(Item):
    liked: bool
    time: Annotated[
        str | None,
        _about("Of their latest event with it. Null if the log had none.", "2026-03-01T14:00:00Z"),
    ]
    count: Annotated[int, _about("How many clicks and ratings of it still stand.")]
    events: Annotated[
        dict[str, int],
        _about("The counts of those that have a type, latest first.", {"purchase": 1, "view": 3}),
    ]


class UserHistory(TypedDict):
    user: str
    known: bool
    total: int
    items: list[SeenItem]


class ItemDetails(Item):
    attributes: dict[str, list[str]]


class AttributeValue(TypedDict):
    value: Annotated[str, Field(examples=["Camping"])]
    items: Annotated[int, _about("How many visible items have it.")]


class AttributeValues(TypedDict):
    name: Annotated[str, Field(examples=["category"])]
    values: Annotated[list[AttributeValue], _about("The commonest first.")]
    range: Annotated[list[float] | None, _about("The lowest and highest, if it is numeric.")]


class Attributes(TypedDict):
    attributes: list[AttributeValues]


class Users(TypedDict):
    users: list[str]
    next: Annotated[str | None, _about("Send it as `after` for the next page. Null on the last.")]


class Items(TypedDict):
    items: list[Item]
    total: Annotated[int, _about("How many items match, on all the pages.")]


class Health(TypedDict):
    status: Literal["ok"]


class Readiness(TypedDict):
    status: Literal["ready"]
    release: str
    canary: str | None
    device: Literal["cpu", "cuda"]
    store: Annotated[str, _about("`ok`, or what is wrong with the store.")]


class ErrorDetail(TypedDict):
    message: str
    field: str | None


class Error(TypedDict):
    error: ErrorDetail
