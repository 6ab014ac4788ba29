"""Textbook baselines for timed logs. They count, and have nothing to train."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_matrix

from kni.common.iterables import paged

from .timed_tasks import CART, PURCHASE, K, Log, Query, Recommender

_TRENDING_DAYS = 7
_HABIT_DAYS = 60
_TIE_BREAK = 1e-3
_QUERIES_PER_STEP = 128

Scores = Callable[[Sequence[Query]], NDArray[np.float32]]
"""Maps queries to scores of shape (queries, items)."""


def ranking(fit: Callable[[Log], Scores], *, without_seen: bool = False) -> Recommender:
    """Ranks the training items by a baseline's scores, without the cart. Trends break ties."""

    def recommend(log: Log, queries: Sequence[Query]) -> list[list[int]]:
        scores, seen, lists = fit(log), _by_user(log, np.ones(log.cut)), list[list[int]]()
        prior = _TIE_BREAK * _item_totals(log, _decayed(log, _TRENDING_DAYS))
        prior[log.trained_items :] = -np.inf
        for batch in paged(queries, _QUERIES_PER_STEP):
            table = scores(batch) + prior
            for row, query in enumerate(batch):
                table[row, list(query.cart)] = -np.inf
            if without_seen:
                table[seen[_users(batch)].nonzero()] = -np.inf
            lists += torch.as_tensor(table).topk(K).indices.tolist()
        return lists

    return recommend


def popularity(log: Log) -> Scores:
    counts = np.bincount(log.items[: log.cut], minlength=len(log.item_ids)).astype(np.float32)
    return lambda queries: np.tile(counts, (len(queries), 1))


def trending(log: Log) -> Scores:
    totals = _item_totals(log, _decayed(log, _TRENDING_DAYS))
    return lambda queries: np.tile(totals, (len(queries), 1))


def transitions(log: Log) -> Scores:
    """How often each item came straight after the user's latest one."""
    order = np.argsort(log.users[: log.cut], kind="stable")
    users, items, size = log.users[order], log.items[order], len(log.item_ids)
    same = users[1:] == users[:-1]
    counts = _sums(np.ones(same.sum()), items[:-1][same], items[1:][same], size, size)
    latest = items[np.append(~same, True)]
    return lambda queries: counts[latest[_users(queries)]].toarray()


def own_purchases(log: Log) -> Scores:
    own = _by_user(log, _decayed(log, _HABIT_DAYS))
    return lambda queries: own[_users(queries)].toarray()


def co_occurrence(log: Log) -> Scores:
    """The sum of each item's cosines with the cart's items, over the baskets that hold them."""
    ids, baskets = np.unique(log.baskets[: log.cut], return_inverse=True)
    items = log.items[: log.cut]
    unit = _sums(np.bincount(items)[items] ** -0.5, baskets, items, len(ids), len(log.item_ids))
    by_item = unit.T.tocsr()

    def scores(queries: Sequence[Query]) -> NDArray[np.float32]:
        carts = np.array([query.cart for query in queries])
        rows = np.repeat(np.arange(len(carts)), carts.shape[1])
        chosen = _sums(np.ones(carts.size), rows, carts.ravel(), len(carts), len(log.item_ids))
        cosines = (chosen @ by_item @ unit).toarray()
        cosines[rows, carts.ravel()] = 0
        return cosines

    return scores


def own_and_co_occurrence(log: Log) -> Scores:
    own, together = own_purchases(log), co_occurrence(log)
    return lambda queries: _scaled(own(queries)) + _scaled(together(queries))


def latest_items(
    log: Log, queries: Sequence[Query], *, cart_first: bool = False
) -> list[list[int]]:
    """The user's items, latest first. `cart_first` begins with those still in the cart."""
    lists: list[list[int]] = []
    for query in queries:
        rows = np.flatnonzero(log.users[: query.known_rows] == query.user)
        items, events = log.items[rows].tolist(), log.events[rows].tolist()
        latest: list[int] = list(dict.fromkeys(reversed(items)))
        if cart_first:
            state = {i: e for i, e in zip(items, events, strict=True) if e in (CART, PURCHASE)}
            latest.sort(key=lambda item, state=state: state.get(item) != CART)
        lists.append(latest[:K])
    return lists


def _users(queries: Sequence[Query]) -> NDArray[np.int64]:
    return np.array([query.user for query in queries], np.int64)


def _decayed(log: Log, half_life_days: float) -> NDArray[np.floating]:
    times = log.times[: log.cut]
    return 0.5 ** ((times[-1] - times) / (half_life_days * 86_400))


def _scaled(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    return scores / scores.max(axis=-1, keepdims=True).clip(min=1e-9)


def _item_totals(log: Log, weights: NDArray[np.floating]) -> NDArray[np.float32]:
    return _scaled(np.bincount(log.items[: log.cut], weights, len(log.item_ids)).astype(np.float32))


def _by_user(log: Log, weights: NDArray[np.floating]) -> csr_matrix:
    users, items = log.users[: log.cut], log.items[: log.cut]
    return _sums(weights, users, items, len(log.user_ids), len(log.item_ids))


def _sums(
    values: NDArray[np.floating],
    rows: NDArray[np.integer],
    columns: NDArray[np.integer],
    height: int,
    width: int,
) -> csr_matrix:
    return csr_matrix((values.astype(np.float32), (rows, columns)), (height, width))
