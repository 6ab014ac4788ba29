"""Look-ups for people: a user's history, and items."""

import itertools

import numpy as np

from ..release.loaded import LoadedRelease
from ..replies import ItemDetails, Items, UserHistory
from ..requests import Describe, FindItems, History
from ..scoring.scorer import Scorer


def history(scorer: Scorer, request: History, row: int) -> UserHistory:
    catalogue = scorer.loaded.catalogue
    entries = scorer.histories.entries.take(scorer.histories.span(row))
    items, latest, counts = np.unique(entries.items, return_index=True, return_counts=True)
    order = latest.argsort()
    order = order[catalogue.visible[items[order]]]
    columns = (
        column[order[: request.limit]].tolist() for column in (items, entries.liked[latest], counts)
    )
    return {
        "user": request.user or "",
        "known": scorer.histories.records[row].known,
        "total": len(order),
        "items": [
            {**catalogue.describe(item), "liked": liked, "count": count}
            for item, liked, count in zip(*columns, strict=True)
        ],
    }


def describe(loaded: LoadedRelease, request: Describe) -> ItemDetails:
    position = loaded.catalogue.require(request.item)
    attributes: dict[str, list[str]] = {}
    for name, value, _ in loaded.catalogue.attributes.facts(position):
        attributes.setdefault(name, []).append(value)
    return {**loaded.catalogue.describe(position), "attributes": attributes}


def find_items(loaded: LoadedRelease, request: FindItems) -> Items:
    catalogue, text = loaded.catalogue, request.text.casefold()
    positions = range(len(catalogue))
    matches = (
        position
        for position, item, title in zip(positions, catalogue.ids, catalogue.titles, strict=False)
        if (text in item.casefold() or (title and text in title.casefold()))
        and catalogue.visible[position]
    )
    exact = [position for position in catalogue.visible_positions([request.text]) if position >= 0]
    found = dict.fromkeys([*exact, *itertools.islice(matches, request.limit)])
    return {"items": [catalogue.describe(position) for position in found][: request.limit]}
