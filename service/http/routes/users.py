"""Events and users."""

import itertools

from fastapi import Response

from ... import replies
from ...requests import History
from ..responses import json_response
from ..schemas.events import EventBatch
from .parameters import CurrentWorker, Limit, Search, UserPath, new_router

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


@router.get("/users/{user:id}", response_model=replies.UserHistory, tags=["Browse"])
async def user_history(user: UserPath, worker: CurrentWorker, limit: Limit = 50) -> Response:
    """What a user has clicked or rated, latest first."""
    return json_response(await worker.ask(History(user, limit)))


@router.get("/users", response_model=replies.Users, tags=["Browse"])
def find_users(worker: CurrentWorker, q: Search = "", limit: Limit = 20) -> Response:
    """The live release's users whose ids start with `q`."""
    pages = worker.store.trained_users(worker.engine.active.live.release, q)
    users = itertools.takewhile(
        lambda user: user.startswith(q), itertools.chain.from_iterable(pages)
    )
    return json_response(replies.Users(users=list(itertools.islice(users, limit))))
