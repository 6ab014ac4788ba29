"""Replies that confirm a write."""

from typing import Annotated

from typing_extensions import TypedDict

from .fields import about


class EventsStored(TypedDict):
    accepted: int
    duplicates: int


class ItemsChanged(TypedDict):
    changed: int


class Erased(TypedDict):
    erased: str


Merged = TypedDict(
    "Merged",
    {"user": str, "from": str, "moved": Annotated[int, about("How many events this call moved.")]},
)
