"""One live event: how it is stored, and what it means for a history and for the counts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import NamedTuple, Self

import orjson

from ...common.context import Context
from ...common.event_types import PURCHASE, EventLabels, meaning_of, model_type
from ..formats import name_hash, require_format
from .pairs import PairState
from .records import CLICK, Feedback, LiveRecord, liked_from

_FORMAT = 2


@dataclass(frozen=True)
class Event:
    """An interaction as the client gave it. Times are Unix seconds.

    At most one of `label` and `rating` is set. With neither, the type or the quantity decides.
    The fields are stored in this order, so a new one goes last and has a default.
    """

    user: str
    item: str
    label: int | None
    rating: float | None
    timestamp: float
    id: str | None
    request_id: str | None
    received: float
    event: str | None = None
    """The name of its type, such as "purchase"."""
    quantity: float | None = None
    basket: str | None = None
    context: dict[str, str | float] | None = None

    def pack(self) -> bytes:
        """The user is left out, because the live record names them."""
        _, *fields = vars(self).values()
        return orjson.dumps([_FORMAT, *fields])

    @classmethod
    def unpack(cls, user: str, value: bytes) -> Self:
        version, *fields = orjson.loads(value)
        require_format(version, _FORMAT, "events")
        return cls(user, *fields)


class LikeRule(NamedTuple):
    """What the live release contributes to deciding how an event changes a history or a count."""

    min_rating: float = liked_from(None)
    trained_pairs: Callable[[Mapping[str, tuple[LiveRecord, set[int]]]], dict[str, PairState]] = (
        lambda _: {}
    )
    """Given each user's tag, record and item hashes, finds the pairs that training saw, by key."""
    event_labels: EventLabels = MappingProxyType({})
    exposure: Callable[[Context, float], float] | None = None
    """Weighs an impression by its context and time. Without it, impressions are not counted."""

    def is_like(self, event: Event) -> bool:
        feedback = self.feedback(event)
        return feedback is not None and feedback.is_like(self.min_rating)

    def outcome(self, event: Event) -> bool | None:
        """Whether an impression was clicked. A rating, a return or a skipped type is none."""
        if entry := self.feedback(event):
            return True if entry.rating == CLICK and entry.quantity >= 0 else None
        skipped = event.event and meaning_of(event.event, self.event_labels) == "skipped"
        return None if skipped else False

    def feedback(self, event: Event, number: int = 0) -> Feedback | None:
        """What an event adds to its user's history: nothing if it is skipped or is no click.

        Training reads exports and files by the same rules, in `offline.read.loaders.feedback`.
        """
        name = event.event
        meaning = meaning_of(name, self.event_labels) if name else None
        quantity, rating = 1.0 if event.quantity is None else event.quantity, CLICK
        if meaning == "skipped":
            return None
        if meaning == "return" or quantity < 0:
            quantity = -abs(event.quantity or math.inf)
        elif event.rating is not None:
            rating = event.rating
        elif event.label is not None:
            if not event.label:
                return None
        elif meaning == "negative" or not (meaning or quantity):
            return None
        kind = name_hash(model_type(name or PURCHASE)) if name or event.basket else 0
        basket = name_hash(event.basket) if event.basket else 0
        return Feedback(event.item, event.timestamp, rating, number, kind, quantity, basket)
