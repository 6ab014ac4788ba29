"""Lists, scores and explanations."""

from typing import Annotated

from fastapi import Query, Request, Response

from ... import replies
from ...requests import Similar
from ..responses import batch_response, json_response
from ..schemas.lists import (
    ExplainParams,
    RecommendBatch,
    RecommendParams,
    ScoreRequest,
    SimilarParams,
)
from .parameters import CurrentWorker, ItemPath, UserPath, new_router

router = new_router()


@router.get("/recommend/{user:id}", response_model=replies.Recommendations, tags=["Recommend"])
async def recommend(
    user: UserPath,
    params: Annotated[RecommendParams, Query()],
    worker: CurrentWorker,
    request: Request,
) -> Response:
    """The best items for a user. Unknown users get popular ones."""
    reply = await worker.recommend(params.to_request(user), request.scope["request_id"])
    return json_response(reply)


@router.post("/recommend", response_model=replies.RecommendationBatch, tags=["Recommend"])
async def recommend_many(
    batch: RecommendBatch, worker: CurrentWorker, request: Request
) -> Response:
    """Several lists at once: for users or anonymous visitors, of all items or of candidates."""
    requests = [entry.to_request() for entry in batch.requests]
    results = await worker.recommend_many(requests, request.scope["request_id"])
    return batch_response(replies.RecommendationBatch(results=results))


@router.post("/score", response_model=replies.Scores, tags=["Recommend"])
async def score(body: ScoreRequest, worker: CurrentWorker) -> Response:
    """The score of each pair, in its context. Unknown ids get a prior, and are listed."""
    return json_response(await worker.ask(body.to_request()))


@router.get("/similar/{item:id}", response_model=replies.SimilarItemsWithId, tags=["Recommend"])
async def similar(
    item: ItemPath,
    params: Annotated[SimilarParams, Query()],
    worker: CurrentWorker,
    request: Request,
) -> Response:
    """The items most like this one."""
    reply = await worker.recommend(Similar(item, **dict(params)), request.scope["request_id"])
    return json_response(reply)


@router.get("/explain", response_model=replies.Explanation, tags=["Recommend"])
async def explain(
    params: Annotated[ExplainParams, Query()], worker: CurrentWorker, request: Request
) -> Response:
    """Why an item has its score, for a user or for a visitor with a history.

    The read key gets the reasons, with the rows of the user's stored history merged into one.
    """
    hide = request.scope.get("read_key", False)
    return json_response(await worker.ask(params.to_request(hide_history=hide)))
