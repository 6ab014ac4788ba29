"""What is asked of a recommender on a split of a timed log, and how its lists are scored."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.csv
from numpy.typing import NDArray

from kni.offline.evaluation.metrics import ndcg

K = 10
CART, PURCHASE = "cart", "buy"
_CART_SIZE = 3
_BASKET_SIZES = range(5, 51)
_MAX_CARTS = 2000


@dataclass(frozen=True)
class Log:
    """The rows of train.csv and then of later.csv, in order of time.

    Users and items are numbered as they first appear, so those of training come first.
    """

    folder: Path
    user_ids: list[str]
    item_ids: list[str]
    users: NDArray[np.int32]
    items: NDArray[np.int32]
    times: NDArray[np.int64]
    baskets: NDArray[np.int64]
    events: NDArray[np.object_]
    cut: int
    """The number of training rows."""

    @classmethod
    def read(cls, folder: Path) -> "Log":
        options = pyarrow.csv.ConvertOptions(
            column_types={"user": "string", "item": "string"},
            include_columns=["user", "item", "timestamp", "basket", "event"],
            include_missing_columns=True,
        )
        files = (folder / "train.csv", folder / "later.csv")
        parts = [pyarrow.csv.read_csv(file, convert_options=options) for file in files]
        table = pyarrow.concat_tables(parts)
        users, items = (table[c].combine_chunks().dictionary_encode() for c in ("user", "item"))
        return cls(
            folder,
            users.dictionary.to_pylist(),
            items.dictionary.to_pylist(),
            users.indices.to_numpy(),
            items.indices.to_numpy(),
            table["timestamp"].to_numpy(),
            table["basket"].to_numpy(),
            table["event"].to_numpy(),
            len(parts[0]),
        )

    @property
    def later(self) -> range:
        return range(self.cut, len(self.users))

    @property
    def trained_users(self) -> int:
        return int(self.users[: self.cut].max()) + 1

    @property
    def trained_items(self) -> int:
        return int(self.items[: self.cut].max()) + 1


class Query(NamedTuple):
    user: int | None
    wanted: Sequence[int]
    known_rows: int
    """A recommender may use this many of the log's rows."""
    cart: Sequence[int] = ()


Task = Callable[[Log], list[Query]]
Recommender = Callable[[Log, Sequence[Query]], list[list[int]]]
"""Gives at most K items for each query, best first."""


def next_items(log: Log) -> list[Query]:
    return [Query(int(log.users[row]), [int(log.items[row])], log.cut) for row in log.later]


def _later_baskets(log: Log) -> dict[tuple[int, int], list[int]]:
    """The items of each basket and its user, in order of time."""
    baskets: dict[tuple[int, int], list[int]] = defaultdict(list)
    for row in log.later:
        baskets[int(log.baskets[row]), int(log.users[row])].append(int(log.items[row]))
    return baskets


def next_baskets(log: Log) -> list[Query]:
    """Each known customer's first basket after the cut."""
    first: dict[int, Query] = {}
    for (_, user), items in _later_baskets(log).items():
        first.setdefault(user, Query(user, items, log.cut))
    known = log.trained_users
    return [query for user, query in first.items() if user < known]


def carts(log: Log) -> list[Query]:
    """A few of a basket's known items, drawn at random, are the cart. The rest are wanted."""
    rng, known, queries = np.random.default_rng(0), log.trained_items, list[Query]()
    for (_, user), basket in sorted(_later_baskets(log).items()):
        items = [item for item in basket if item < known]
        if len(items) in _BASKET_SIZES:
            items = rng.permutation(items).tolist()
            queries.append(Query(user, items[_CART_SIZE:], log.cut, items[:_CART_SIZE]))
    return [queries[n] for n in rng.permutation(len(queries))[:_MAX_CARTS].tolist()]


def visitors_carts(log: Log) -> list[Query]:
    return [query._replace(user=None) for query in carts(log)]


def purchases(log: Log) -> list[Query]:
    """Each later purchase, from the events of earlier seconds, so not from its own order."""
    return [
        Query(int(log.users[n]), [int(log.items[n])], int(log.times.searchsorted(log.times[n])))
        for n in log.later
        if log.events[n] == PURCHASE
    ]


def mean_ndcg(lists: Sequence[Sequence[int]], queries: Sequence[Query]) -> float:
    hits = np.zeros((len(queries), K), bool)
    for row, (items, query) in enumerate(zip(lists, queries, strict=True)):
        hits[row, : len(items)] = [item in query.wanted for item in items]
    return float(ndcg(hits, np.array([len(query.wanted) for query in queries]), K).mean())
