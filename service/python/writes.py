"""The methods that only a server has: the writes, and the look-up of what they wrote."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from ...common.errors import InputError
from ...common.iterables import paged
from ..replies import EventsStored, UserHistory
from .arguments import Id, is_missing, text, whole
from .calls import Call, HttpRequest
from .protocol import path

# This many usually fit in a request's body, even with long texts.
_ROWS_PER_REQUEST = 1000


def send_events(events: Iterable[Mapping[str, Any]]) -> Call[EventsStored]:
    """Record any number of events, each a dictionary with the fields of `POST /events`.

    An event without an `id` gets one, so that a retry cannot count it twice. They are sent a
    thousand at a time, and an error leaves the earlier thousands stored.
    """
    with_ids = ({"id": uuid.uuid4().hex} | event for event in _rows(events, "events"))

    def result(replies: list[Any]) -> EventsStored:
        accepted, duplicates = (
            sum(r[name] for r in replies) for name in ("accepted", "duplicates")
        )
        return {"accepted": accepted, "duplicates": duplicates}

    return Call(_posts("events", with_ids), result)


def change_item(item: Id, **fields: Any) -> Call[None]:
    """Add, change or hide an item. It takes the fields of `PUT /items/{item}`, such as `title`."""
    return _one("PUT", path("/items/{}", text(item, "item")), fields)


def change_items(items: Iterable[Mapping[str, Any]]) -> Call[None]:
    """As `change_item` for any number of dictionaries with an `item`, a thousand at a time."""
    return Call(_posts("items", _rows(items, "items")), lambda _: None)


def undo_changes(item: Id) -> Call[None]:
    """Forget every change to an item, a hide included."""
    return _one("DELETE", path("/items/{}/changes", text(item, "item")))


def merge_user(user: Id, *, visitor: Id) -> Call[None]:
    """Move a visitor's history to a user, as when they log in."""
    body = {"from": text(visitor, "visitor")}
    return _one("POST", path("/users/{}/merge", text(user, "user")), body)


def erase_user(user: Id) -> Call[None]:
    """Erase a user's history, for this release and every other."""
    return _one("DELETE", path("/users/{}", text(user, "user")))


def history(user: Id, limit: int = 50, *, offset: int = 0) -> Call[UserHistory]:
    """What a user has clicked or rated, as the dictionary that `GET /users/{user}` returns."""
    query = {"limit": whole(limit, "limit", least=1), "offset": whole(offset, "offset", least=0)}
    request = HttpRequest("GET", path("/users/{}", text(user, "user")), query)
    return Call([request], lambda replies: replies[0])


def _one(method: str, target: str, body: Any = None) -> Call[None]:
    return Call([HttpRequest(method, target, body=body)], lambda _: None)


def _posts(name: str, rows: Iterable[dict[str, Any]]) -> Iterable[HttpRequest]:
    for number, page in enumerate(paged(rows, _ROWS_PER_REQUEST)):
        first_row = number * _ROWS_PER_REQUEST
        yield HttpRequest("POST", f"/{name}", body={name: page}, first_row=first_row)


def _rows(rows: Iterable[Any], name: str) -> Iterable[dict[str, Any]]:
    for row in rows:
        if not isinstance(row, Mapping):
            raise InputError("must be a list of dictionaries", field=name)
        yield {field: value for field, value in row.items() if not is_missing(value)}
