"""What the routes have in common."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request
from starlette.convertors import PathConvertor, register_url_convertor

from ... import replies
from ..bodies import BoundedRoute
from ..schemas.limits import MAX_ID_LENGTH, MAX_K
from ..worker import Worker


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # Starlette's own `path` would stop at a line break.


register_url_convertor("id", _AnyText())


async def _worker(request: Request) -> Worker:
    return request.app.state.worker


CurrentWorker = Annotated[Worker, Depends(_worker)]
UserPath = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["u1"])]
ItemPath = Annotated[str, Path(max_length=MAX_ID_LENGTH, examples=["p1"])]
Search = Annotated[str, Query(max_length=MAX_ID_LENGTH)]
Limit = Annotated[int, Query(ge=1, le=MAX_K)]
Offset = Annotated[int, Query(ge=0, le=2**31)]


def new_router() -> APIRouter:
    errors = {"4XX": {"model": replies.Error}, 503: {"model": replies.Error}}
    return APIRouter(route_class=BoundedRoute, responses={**errors})
