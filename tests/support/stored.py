"""Things to put in a store, and ways to look at what it holds."""

import io
import shutil
import time

import orjson

from kni.store import archive
from kni.store.bundle.folder import MANIFEST, Bundle
from kni.store.live.event import Event
from kni.store.live.item_change import ItemChange
from kni.store.live.log import Tail

DAY = 86_400


def event(user, item, *, age=0.0, **fields):
    at = time.time() - age
    click = {"label": 1, "rating": None, "timestamp": at, "id": None, "request_id": None}
    return Event(user, item, **click | {"received": at} | fields)


def change(item, title=None, attributes=None, hidden=None):
    return ItemChange(item, title, attributes, hidden, time.time())


def with_manifest(bundle, folder, **fields):
    """A copy of a bundle that says something else of itself."""
    shutil.copytree(bundle.path, folder)
    manifest = bundle.manifest.model_copy(update=fields)
    (folder / MANIFEST).write_text(manifest.model_dump_json())
    return Bundle(folder, manifest)


def losing_to_popularity(bundle, folder):
    metric = bundle.manifest.main_metric
    metrics = {"model": {metric: 0.1}, "popularity": {metric: 0.2}}
    return with_manifest(bundle, folder, metrics=metrics)


def exported(store, kind="event", since=0.0):
    out = io.BytesIO()
    archive.export(store, out, since)
    return lines_of(out.getvalue(), kind)


def changes_since(store, version):
    changes, latest = store.catalogue.stream(version)
    return Tail(list(changes), latest)


def event_ids(store):
    return {line["id"] for line in exported(store)}


def lines_of(export, kind="event"):
    return [line for line in map(orjson.loads, export.splitlines()) if line["type"] == kind]


def keys(store, prefix=""):
    return {key for page in store._backend.keys(prefix) for key in page}


def stored_releases(store):
    """The releases of which any key is left."""
    return {key.split(":")[1] for key in keys(store, "release:")}
