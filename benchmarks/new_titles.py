"""How well items that are added by their title alone are recommended, and how often.

    OMP_NUM_THREADS=1 python -m benchmarks.new_titles DATA beauty toys

A tenth of the items is left out of training at a time, and then added through the engine.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfVectorizer

from kni.common.iterables import paged
from kni.offline.evaluation.metrics import ndcg
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.job import Inputs
from kni.offline.training.train import TrainConfig
from kni.service.release.text_encoding import TextEncoding
from kni.service.requests import Recommend
from kni.service.store_engine import StoreEngine
from kni.store.live.item_change import ItemChange

from .cold_start import folds_of, read_rows, write_rows
from .public_data import train_quietly
from .timed_splits import split_folder

_K = 10
_SAMPLE = 4000
_RECENCY = 0.7

Values = dict[str, list[Any]]


class Fold:
    def __init__(self, folder: Path, new: set[str]) -> None:
        self.items, rows = read_rows(folder / "items.csv"), read_rows(folder / "train.csv")
        self.new, self.titles = sorted(new), {row["item"]: row["title"] for row in self.items}
        self.train = [row for row in rows if row["item"] not in new]
        self.histories, self.earlier = (
            defaultdict[str, list[str]](list),
            defaultdict[str, list[str]](list),
        )
        for row in rows:
            (self.earlier if row["item"] in new else self.histories)[row["user"]].append(
                row["item"]
            )
        later = read_rows(folder / "later.csv")
        self.next = {r["user"]: r["item"] for r in later if r["user"] in self.histories}

    def profile_lists(self, users: Sequence[str], decay: float, *, ever: bool) -> list[list[str]]:
        """The cosine between a title and the sum of the user's, each `decay` times the next."""
        numbers = {item: number for number, item in enumerate(self.titles)}
        titles: Any = TfidfVectorizer(sublinear_tf=True).fit_transform(self.titles.values())
        cells = [
            (decay**age, row, numbers[item])
            for row, user in enumerate(users)
            for age, item in enumerate(reversed(self.histories[user]))
        ]
        weights, *places = np.array(cells).T
        profiles: Any = (
            csr_array(
                (weights, (places[0].astype(int), places[1].astype(int))),
                (len(users), len(numbers)),
            )
            @ titles
        )
        scores: NDArray[Any] = (profiles @ titles[[numbers[i] for i in self.new]].T).toarray()
        ranked = ([self.new[n] for n in np.argsort(-row)[: 10 * _K]] for row in scores)
        return [
            [item for item in own if ever or item not in self.earlier[user]][:_K]
            for user, own in zip(users, ranked, strict=True)
        ]


def _lists(engine: StoreEngine, requests: Sequence[Recommend]) -> list[list[str]]:
    replies = (reply for page in paged(requests, 64) for reply in engine.ask(page))
    return [[entry["item"] for entry in reply["items"]] for reply in replies]


def _ndcgs(lists: Sequence[Sequence[str]], wanted: Sequence[set[str]]) -> list[float]:
    hits = [[item in own for item in listed] for listed, own in zip(lists, wanted, strict=True)]
    return ndcg(np.array(hits), np.array([len(own) for own in wanted]), _K).tolist()


def _among_new(engine: StoreEngine, fold: Fold) -> Values:
    new, values = set(fold.new), Values()
    upcoming = {user: {item} for user, item in fold.next.items() if item in new}
    at_any_time = {u: {*fold.earlier[u], *upcoming.get(u, ())} for u in list(fold.next)[::3]}
    for task, wanted in {"next": upcoming, "ever": at_any_time}.items():
        users, ever = [user for user in wanted if wanted[user]], task == "ever"
        requests = [
            Recommend(user, _K, filter=["launch:new"], exclude=[] if ever else fold.earlier[user])
            for user in users
        ]
        lists = {
            "TF-IDF": fold.profile_lists(users, 1, ever=ever),
            "TF-IDF, recent first": fold.profile_lists(users, _RECENCY, ever=ever),
            "kni": _lists(engine, requests),
        }
        for name, listed in lists.items():
            values[f"{task}: {name}"] = _ndcgs(listed, [wanted[user] for user in users])
    return values


def _measure(fold: Fold, settings: Mapping[str, Any], text_model: str | None) -> Values:
    new, now = set(fold.new), time.time()
    users = np.random.default_rng(0).permutation(list(fold.next))[:_SAMPLE].tolist()
    requests = [Recommend(user, _K, exclude=fold.earlier[user]) for user in users]
    wanted = [{fold.next[user]} for user in users]
    with tempfile.TemporaryDirectory() as scratch:
        log = write_rows(Path(scratch, "log.csv"), fold.train)
        items = write_rows(
            Path(scratch, "items.csv"), [r for r in fold.items if r["item"] not in new]
        )
        inputs, config = (
            Inputs([log], items=items, text_model=text_model),
            TrainConfig.of("kni", settings),
        )
        with scratch_engine(train_quietly(inputs, config, Path(scratch, "bundle"))) as engine:
            before = _lists(engine, requests)
            # Training never saw the attribute, so it serves only as a filter.
            changes = [
                ItemChange(i, fold.titles[i], {"launch": ["new"]}, None, now) for i in fold.new
            ]
            engine.store.change_items(changes)
            engine.refresh()
            TextEncoding(engine.store).catch_up(engine.active.syncs)
            after, values = _lists(engine, requests), _among_new(engine, fold)
    counts = np.array([len(new.intersection(listed)) for listed in after])
    shown = {item for listed in after for item in listed}
    return values | {
        "whole catalogue, before": _ndcgs(before, wanted),
        "whole catalogue, after": _ndcgs(after, wanted),
        "their share of next events": [fold.next[user] in new for user in users],
        "their share of places": (counts / _K).tolist(),
        "lists that are mostly new": (counts > _K / 2).tolist(),
        "new items in some list": [item in shown for item in new],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--work", type=Path, default=Path(".bench/timed"))
    parser.add_argument("--folds", type=int, default=3)
    parser.add_argument("--valid", action="store_true", help="use the validation rows")
    parser.add_argument("--text-model")
    given = parser.parse_args()
    for name in given.sets:
        folder = split_folder(name, given.data, given.work, valid=given.valid)
        pooled: Values = defaultdict(list)
        for new in folds_of((row["item"] for row in read_rows(folder / "items.csv")), given.folds):
            # Validation chooses these two anyway, and giving them saves two trainings.
            measured = _measure(Fold(folder, new), {"order": True, "text": True}, given.text_model)
            for label, values in measured.items():
                pooled[label] += values
        for label, values in pooled.items():
            print(f"{name:8}{label:30}{np.mean(values):.4f} over {len(values):,}", flush=True)


if __name__ == "__main__":
    main()
