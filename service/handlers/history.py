"""A user's history, with a line for each item."""

import time

import numpy as np

from ...common.entries import standing
from ...store.formats import name_hash
from ..replies import SeenItem, UserHistory
from ..requests import History
from ..scoring.full_history import FullHistory
from ..scoring.scorer import Scorer


def history(scorer: Scorer, request: History, row: int) -> UserHistory:
    loaded, records = scorer.loaded, scorer.histories.records[row]
    catalogue, names, full = (
        loaded.catalogue,
        loaded.event_types.names,
        FullHistory.of(records, loaded),
    )
    name_of = {name_hash(name): name for name in set(names)} | dict(request.type_names or {})
    types = [name_of.get(kind, "") for kind in full.live_types.tolist()]
    types += [names[kind] for kind in full.trained.types.tolist()]

    entries = full.joined
    places = np.argsort(-entries.times, kind="stable")
    places = places[(entries.items[places] >= 0) & catalogue.visible[entries.items[places]]]
    owners, purchases = np.zeros(len(places), np.intp), loaded.event_types.purchases
    places = places[standing(owners, entries.take(places), purchases, repeats=True)]
    by_item: dict[int, list[int]] = {}
    for item, place in zip(entries.items[places].tolist(), places.tolist(), strict=True):
        by_item.setdefault(item, []).append(place)

    def line(item: int) -> SeenItem:
        own, events = by_item[item], dict[str, int]()
        for name in filter(None, map(types.__getitem__, own)):
            events[name] = events.get(name, 0) + 1
        latest = entries.times[own[0]]
        return {
            **catalogue.describe(item),
            "liked": bool(entries.liked[own[0]]),
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(latest)) if latest else None,
            "count": len(own),
            "events": events,
        }

    return {
        "user": request.user or "",
        "known": records.known,
        "total": len(by_item),
        "items": list(map(line, list(by_item)[request.offset : request.offset + request.limit])),
    }
