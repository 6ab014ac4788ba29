"""Probes and metrics."""

from fastapi import Response
from prometheus_client import CONTENT_TYPE_LATEST

from ....common.errors import UnavailableError
from ... import replies
from .. import metrics
from ..responses import json_response
from .parameters import CurrentWorker, new_router

router = new_router()


@router.get("/healthz", response_model=replies.Health, tags=["Operate"])
async def health() -> Response:
    """The process is alive, whatever the state of the store."""
    return json_response(replies.Health(status="ok"))


@router.get("/readyz", response_model=replies.Readiness, tags=["Operate"])
async def readiness(worker: CurrentWorker) -> Response:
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
def prometheus_metrics(worker: CurrentWorker) -> Response:
    """Metrics in Prometheus's text format, over all of this server's workers."""
    return Response(metrics.exposition(worker.watcher), media_type=CONTENT_TYPE_LATEST)
