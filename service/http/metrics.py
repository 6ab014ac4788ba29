"""Prometheus metrics, added up over a server's workers through files that they share."""

import time
from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest, multiprocess
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from ...common.errors import KniError
from ...store.releases.comparison import clicks_of, comparison_of
from ...store.releases.registry import Releases
from ..release.active import ActiveReleases
from ..release.calibration import Prediction
from .watcher import Watcher

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

REQUEST_SECONDS = Histogram(
    "kni_request_seconds", "Time to answer a request.", ["route", "status"], buckets=_SECONDS
)
BATCH_SIZE = Histogram(
    "kni_batch_size", "Requests that shared one run.", buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256)
)
STORE_SECONDS = Histogram("kni_store_seconds", "Time to read a batch's users.", buckets=_SECONDS)
RECOMMENDATIONS = Counter("kni_recommendations", "Lists returned.", ["release", "source"])
EVENTS = Counter("kni_events", "Events stored.")
CLICKS = Counter("kni_clicks", "Likes that echoed a reply's request_id.", ["release"])
IMPRESSIONS = Counter("kni_impressions", "Events that were scored as they arrived.", ["release"])
OBSERVED_CLICKS = Counter("kni_observed_clicks", "The clicks among those events.", ["release"])
PREDICTED_CLICKS = Counter("kni_predicted_clicks", "The sum of their scores.", ["release"])


def note_prediction(prediction: Prediction) -> None:
    IMPRESSIONS.labels(prediction.release).inc(prediction.impressions)
    OBSERVED_CLICKS.labels(prediction.release).inc(prediction.observed)
    PREDICTED_CLICKS.labels(prediction.release).inc(prediction.predicted)


class _Gauges(Collector):
    """These gauges are the same in every worker, so the one that is scraped reports its own."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher

    def collect(self) -> Iterator[GaugeMetricFamily]:
        watcher = self._watcher
        active = watcher.engine.active if watcher.engine.ready else None
        yield GaugeMetricFamily("kni_ready", "Whether a release is loaded.", float(bool(active)))
        yield GaugeMetricFamily(
            "kni_store_healthy",
            "Whether the store answers, holds whole releases and does not evict.",
            float(watcher.problem is None),
        )
        if watcher.capacity and watcher.capacity.free_bytes is not None:
            yield GaugeMetricFamily(
                "kni_store_free_bytes", "Room left in the store.", watcher.capacity.free_bytes
            )
        ages = GaugeMetricFamily(
            "kni_release_age_seconds", "Time since training.", labels=["release", "role"]
        )
        syncs = active.syncs if active else []
        for sync, role in zip(syncs, ("live", "canary"), strict=False):
            age = time.time() - sync.release.manifest.created.timestamp()
            ages.add_metric([sync.release.id, role], age)
        yield ages
        # A scrape must not wait for a store that is known to be down, nor fail with it.
        with suppress(KniError):
            if active and not watcher.problem:
                yield from _click_rates(watcher.engine.store.releases, active)


def _click_rates(releases: Releases, active: ActiveReleases) -> Iterator[GaugeMetricFamily]:
    rates = GaugeMetricFamily(
        "kni_click_rate", "The share of lists that led to a like.", labels=["release", "role"]
    )
    lift = GaugeMetricFamily(
        "kni_canary_lift", "Its click rate over the live one, less 1.", labels=["release", "bound"]
    )
    comparison = comparison_of(releases, active.canary and active.canary.release.id)
    for sync, role in zip(active.syncs, ("live", "canary"), strict=False):
        if (rate := clicks_of(sync.release, comparison).rate) is not None:
            rates.add_metric([sync.release.id, role], rate)
    if comparison and comparison.verdict != "too_early":
        values = comparison.click_rate.lift, *comparison.click_rate.lift_interval
        for bound, value in zip(("estimate", "low", "high"), values, strict=True):
            if value is not None:
                lift.add_metric([comparison.canary.release, bound], value)
    yield from (rates, lift)


def exposition(watcher: Watcher) -> bytes:
    registry = CollectorRegistry()
    multiprocess.MultiProcessCollector(registry)
    registry.register(_Gauges(watcher))
    return generate_latest(registry)
