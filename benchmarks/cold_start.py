"""How well the engine serves users and items that training never saw.

    python -m benchmarks.cold_start DATA/lastfm

A tenth of the users, or of the items, is left out at a time, and metrics are pooled over the folds.
"""

import argparse
import csv
import tempfile
import time
from collections.abc import Callable, Collection, Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from kni.common.process import prepare_process
from kni.offline.evaluation.metrics import auc, ndcg
from kni.offline.evaluation.replay import scratch_engine
from kni.offline.job import Inputs
from kni.offline.training.train import TrainConfig
from kni.service.requests import Recommend, Score
from kni.service.store_engine import StoreEngine
from kni.store.live.event import Event
from kni.store.live.item_change import ItemChange

from .public_data import train_quietly

Row = dict[str, str]

_PARTS = 10
_K = 10


def read_rows(path: Path) -> list[Row]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path: Path, rows: Sequence[Row]) -> str:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return str(path)


class Files:
    def __init__(self, folder: Path) -> None:
        names = "train", "valid", "test", "kg", "items"
        self.rows = {name: read_rows(folder / f"{name}.csv") for name in names}

    def likes(self, *names: str) -> dict[str, set[str]]:
        liked: dict[str, set[str]] = {}
        for row in (row for name in names for row in self.rows[name] if row["label"] == "1"):
            liked.setdefault(row["user"], set()).add(row["item"])
        return liked

    @contextmanager
    def engine_without(self, left_out: Callable[[Row], bool]) -> Generator[StoreEngine]:
        """The default model, trained on the other rows of every file."""
        with tempfile.TemporaryDirectory() as scratch:
            train, kg, items, valid = (
                write_rows(
                    Path(scratch, f"{name}.csv"), [r for r in self.rows[name] if not left_out(r)]
                )
                for name in ("train", "kg", "items", "valid")
            )
            inputs = Inputs([train], kg=kg, items=items, valid=valid)
            bundle = train_quietly(inputs, TrainConfig.of("kni", {}), Path(scratch, "bundle"))
            with scratch_engine(bundle) as engine:
                yield engine


def folds_of(ids: Iterable[str], count: int) -> list[set[str]]:
    shuffled: list[str] = np.random.default_rng(0).permutation(sorted(ids)).tolist()
    return [set(shuffled[fold::_PARTS]) for fold in range(count)]


def _ndcgs(
    engine: StoreEngine, users: Collection[str], wanted: Mapping[str, set[str]]
) -> list[float]:
    replies = engine.ask([Recommend(user, _K) for user in sorted(users)])
    hits = [[entry["item"] in wanted[r["user"]] for entry in r["items"]] for r in replies]
    return ndcg(np.array(hits), np.array([len(wanted[r["user"]]) for r in replies]), _K).tolist()


def new_users(files: Files, folds: int, test_split: str) -> None:
    wanted, now = files.likes(test_split), time.time()
    groups = folds_of(files.likes("train").keys() & wanted.keys(), folds)
    with files.engine_without(lambda _: False) as engine:
        trained = [value for users in groups for value in _ndcgs(engine, users, wanted)]
    before: list[float] = []
    after: list[float] = []
    for users in groups:
        with files.engine_without(lambda row, users=users: row.get("user") in users) as engine:
            before += _ndcgs(engine, users, wanted)
            history = (row for row in files.rows["train"] if row["user"] in users)
            engine.record(
                [
                    Event(r["user"], r["item"], int(r["label"]), None, now, None, None, now)
                    for r in history
                ]
            )
            after += _ndcgs(engine, users, wanted)
    error = np.std(np.subtract(after, trained)) / len(after) ** 0.5 / np.mean(trained)
    print(
        f"{len(after):,} users, NDCG@{_K}: {np.mean(trained):.4f} when trained on; when left out, "
        f"{np.mean(before):.4f} as new users and {np.mean(after):.4f} after their events, which is "
        f"{np.mean(after) / np.mean(trained):.1%} (standard error {error:.1%})",
        flush=True,
    )


def _added(facts: Sequence[Row], items: Collection[str]) -> list[ItemChange]:
    attributes: dict[str, dict[str, list[str]]] = {item: {} for item in items}
    for fact in facts:
        for item, value in ((fact["head"], fact["tail"]), (fact["tail"], fact["head"])):
            if item in attributes:
                attributes[item].setdefault(fact["relation"], []).append(value)
    return [ItemChange(item, None, own, None, time.time()) for item, own in attributes.items()]


def new_items(files: Files, folds: int, test_split: str) -> None:
    """Each user ranks the new items among themselves, so that popularity is of no help."""
    known, wanted = files.likes("train"), files.likes("train", test_split)
    rng = np.random.default_rng(0)
    metrics: list[tuple[float, float, float]] = []
    for items in folds_of((row["item"] for row in files.rows["items"]), folds):

        def left_out(row: Row, items: set[str] = items) -> bool:
            return any(row.get(column) in items for column in ("item", "head", "tail"))

        pool = sorted(items)
        users = [user for user, own in known.items() if own - items and wanted[user] & items]
        with files.engine_without(left_out) as engine:
            engine.store.change_items(_added(files.rows["kg"], pool))
            replies = engine.ask([Score([user], pool) for user in users])
        for user, reply in zip(users, replies, strict=True):
            liked = np.array([item in wanted[user] for item in pool])
            top = np.lexsort((rng.random(len(pool)), -reply["scores"]))[:_K]
            metrics.append(
                (auc(reply["scores"], liked), liked[top].sum() / liked.sum(), _K / len(pool))
            )
    area, recall, chance = np.mean(metrics, axis=0)
    print(
        f"{len(metrics):,} rankings of items added by attributes alone: AUC {area:.3f} "
        f"(chance 0.5), recall@{_K} {recall:.3f} (chance {chance:.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds train, valid, test, kg and items .csv")
    parser.add_argument("--folds", type=int, choices=range(1, _PARTS + 1), default=_PARTS)
    parser.add_argument(
        "--on", choices=("test", "valid"), default="test", help="the rows to evaluate on"
    )
    arguments = parser.parse_args()
    prepare_process()
    files = Files(arguments.folder)
    new_users(files, arguments.folds, arguments.on)
    new_items(files, arguments.folds, arguments.on)


if __name__ == "__main__":
    main()
