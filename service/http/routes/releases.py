"""The releases that serve."""

from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import Request
from pydantic import Field
from typing_extensions import TypedDict

from ....store.bundle.manifest import ScoreMeaning
from ....store.releases.comparison import Comparison, clicks_of, comparison_of
from ....store.releases.head_to_head import HeadToHead
from ...release.sync import ReleaseSync
from .parameters import CurrentWorker, new_router

router = new_router()


_MAX_CONTEXT_VALUES = 20

Access = Literal["full", "read", "open"]


class ReleaseSummary(TypedDict):
    release: str
    percent: Annotated[float, Field(description="The share of users that it serves.")]
    model: str
    note: str | None
    created: datetime
    counts: dict[str, int]
    settings: dict[str, Any]
    metrics: Annotated[
        dict[str, dict[str, float]],
        Field(description="On its own held-out rows, so they do not compare across releases."),
    ]
    score_meaning: Annotated[
        ScoreMeaning,
        Field(
            description="A score is the probability of a `click` on the item when it is shown, "
            "or of a high `rating`. A `relative` one is no click rate: 0.5 is as likely as a "
            "random item."
        ),
    ]
    context: Annotated[list[str], Field(description="The fields of context that it knows.")]
    context_values: Annotated[
        dict[str, list[str]],
        Field(description="Some known values of each field that describes a request."),
    ]
    attributes: list[str]
    replies: Annotated[
        int, Field(description="Its lists: those in `comparison`, or without a canary, all.")
    ]
    clicks: Annotated[int, Field(description="Those of them that led to at least one like.")]
    head_to_head: Annotated[
        HeadToHead | None, Field(description="Against the release that was live at its publishing.")
    ]


class Serving(TypedDict):
    live: ReleaseSummary
    canary: ReleaseSummary | None
    comparison: Annotated[
        Comparison | None,
        Field(description="The canary against live, so far. Null for the read key."),
    ]
    device: str
    access: Annotated[Access, Field(description="What the caller's key allows, or `open`.")]


@router.get("/release", tags=["Browse"])
def release(worker: CurrentWorker, request: Request) -> Serving:
    """The releases that serve, with their validation metrics and how they compare."""
    active, read_key = worker.engine.active, request.scope.get("read_key")
    comparison = comparison_of(worker.store.releases, active.canary and active.canary.release.id)
    return Serving(
        live=_summary(active.live, 100 - active.canary_percent, comparison),
        canary=active.canary and _summary(active.canary, active.canary_percent, comparison),
        # Conversion rates are the shop's business figures, and no storefront needs them.
        comparison=None if read_key else comparison,
        device=worker.engine.runtime.device,
        access="open" if read_key is None else "read" if read_key else "full",
    )


def _summary(sync: ReleaseSync, percent: float, running: Comparison | None) -> ReleaseSummary:
    manifest, counted = sync.release.manifest, clicks_of(sync.release, running)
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
        "context_values": {
            field.name: list(field.categories)[:_MAX_CONTEXT_VALUES]
            for field in (manifest.ranker.fields if manifest.ranker else ())
            if field.source == "request"
        },
        "attributes": sync.loaded.catalogue.attributes.names(),
        "replies": counted.lists,
        "clicks": counted.clicks,
        "head_to_head": sync.release.head_to_head(),
    }
