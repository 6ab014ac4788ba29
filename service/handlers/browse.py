"""Look-ups for people: a user's history, and items."""

import itertools

from ..release.loaded import LoadedRelease
from ..replies import ItemDetails, Items, UserHistory
from ..requests import Describe, FindItems, History
from ..scoring.scorer import Scorer


def history(scorer: Scorer, request: History, row: int) -> UserHistory:
    catalogue = scorer.loaded.catalogue
    entries = [entry for entry in scorer.histories.entries(row) if catalogue.visible[entry[0]]]
    return {
        "user": request.user or "",
        "known": scorer.histories.records[row].known,
        "total": len(entries),
        "items": [
            {**catalogue.describe(item), "liked": liked} for item, liked in entries[: request.limit]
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
