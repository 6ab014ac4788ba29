import itertools
import json
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from kni.common.errors import NotFoundError
from kni.offline.data.corpus import build_corpus
from kni.offline.read import read_dataset
from kni.service.requests import Describe
from kni.service.store_engine import engine_on
from kni.store.archive import archive
from kni.store.bundle.folder import ITEM_SIDE, Bundle
from kni.store.bundle.items import ItemSide
from kni.store.formats import id_hashes
from kni.store.live.item_change import ItemChange
from kni.store.store import Store
from support.training import train, write_csv

# These sort before any other item, so they have the same positions in every bundle.
CLICKED = [f"a{n}" for n in range(8)]


@pytest.fixture(scope="session")
def small_log(tmp_path_factory):
    rows = [(f"u{user}", CLICKED[(user + n) % 8]) for user in range(40) for n in range(3)]
    return write_csv(tmp_path_factory.mktemp("log") / "log.csv", "user,item", rows)


@pytest.fixture(scope="session")
def template(small_log):
    return train(small_log.with_name("bundle"), small_log, dim=8, epochs=1)


class Site:
    """A store with a running replica, and a stand-in for training that takes no time."""

    def __init__(self, folder, log, template, stack):
        self.folder, self.log, self.template, self.stack = folder, log, template, stack
        self.store = stack.enter_context(Store(f"sqlite:///{folder}/store.db"))
        self.running, self.numbers = None, itertools.count()

    def train(self, items, *, on_archive=False):
        """Reads the files as training does, and draws the vectors at random."""
        out, files, path = self.folder / f"bundle-{next(self.numbers)}", [str(self.log)], None
        if on_archive:
            archive(self.store, self.folder / "archive")
            files.append(str(self.folder / "archive"))
        if items is not None:
            lines = ({"item": item} | fields for item, fields in ({"a0": {}} | items).items())
            (path := self.folder / "items.jsonl").write_text("\n".join(map(json.dumps, lines)))
        corpus = build_corpus(read_dataset(files, items=path and str(path)), None, 1, time.time())
        side, size = ItemSide.load(self.template.path / ITEM_SIDE), len(corpus.items)
        drawn = np.random.default_rng(0).integers(len(CLICKED), size=size)
        per_item = ("vectors", "history_vectors", "bias", "clicks")
        side = replace(
            side,
            content=None,
            ids=corpus.items,
            id_hashes=id_hashes(corpus.items),
            neighbour_starts=np.pad(side.neighbour_starts, (0, size - len(CLICKED)), "edge"),
            **{name: getattr(side, name)[drawn] for name in per_item},
            **{n: getattr(corpus, n) for n in ("titles", "hidden", "attributes", "listing")},
        )
        times = {"created": datetime.now(UTC), "items_read": corpus.items_read}
        manifest = self.template.manifest.model_copy(update=times)
        return Bundle.write(out, manifest, side, self.template.users(), self.template.nodes(), {})

    def publish(self, bundle, **options):
        return self.store.releases.publish(bundle, force=True, **options)

    def release(self, items, *, on_archive=False):
        self.publish(bundle := self.train(items, on_archive=on_archive))
        return bundle

    def put(self, item, title=None, hidden=None, **attributes):
        values = {name: [v] if isinstance(v, str) else v for name, v in attributes.items()}
        self.store.change_items([ItemChange(item, title, values or None, hidden, self.store.now())])

    def undo(self, item):
        self.store.change_items([ItemChange.undo(item, self.store.now())])

    def ask(self, *requests):
        """The replies, which must be the same from the running replica and from a new one."""
        self.running = self.running or self.stack.enter_context(engine_on(self.store, "cpu"))
        self.running.refresh()
        with engine_on(self.store, "cpu") as fresh:
            replies, again = self.running.answer(requests), fresh.answer(requests)
        assert repr(replies) == repr(again)
        return replies

    def shown(self, item):
        return self.fields(*self.ask(Describe(item)))

    @staticmethod
    def fields(reply):
        """An item's title and attributes in one dictionary, or None if it is unknown or hidden."""
        if isinstance(reply, NotFoundError):
            return None
        title = {"title": reply["title"]} if reply["title"] else {}
        return title | {name: "|".join(values) for name, values in reply["attributes"].items()}


@pytest.fixture
def site(tmp_path, small_log, template):
    with ExitStack() as stack:
        yield Site(tmp_path, small_log, template, stack)
