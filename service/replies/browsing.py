"""Replies that show users, items and attributes."""

from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from .fields import Item, about


class SeenItem(Item):
    liked: bool
    time: Annotated[
        str | None,
        about("Of their latest event with it. Null if the log had none.", "2026-03-01T14:00:00Z"),
    ]
    count: Annotated[int, about("How many clicks and ratings of it still stand.")]
    events: Annotated[
        dict[str, int],
        about("The counts of those that have a type, latest first.", {"purchase": 1, "view": 3}),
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
    items: Annotated[int, about("How many visible items have it.")]


class AttributeValues(TypedDict):
    name: Annotated[str, Field(examples=["category"])]
    values: Annotated[list[AttributeValue], about("The commonest first.")]
    range: Annotated[list[float] | None, about("The lowest and highest, if it is numeric.")]


class Attributes(TypedDict):
    attributes: list[AttributeValues]


class Users(TypedDict):
    users: list[str]
    next: Annotated[str | None, about("Send it as `after` for the next page. Null on the last.")]


class Items(TypedDict):
    items: list[Item]
    total: Annotated[int, about("How many items match, on all the pages.")]
