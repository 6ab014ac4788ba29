"""Events and users."""

import itertools
from typing import Annotated

from fastapi import Query, Response
from fastapi.concurrency import run_in_threadpool

from ... import replies
from ...merging import merge
from ...requests import History
from ..responses import json_response
from ..schemas.events import EventBatch, Merge
from ..schemas.limits import MAX_OFFSET
from .parameters import CurrentWorker, Limit, Offset, Search, UserPath, new_router

router = new_router()


@router.post("/events", response_model=replies.EventsStored, tags=["Change"])
def add_events(batch: EventBatch, worker: CurrentWorker) -> Response:
    """Record clicks, purchases, ratings and the like. Every worker reflects them at once."""
    return json_response(worker.record(batch))


@router.delete("/users/{user:id}", response_model=replies.Erased, tags=["Change"])
def erase_user(user: UserPath, worker: CurrentWorker) -> Response:
    """Erase a user's history, for this release and every other."""
    worker.store.erase(user)
    return json_response(replies.Erased(erased=user))


@router.post("/users/{user:id}/merge", response_model=replies.Merged, tags=["Change"])
def merge_users(user: UserPath, body: Merge, worker: CurrentWorker) -> Response:
    """Move a visitor's history to a user, as when they log in. It is safe to retry."""
    engine = worker.engine
    moved = merge(worker.store, engine.active.syncs, engine.like_rule(), body.visitor, into=user)
    return json_response({"user": user, "from": body.visitor, "moved": moved})


@router.get("/users/{user:id}", response_model=replies.UserHistory, tags=["Browse"])
async def user_history(
    user: UserPath, worker: CurrentWorker, limit: Limit = 50, offset: Offset = 0
) -> Response:
    """What a user has clicked or rated, latest first, with times, types and counts."""

    def type_names() -> dict[int, str]:
        _, [records] = worker.store.read(worker.engine.active.live.release, [user])
        return worker.store.events.type_names(records.live) if records.live else {}

    request = History(user, limit, offset, await run_in_threadpool(type_names))
    return json_response(await worker.ask(request))


@router.get("/users", response_model=replies.Users, tags=["Browse"])
def find_users(
    worker: CurrentWorker,
    q: Search = "",
    limit: Limit = 20,
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
    after: Search = "",
) -> Response:
    """The live release's users whose ids start with `q`, in order.

    `after` continues from an id, and unlike `offset` it is as quick on any page.
    """
    pages = worker.store.trained_users(worker.engine.active.live.release, max(q, after))
    later = (user for page in pages for user in page if user != after)
    matching = itertools.takewhile(lambda user: user.startswith(q), later)
    users = list(itertools.islice(matching, offset, offset + limit + 1))
    last = users[limit - 1] if users[limit:] else None
    return json_response(replies.Users(users=users[:limit], next=last))
