"""Requests that record what users did."""

import time
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    model_validator,
)

from ....store.live.event import Event
from .fields import Context, Id, Name, Schema, UrlId
from .limits import MAX_LIST, MAX_QUANTITY

_CLOCK_TOLERANCE_SECONDS = 3600


def _plausible(moment: datetime) -> datetime:
    moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    # One click from the future would make every other click look old.
    # A time in the 1970s is a date such as 20260301, taken for seconds.
    if moment.year < 1980 or moment.timestamp() > time.time() + _CLOCK_TOLERANCE_SECONDS:
        raise ValueError("must be ISO 8601 or Unix time, from 1980 on and not in the future")
    return moment


def _in_single_precision(quantity: float) -> float:
    """A history holds 32-bit quantities, in which a tiny return would lose its sign."""
    if 0 < abs(quantity) < 1 / MAX_QUANTITY:
        raise ValueError(f"must be 0, or at least {1 / MAX_QUANTITY} in size")
    return quantity


class EventIn(Schema):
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


class EventBatch(Schema):
    events: list[EventIn] = Field(
        max_length=MAX_LIST, fail_fast=True, examples=[[{"user": "u1", "item": "p1", "id": "e1"}]]
    )


class Merge(Schema):
    visitor: Id = Field(alias="from", description="Whose history to move.", examples=["visitor-1"])
