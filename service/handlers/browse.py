"""Look-ups of items, for people."""

from ..release.loaded import LoadedRelease
from ..replies import ItemDetails, Items
from ..requests import Describe, FindItems


def describe(loaded: LoadedRelease, request: Describe) -> ItemDetails:
    position = loaded.catalogue.require(request.item)
    attributes: dict[str, list[str]] = {}
    for name, value, _ in loaded.catalogue.attributes.facts(position):
        attributes.setdefault(name, []).append(value)
    return {**loaded.catalogue.describe(position), "attributes": attributes}


def find_items(loaded: LoadedRelease, request: FindItems) -> Items:
    found = loaded.title_search.find(loaded.catalogue, request.text)
    page = found[request.offset : request.offset + request.limit].tolist()
    return {"items": list(map(loaded.catalogue.describe, page)), "total": len(found)}
