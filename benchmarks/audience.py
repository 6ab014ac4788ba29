"""Measures how many of an item's later buyers `kni audience` finds, against simple rules.

    python -m benchmarks.audience DATA [--logs cj retailrocket] [--valid]

It shares its splits and its trained models with `benchmarks.timed_logs`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kni.common.iterables import paged
from kni.common.process import prepare_process
from kni.service.bundle_engine import BundleEngine
from kni.service.requests import ScoreUsers
from kni.store.bundle.folder import Bundle

from .cells import markdown
from .timed_kni import Kni
from .timed_splits import split_folder
from .timed_tasks import PURCHASE, Log

TOP = 100
_MAX_ITEMS = 500
_USERS_PER_REQUEST = 200
_RECENT_SECONDS = 30 * 86_400
# Each log has a model, and the fewest later buyers that an item needs in order to be measured.
_LOGS = {"cj": (Kni(), 10), "retailrocket": (Kni(goal=PURCHASE), 1)}

_ByItemAndUser = NDArray[Any]


def measure(log: Log, bundle: Path, min_buyers: int) -> dict[str, list[float | None]]:
    """Each method's mean recall among all later buyers, and among those new to the item."""
    is_later = np.arange(len(log.users)) >= log.cut
    known = (log.users < log.trained_users) & (log.items < log.trained_items)
    bought = is_later & known & np.array([event in (None, PURCHASE) for event in log.events])
    pairs = np.unique(np.stack([log.items[bought], log.users[bought]]), axis=1)
    items = np.flatnonzero(np.bincount(pairs[0]) >= min_buyers)
    items = np.random.default_rng(0).permutation(items)[:_MAX_ITEMS]

    def events_by_user(rows: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(log.users[rows], minlength=log.trained_users)

    buyers = np.array([events_by_user(bought & (log.items == item)) for item in items]) > 0
    earlier = np.array([events_by_user(~is_later & (log.items == item)) for item in items])
    recent = events_by_user(~is_later & (log.times > log.times[log.cut - 1] - _RECENT_SECONDS))
    scores, priorities = _asked(log, bundle, items)
    methods = {
        "the most active customers": events_by_user(~is_later),
        "the most active in the last 30 days": recent,
        "its most frequent customers, then the most active lately": earlier
        + recent / (recent.max() + 1),
        "kni's score alone": scores,
        "`kni audience`": priorities,
    }
    print(f"{log.folder}: {len(items)} items, {log.trained_users:,} users")
    new = earlier == 0
    return {
        name: [_recall(keys, buyers), _recall(np.where(new, keys, -np.inf), buyers & new)]
        for name, keys in methods.items()
    }


def _asked(log: Log, bundle: Path, items: NDArray[np.intp]) -> list[_ByItemAndUser]:
    """The requests that `kni audience` makes, with all the items sharing each page of users."""
    engine = BundleEngine(Bundle.open(bundle), "cpu")
    pages = [
        engine.ask([ScoreUsers(users, log.item_ids[item]) for item in items])
        for users in paged(log.user_ids[: log.trained_users], _USERS_PER_REQUEST)
    ]
    return [
        np.hstack([[reply[field] for reply in page] for page in pages])
        for field in ("scores", "log_priorities")
    ]


def _recall(keys: _ByItemAndUser, buyers: _ByItemAndUser) -> float:
    top = np.argsort(-np.broadcast_to(keys, buyers.shape), kind="stable")[:, :TOP]
    found, totals = np.take_along_axis(buyers, top, axis=1).sum(axis=1), buyers.sum(axis=1)
    return float(np.mean(found[totals > 0] / totals[totals > 0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("--logs", nargs="+", choices=_LOGS, default=list(_LOGS))
    parser.add_argument("--work", type=Path, default=Path(".bench/timed"))
    parser.add_argument("--valid", action="store_true", help="on validation rows")
    given = parser.parse_args()
    prepare_process()
    for name in given.logs:
        model, min_buyers = _LOGS[name]
        folder = split_folder(name, given.data, given.work, valid=given.valid)
        model.train(folder)
        results = measure(Log.read(folder), model.bundle(folder), min_buyers)
        print(markdown([f"{name}, recall@{TOP}", "All buyers", "First-time buyers"], results))


if __name__ == "__main__":
    main()
