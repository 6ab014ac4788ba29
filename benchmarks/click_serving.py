"""Loads kni's click ranker and a LightGBM service in turn, scoring 100 items with context.

    python -m benchmarks.click_serving DATA

Both servers hold the training week and the first test day, and get the same requests.
"""

import json
import random
from collections.abc import Generator
from contextlib import contextmanager
from itertools import cycle, groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow

from .click_kni import Kni
from .click_lightgbm import all_features, fit
from .click_log import (
    CONTEXT,
    STEP_SECONDS,
    Table,
    add_new_items,
    as_json,
    by_step,
    read_split,
    send_events,
    split_at_day,
)
from .harness import WrkLoad, arguments, pinned_redis, served_app
from .serving import compare

_ITEMS_PER_REQUEST = 100
_DISTINCT_REQUESTS = 10_000


def _requests(train: Table) -> list[str]:
    """Each has the user and context of a real row, and items that were shown lately."""
    _, recent = split_at_day(train, -2)
    items = recent["item"].unique().to_pylist()
    rows = random.choices(as_json(recent, "user", context=CONTEXT), k=_DISTINCT_REQUESTS)
    bodies = (row | {"items": random.sample(items, _ITEMS_PER_REQUEST)} for row in rows)
    return [f"POST /score {json.dumps(body)}" for body in bodies]


@contextmanager
def _served_peer(train: Table, live: Table, later: Table, url: str, folder: Path) -> Generator[Any]:
    """It holds `train` and `live`, and must score the next step as the offline model does."""
    step, sample = next(by_step(later))
    features = all_features(pyarrow.concat_tables([train, live, sample]))
    model, path = fit(features, train), folder.absolute() / "click-peer.txt"
    folder.mkdir(parents=True, exist_ok=True)
    model.save_model(path)
    env = {"PEER_MODEL": str(path), "PEER_STORE": url, "PEER_NOW": str(step * STEP_SECONDS)}
    with served_app("benchmarks.click_peer:create_app", OMP_NUM_THREADS="1", **env) as peer:
        send_events(peer, pyarrow.concat_tables([train, live]), context=())
        pairs, scores = as_json(sample, "user", "item", context=CONTEXT), list[float]()
        for (user, context), rows in groupby(pairs, lambda row: (row["user"], row["context"])):
            body = {"user": user, "items": [row["item"] for row in rows], "context": context}
            scores += peer.json("POST", "/score", json=body)["scores"]
        offline = np.asarray(model.predict(features[-len(sample) :]))
        np.testing.assert_allclose(scores, offline, err_msg="The peer differs from its model.")
        print(f"The peer's {model.num_trees()} trees give the offline scores on {len(pairs)} rows.")
        yield peer


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("data", type=Path, help="holds the folder news")
    given = parser.parse_args()
    random.seed(0)
    train, test = read_split(given.data)
    live, later = split_at_day(test, 1)
    requests = _requests(train)
    with (
        pinned_redis() as redis,
        Kni().serving(train, redis.url) as ours,
        _served_peer(train, live, later, redis.url.replace("/0", "/1"), given.folder) as peer,
    ):
        known = set(train["item"].to_pylist())
        for _, rows in by_step(live):
            add_new_items(ours, rows, known)
            send_events(ours, rows)
        for title, connections in (("64 connections", 64), ("one connection", 1)):
            loads = {
                name: WrkLoad(server.url, cycle(requests).__next__, connections)
                for name, server in (("kni", ours), ("LightGBM + FastAPI", peer))
            }
            compare(f"score {_ITEMS_PER_REQUEST} items with context, {title}", loads, given)


if __name__ == "__main__":
    main()
