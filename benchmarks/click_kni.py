"""Trains kni on impressions with its command, and replays later ones through its server."""

import subprocess
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from kni.store.bundle.folder import Bundle
from tests.support.processes import KNI, environment

from .click_log import CONTEXT, Table, add_new_items, as_json, by_step, post, send_events
from .harness import pinned_redis, served


@dataclass(frozen=True)
class Kni:
    """The default settings, apart from these."""

    context: tuple[str, ...] = CONTEXT
    config: str = ""
    """The text of a TOML file of settings."""

    @contextmanager
    def serving(self, train: Table, store_url: str) -> Generator[Any]:
        """A server for a model that is trained now, so that it is never out of date."""
        with tempfile.TemporaryDirectory() as scratch:
            log, config, out = (Path(scratch, name) for name in ("train.csv", "kni.toml", "bundle"))
            pyarrow.csv.write_csv(train, log)
            config.write_text(self.config)
            options = ["--context", ",".join(self.context)] if self.context else []
            command = [*KNI, "train", log, *options, "--config", config, "--out", out]
            subprocess.run(command, env=environment(), check=True)
            with served(Bundle.open(out), store_url) as server:
                yield server

    def __call__(self, train: Table, test: Table) -> np.ndarray:
        known, scores = set(train["item"].to_pylist()), list[float]()
        with pinned_redis() as redis, self.serving(train, redis.url) as server:
            for _, rows in by_step(test):
                add_new_items(server, rows, known)
                pairs = as_json(rows, "user", "item", context=self.context)
                for reply in post(server, "/score", "pairs", pairs):
                    scores += reply["scores"]
                send_events(server, rows, self.context)
        return np.array(scores)
