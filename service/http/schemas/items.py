"""Requests that change the catalogue."""

import math
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    StrictBool,
)

from ....common.text import plain_text
from ....store.live.item_change import ItemChange
from .fields import Id, Schema, Text, UrlId, number_as_text
from .limits import MAX_ATTRIBUTES, MAX_LIST

_MAX_HTML_LENGTH = 100_000
_MAX_VECTOR_WIDTH, _MAX_NUMBER = 4096, 1e15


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
    description: str | None = Field(
        None, max_length=_MAX_HTML_LENGTH, description="Text or HTML, which only the model reads."
    )
    vector: list[Annotated[float, Field(ge=-_MAX_NUMBER, le=_MAX_NUMBER)]] | None = Field(
        None,
        max_length=_MAX_VECTOR_WIDTH,
        fail_fast=True,
        description="A ready-made embedding, like those in the items file.",
    )
    attributes: Annotated[dict[UrlId, _Values], Field(max_length=MAX_ATTRIBUTES)] | None = Field(
        None, examples=[{"category": ["Camping"], "price": [49.9]}]
    )
    hidden: StrictBool | None = None

    def change(self, item: str, received: float) -> ItemChange:
        text = self.description and plain_text(self.description)
        fields = self.title, self.attributes, self.hidden
        return ItemChange(item, *fields, received, description=text, vector=self.vector)


class ItemIn(ItemFields):
    item: Id = Field(examples=["p1"])


class ItemBatch(Schema):
    items: list[ItemIn] = Field(max_length=MAX_LIST, fail_fast=True)
