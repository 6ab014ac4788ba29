"""The routes. Those that write are plain functions, which FastAPI runs on its own threads."""

import itertools
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.convertors import PathConvertor, register_url_convertor

from ...common.errors import UnavailableError
from ...store.live.item_change import ItemChange
from .. import replies
from ..release.sync import ReleaseSync
from ..requests import Describe, FindItems, History, Similar
from . import metrics, schemas
from .bodies import BoundedRoute
from .responses import batch_response, json_response
from .schemas import MAX_ID_LENGTH, MAX_K
from .worker import Worker


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # Starlette's own `path` would stop at a line break.


register_url_convertor("id", _AnyText())


async def _worker(request: Request) -> Worker:
    return request.app.state.worker


_Worker = Annotated[Worker, Depends(_worker)]
_User = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["u1"])]
_Item = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["p1"])]
_Search = Annotated[str, Query(max_length=MAX_ID_LENGTH)]
_Limit = Annotated[int, Query(ge=1, le=MAX_K)]

router = APIRouter(
    route_class=BoundedRoute,
    responses={"4XX": {"model": replies.Error}, 503: {"model": replies.Error}},
)


@router.get("/recommend/{user:id}", response_model=replies.Recommendations, tags=["Recommend"])
async def recommend(
    user: _User,
    params: Annotated[schemas.RecommendParams, Query()],
    worker: _Worker,
    request: Request,
) -> Response:
    """The best items for a user. Unknown users get popular ones."""
    reply = await worker.recommend(params.to_request(user), request.scope["request_id"])
    return json_response(reply)


@router.post("/recommend", response_model=replies.RecommendationBatch, tags=["Recommend"])
async def recommend_many(
    batch: schemas.RecommendBatch, worker: _Worker, request: Request
) -> Response:
    """Several lists at once: for users or anonymous visitors, of all items or of candidates."""
    requests = [entry.to_request() for entry in batch.requests]
    results = await worker.recommend_many(requests, request.scope["request_id"])
    return batch_response(replies.RecommendationBatch(results=results))


@router.post("/score", response_model=replies.Scores, tags=["Recommend"])
async def score(body: schemas.ScoreRequest, worker: _Worker) -> Response:
    """The score of each pair, in its context. Unknown ids get a prior, and are listed."""
    return json_response(await worker.ask(body.to_request()))


@router.get("/similar/{item:id}", response_model=replies.SimilarItems, tags=["Recommend"])
async def similar(
    item: _Item, params: Annotated[schemas.SimilarParams, Query()], worker: _Worker
) -> Response:
    """The items most like this one."""
    return json_response(await worker.ask(Similar(item, **dict(params))))


@router.get("/explain", response_model=replies.Explanation, tags=["Recommend"])
async def explain(
    params: Annotated[schemas.ExplainParams, Query()], worker: _Worker, request: Request
) -> Response:
    """Why an item has its score, for a user or for a visitor with a history.

    The read key gets the reasons, with the rows of the user's stored history merged into one.
    """
    hide = request.scope.get("read_key", False)
    return json_response(await worker.ask(params.to_request(hide_history=hide)))


@router.post("/events", response_model=replies.EventsStored, tags=["Change"])
def add_events(batch: schemas.EventBatch, worker: _Worker) -> Response:
    """Record clicks, purchases, ratings and the like. Every worker reflects them at once."""
    return json_response(worker.record(batch))


@router.put("/items/{item:id}", response_model=replies.ItemsChanged, tags=["Change"])
def change_item(item: _Item, fields: schemas.ItemFields, worker: _Worker) -> Response:
    """Add, change or hide an item."""
    worker.store.change_items([fields.change(item, worker.store.now())])
    return json_response(replies.ItemsChanged(changed=1))


@router.delete("/items/{item:id}/changes", response_model=replies.ItemsChanged, tags=["Change"])
def undo_changes(item: _Item, worker: _Worker) -> Response:
    """Forget every change to an item, a hide included. An item that only changes made is gone."""
    worker.store.change_items([ItemChange.undo(item, worker.store.now())])
    return json_response(replies.ItemsChanged(changed=1))


@router.post("/items", response_model=replies.ItemsChanged, tags=["Change"])
def change_items(batch: schemas.ItemBatch, worker: _Worker) -> Response:
    """Add, change or hide many items, all or none."""
    received = worker.store.now()
    if batch.items:
        worker.store.change_items([entry.change(entry.item, received) for entry in batch.items])
    return json_response(replies.ItemsChanged(changed=len(batch.items)))


@router.delete("/users/{user:id}", response_model=replies.Erased, tags=["Change"])
def erase_user(user: _User, worker: _Worker) -> Response:
    """Erase a user's history, for this release and every other."""
    worker.store.erase(user)
    return json_response(replies.Erased(erased=user))


@router.get("/users/{user:id}", response_model=replies.UserHistory, tags=["Browse"])
async def user_history(user: _User, worker: _Worker, limit: _Limit = 50) -> Response:
    """What a user has clicked or rated, latest first."""
    return json_response(await worker.ask(History(user, limit)))


@router.get("/users", response_model=replies.Users, tags=["Browse"])
def find_users(worker: _Worker, q: _Search = "", limit: _Limit = 20) -> Response:
    """The live release's users whose ids start with `q`."""
    pages = worker.store.trained_users(worker.engine.active.live.release, q)
    users = itertools.takewhile(
        lambda user: user.startswith(q), itertools.chain.from_iterable(pages)
    )
    return json_response(replies.Users(users=list(itertools.islice(users, limit))))


@router.get("/items/{item:id}", response_model=replies.ItemDetails, tags=["Browse"])
async def describe_item(item: _Item, worker: _Worker) -> Response:
    """An item's title and attributes, as they are now."""
    return json_response(await worker.ask(Describe(item)))


@router.get("/items", response_model=replies.Items, tags=["Browse"])
async def find_items(worker: _Worker, q: _Search = "", limit: _Limit = 20) -> Response:
    """The items whose id or title holds `q`."""
    return json_response(await worker.ask(FindItems(q, limit)))


@router.get("/release", response_model=replies.Serving, tags=["Browse"])
def release(worker: _Worker) -> Response:
    """The releases that serve, with their validation metrics and click counts."""
    active = worker.engine.active
    live = _summary(active.live, 100 - active.canary_percent)
    canary = active.canary and _summary(active.canary, active.canary_percent)
    device = worker.engine.runtime.device
    return json_response(replies.Serving(live=live, canary=canary, device=device))


@router.get("/healthz", response_model=replies.Health, tags=["Operate"])
async def health() -> Response:
    """The process is alive, whatever the state of the store."""
    return json_response(replies.Health(status="ok"))


@router.get("/readyz", response_model=replies.Readiness, tags=["Operate"])
async def readiness(worker: _Worker) -> Response:
    """503 until a release is loaded and warm.

    It stays 200 while the store is down: every replica would leave the load balancer at once,
    and clients would get refused connections in place of a 503 with Retry-After.
    """
    if not worker.engine.ready:
        raise UnavailableError(worker.watcher.problem or "the release is loading")
    active = worker.engine.active
    reply: replies.Readiness = {
        "status": "ready",
        "release": active.live.release.id,
        "canary": active.canary and active.canary.release.id,
        "device": worker.engine.runtime.device,
        "store": worker.watcher.problem or "ok",
    }
    return json_response(reply)


@router.get("/metrics", response_class=Response, tags=["Operate"])
def prometheus_metrics(worker: _Worker) -> Response:
    """Metrics in Prometheus's text format, over all of this server's workers."""
    return Response(metrics.exposition(worker.watcher), media_type=CONTENT_TYPE_LATEST)


def _summary(sync: ReleaseSync, percent: float) -> replies.ReleaseSummary:
    manifest, usage = sync.release.manifest, sync.release.usage()
    return {
        "release": sync.release.id,
        "percent": percent,
        "model": manifest.model,
        "note": manifest.note,
        "created": manifest.created,
        "counts": manifest.counts,
        "settings": manifest.settings,
        "metrics": manifest.metrics,
        "score_meaning": manifest.score_meaning,
        "context": sorted(manifest.context_fields),
        "attributes": sync.loaded.catalogue.attributes.names(),
        "replies": usage.replies,
        "clicks": usage.clicks,
    }
