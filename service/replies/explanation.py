"""The reply that explains an item's score."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from .fields import Item, about
from .lists import ListSource, ScoredItem


class SharedFact(TypedDict):
    relation: str
    value: str
    contribution: Annotated[float | None, about("Null if the fact has no column of its own.")]


class Reason(Item):
    text: str
    contribution: float
    link: Annotated[str | None, about("The relation that joins the two items directly, if any.")]
    shared: list[SharedFact]


class Neighbour(TypedDict):
    kind: Literal["item", "entity", "user", "audience", "other"]
    item: NotRequired[str]
    title: NotRequired[str | None]
    relation: NotRequired[str]
    value: NotRequired[str]


class AttentionPath(Item):
    through: Annotated[Neighbour | None, about("What both items attend to; null if direct.")]
    attention: Annotated[float, about("The product of the attention on each step.")]


class Bias(TypedDict):
    item: float
    user: float


class Parts(TypedDict):
    taste: Annotated[float, about("What the user likes: the sum of `contributions`.")]
    popularity: Annotated[float, about("How the item does with everyone.")]
    activity: Annotated[float, about("The user's impressions and clicks, this item's included.")]
    context: Annotated[float, about("The context, the time and the user's attributes.")]
    base: Annotated[float, about("The rest, which is much the same for all of a user's items.")]


class Explanation(ScoredItem):
    user: str | None
    logit: Annotated[float, about("The sum of all `contributions` and both `bias` terms.")]
    source: ListSource
    parts: Annotated[Parts, about("What each source added. They add up to `logit` too.")]
    reasons: list[Reason]
    paths: Annotated[list[AttentionPath], about("From liked items to this one, for `kgat`.")]
    rows: Annotated[list[Neighbour], about("The user's neighbours.")]
    columns: Annotated[list[Neighbour], about("The item's neighbours.")]
    contributions: list[list[float]]
    bias: Bias
    release: str
