"""The catalogue."""

from fastapi import Response

from ....store.live.item_change import ItemChange
from ... import replies
from ...requests import Describe, FindItems, FindValues
from ..responses import json_response
from ..schemas.items import ItemBatch, ItemFields
from .parameters import CurrentWorker, ItemPath, Limit, Offset, Search, new_router

router = new_router()


@router.put("/items/{item:id}", response_model=replies.ItemsChanged, tags=["Change"])
def change_item(item: ItemPath, fields: ItemFields, worker: CurrentWorker) -> Response:
    """Add, change or hide an item."""
    worker.store.change_items([fields.change(item, worker.store.now())])
    return json_response(replies.ItemsChanged(changed=1))


@router.delete("/items/{item:id}/changes", response_model=replies.ItemsChanged, tags=["Change"])
def undo_changes(item: ItemPath, worker: CurrentWorker) -> Response:
    """Forget every change to an item, a hide included. An item that only changes made is gone."""
    worker.store.change_items([ItemChange.undo(item, worker.store.now())])
    return json_response(replies.ItemsChanged(changed=1))


@router.post("/items", response_model=replies.ItemsChanged, tags=["Change"])
def change_items(batch: ItemBatch, worker: CurrentWorker) -> Response:
    """Add, change or hide many items, all or none."""
    received = worker.store.now()
    if batch.items:
        worker.store.change_items([entry.change(entry.item, received) for entry in batch.items])
    return json_response(replies.ItemsChanged(changed=len(batch.items)))


@router.get("/items/{item:id}", response_model=replies.ItemDetails, tags=["Browse"])
async def describe_item(item: ItemPath, worker: CurrentWorker) -> Response:
    """An item's title and attributes, as they are now."""
    return json_response(await worker.ask(Describe(item)))


@router.get("/items", response_model=replies.Items, tags=["Browse"])
async def find_items(
    worker: CurrentWorker, q: Search = "", limit: Limit = 20, offset: Offset = 0
) -> Response:
    """The items whose id or title has all the words of `q`, closest match first."""
    return json_response(await worker.ask(FindItems(q, limit, offset)))


@router.get("/attributes", response_model=replies.Attributes, tags=["Browse"])
async def find_values(worker: CurrentWorker, q: Search = "", limit: Limit = 20) -> Response:
    """What filters and rules can name: each attribute, with up to `limit` of its values.

    `q` is part of a name or of a value, or the start of a filter such as `category:cam`.
    """
    return json_response(await worker.ask(FindValues(q, limit)))
