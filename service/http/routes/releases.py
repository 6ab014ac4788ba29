"""The releases that serve."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from ....store.bundle.manifest import ScoreMeaning
from ...release.sync import ReleaseSync
from ..responses import json_response
from .parameters import CurrentWorker, new_router

router = new_router()


class ReleaseSummary(TypedDict):
    release: str
    percent: Annotated[float, Field(description="The share of users that it serves.")]
    model: str
    note: str | None
    created: datetime
    counts: dict[str, int]
    settings: dict[str, Any]
    metrics: dict[str, dict[str, float]]
    score_meaning: Annotated[
        ScoreMeaning,
        Field(
            description="A score is the probability of a `click` on the item when it is shown, "
            "or of a high `rating`. A `relative` one is no click rate: 0.5 is as likely as a "
            "random item."
        ),
    ]
    context: Annotated[list[str], Field(description="The fields of context that it knows.")]
    attributes: list[str]
    replies: int
    clicks: int


class Serving(TypedDict):
    live: ReleaseSummary
    canary: ReleaseSummary | None
    device: str


@router.get("/release", response_model=Serving, tags=["Browse"])
def release(worker: CurrentWorker) -> Response:
    """The releases that serve, with their validation metrics and click counts."""
    active = worker.engine.active
    live = _summary(active.live, 100 - active.canary_percent)
    canary = active.canary and _summary(active.canary, active.canary_percent)
    device = worker.engine.runtime.device
    return json_response(Serving(live=live, canary=canary, device=device))


def _summary(sync: ReleaseSync, percent: float) -> ReleaseSummary:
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
