"""Simulated users of an experiment, who go through the engine's own counting."""

import itertools
import time
from datetime import UTC, datetime

import numpy as np

from kni.service.requests import Recommend
from kni.store.live.event import Event
from kni.store.releases.comparison import comparison_of

# A canary's users depend on when it was trained, so tests that count on them fix that time.
TRAINED = datetime(2026, 6, 1, tzinfo=UTC)

_FUNNEL = ("view", "cart", "purchase")
_tokens = map(str, itertools.count())


def show(engine, user):
    """Count a list for a user. Returns its release and its request id."""
    release = engine.active.serving(Recommend(user)).release.id
    return release, engine.count_list(release, user, next(_tokens))


def echo(user, request_id, kind=None, item="p1", label=None, event_id=None):
    now = time.time()
    label = 1 if kind is label is None else label
    return Event(user, item, label, None, now, event_id, request_id, now, kind)


def result(*engines):
    for engine in engines:
        engine.flush_usage()
    return comparison_of(engines[0].store.releases, engines[0].active.canary.release.id)


def simulate(engine, seed, users, lift=0.0, tail=1.5, rate=0.1):
    """The comparison after one experiment with new users, whose counts are then deleted.

    Their numbers of lists follow a power law, and each has a click rate of their own. A click is a
    view, which may go on to a cart and a purchase.
    """
    rng, canary, events = np.random.default_rng(seed), engine.active.canary.release, []
    for number in range(users):
        user, own_rate = f"{seed}-{number}", rng.beta(1, 1 / rate - 1)
        for _ in range(min(int(rng.pareto(tail)) + 1, 5000)):
            release, request_id = show(engine, user)
            if rng.random() < own_rate * (1 + lift * (release == canary.id)):
                events += (echo(user, request_id, kind) for kind in _FUNNEL[: rng.geometric(0.7)])
    engine.record(events)
    comparison = result(engine)
    engine.store._backend.delete([canary.prefix + "experiment"])
    return comparison
