"""Requests that change the catalogue."""

import math
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
)

from ....store.live.item_change import ItemChange
from .fields import Id, Schema, Text, UrlId, number_as_text
from .limits import MAX_ATTRIBUTES, MAX_LIST


def _as_list(value: Any) -> Any:
    return [] if value is None else value if isinstance(value, list) else [value]


def _as_text(value: Any) -> Any:
    """Attribute values are text, spelled as JSON spells them."""
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be a finite number")
    return number_as_text(value) if isinstance(value, bool | int | float) else value


_Values = Annotated[
    list[Annotated[Text, BeforeValidator(_as_text)]],
    Field(max_length=1000, fail_fast=True),
    BeforeValidator(_as_list),
]


class ItemFields(Schema):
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


class ItemBatch(Schema):
    items: list[ItemIn] = Field(max_length=MAX_LIST, fail_fast=True)
