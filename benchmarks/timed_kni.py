"""Trains kni on a split of a timed log as a user would, and asks the engine that serves it."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from kni.common.iterables import paged
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.job import Inputs, run_training
from kni.offline.read import ReadOptions
from kni.offline.training.train import TrainConfig
from kni.service.requests import Recommend
from kni.service.store_engine import StoreEngine
from kni.store.bundle.folder import Bundle
from kni.store.live.event import Event
from kni.store.live.item_change import ItemChange

from .cells import Metrics
from .timed_tasks import K, Log, Query

_QUERIES_PER_BATCH = 256


@dataclass(frozen=True)
class Kni:
    """The default settings, apart from these."""

    goal: str | None = None
    hide_types: bool = False
    hide_text: bool = False
    text_model: str | None = None

    def bundle(self, folder: Path) -> Path:
        marks = {"untyped": self.hide_types, "no-text": self.hide_text, "encoded": self.text_model}
        return folder / "-".join(["kni", self.goal or "default", *filter(marks.get, marks)])

    def forget(self, folder: Path) -> None:
        """Makes `train` start again."""
        self.bundle(folder).with_suffix(".json").unlink(missing_ok=True)

    def train(self, folder: Path) -> Metrics:
        """Trains unless the folder has the bundle, and says how long the training took."""
        out, items = self.bundle(folder), folder / "items.csv"
        times = out.with_suffix(".json")
        if not (out.exists() and times.exists()):
            inputs = Inputs(
                [str(folder / "train.csv")],
                items=str(items) if items.exists() else None,
                options=ReadOptions(event_column="none" if self.hide_types else None),
                text_model=self.text_model,
            )
            config = TrainConfig.of(
                "kni", {"goal": self.goal} | ({"text": False} if self.hide_text else {})
            )
            started = time.process_time()
            run_training(inputs, config, out, "cpu")
            times.write_text(json.dumps({"training CPU seconds": time.process_time() - started}))
        return json.loads(times.read_text())

    def __call__(self, log: Log, queries: Sequence[Query]) -> list[list[int]]:
        """The rows that a query may know and training did not are first sent as live events."""
        numbers = {item: number for number, item in enumerate(log.item_ids)}
        sent, lists = log.cut, list[list[int]]()
        with scratch_engine(Bundle.open(self.bundle(log.folder))) as engine:
            for known_rows, group in groupby(queries, lambda query: query.known_rows):
                self._send(engine, log, range(sent, known_rows))
                sent = known_rows
                for batch in paged(group, _QUERIES_PER_BATCH):
                    replies = engine.ask([_request(log, query) for query in batch])
                    lists += ([numbers.get(e["item"], -1) for e in r["items"]] for r in replies)
        return lists

    def _send(self, engine: StoreEngine, log: Log, rows: range) -> None:
        """A new item joins the catalogue with its first event, as the baselines can list it too."""
        if not rows:
            return
        now = time.time()
        first_new, last_new = log.items[: rows.start].max() + 1, log.items[: rows.stop].max()
        if new := log.item_ids[first_new : last_new + 1]:
            engine.store.change_items([ItemChange(item, None, None, False, now) for item in new])
        events = [
            Event(
                log.user_ids[log.users[row]],
                log.item_ids[log.items[row]],
                label=1,
                rating=None,
                timestamp=float(log.times[row]),
                id=None,
                request_id=None,
                received=now,
                event=None if self.hide_types else log.events[row],
            )
            for row in rows
        ]
        engine.record(events)


def _request(log: Log, query: Query) -> Recommend:
    user = None if query.user is None else log.user_ids[query.user]
    return Recommend(user, K, cart=[log.item_ids[item] for item in query.cart])
