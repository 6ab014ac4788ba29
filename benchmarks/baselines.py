"""Popularity, ALS and EASE: tuned on validation rows, then measured as `kni evaluate` measures."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from implicit.cpu.als import AlternatingLeastSquares
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from kni.model.data.graph import Graph, Rows
from kni.model.data.ragged import Ragged
from kni.model.nn.sparse import matrix
from kni.offline.data.holdout import split
from kni.offline.evaluation.metrics import auc, click_metrics, ranking_metrics
from kni.offline.read.parsed import numbered

from .public_data import LIST_LENGTHS, QUIET, inputs_of, rows_to_test

ALS_ITERATIONS = 15
_USERS_PER_STEP = 512
_MAX_TUNING_USERS = 6000

Scores = Callable[[NDArray[np.integer]], NDArray[Any]]
"""Maps user numbers, of shape (users,), to scores of shape (users, items)."""


@dataclass(frozen=True)
class Baseline:
    fit: Callable[..., Scores]
    """Takes a graph, and a value from each line of the grid."""
    grid: Mapping[str, Sequence[float]]
    """Searched by hill climbing, one setting at a time, from the first value of each."""


def _popularity(graph: Graph, days: float) -> Scores:
    scores = np.log1p(graph.clicks(days * 86_400))
    return lambda users: np.tile(scores.astype(np.float32), (len(users), 1))


def fit_als(likes: csr_matrix, factors: int, threads: int, **settings: float) -> Any:
    # implicit has threads of its own, and asks that BLAS start none inside them.
    with threadpool_limits(1, "blas"):
        options: dict[str, Any] = {"iterations": ALS_ITERATIONS, "random_state": 0, **settings}
        model = AlternatingLeastSquares(factors, num_threads=threads, **options)
        model.fit(likes, show_progress=False)
    return model


def likes_matrix(graph: Graph) -> csr_matrix:
    return csr_matrix(matrix(graph.likes, graph.items), copy=True)


def _als(graph: Graph, l2_per_alpha: float, factors: int, alpha: float) -> Scores:
    settings = {"alpha": alpha, "regularization": l2_per_alpha * alpha}
    model = fit_als(likes_matrix(graph), factors, torch.get_num_threads(), **settings)
    return lambda users: model.user_factors[users] @ model.item_factors.T


def _ease(graph: Graph, l2: float) -> Scores:
    """Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019)."""
    likes = likes_matrix(graph)
    gram = torch.as_tensor((likes.T @ likes).toarray()) + l2 * torch.eye(graph.items)
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram))
    weights = (inverse / -inverse.diagonal()).fill_diagonal_(0).contiguous().numpy()
    return lambda users: likes[users] @ weights


BASELINES = {
    "popularity": Baseline(_popularity, {"days": [math.inf]}),
    "recent popularity": Baseline(_popularity, {"days": [3]}),
    "ALS": Baseline(
        _als,
        {
            "l2_per_alpha": [3, 0.1, 0.5, 1.5, 6, 12, 24],
            "alpha": [20, 1, 3, 8, 50, 120],
            "factors": [128, 64, 32, 16],
        },
    ),
    "EASE": Baseline(_ease, {"l2": [100, 30, 300, 1000]}),
}


def measure_baseline(baseline: Baseline, folder: Path) -> dict[str, float]:
    """The test metrics. Ranking and click prediction are each tuned on their own metric."""
    corpus = inputs_of(folder).read(1, QUIET)
    training, held_out = split(corpus, seed=0)
    log = rows_to_test(folder)
    # Items that only the test rows have are numbered past the catalogue, and count as missed.
    new_items = sorted(set(log.item.values) - set(corpus.items))
    users = log.user.among(numbered(corpus.users))
    items = log.item.among(numbered([*corpus.items, *new_items]))
    test = Rows.plain(users, items, log.positive, log.rated, log.time)

    @functools.cache
    def fitted(settings: tuple[float, ...]) -> Scores:
        return baseline.fit(training, *settings)

    def ndcg_of(settings: tuple[float, ...]) -> float:
        return _ranked(fitted(settings), training, held_out, _MAX_TUNING_USERS)["ndcg@10"]

    best = _search(baseline.grid, ndcg_of)
    scores = fitted(best) if training is corpus.graph else baseline.fit(corpus.graph, *best)
    metrics = _ranked(scores, corpus.graph, test) | dict(zip(baseline.grid, best, strict=True))
    if held_out.clicked.all():
        return metrics

    def auc_of(settings: tuple[float, ...]) -> float:
        return auc(_of_rows(fitted(settings), training, held_out)[:, 0], held_out.clicked)

    scores = fitted(_search(baseline.grid, auc_of))
    platt = LogisticRegression(C=1e4).fit(_of_rows(scores, training, held_out), held_out.clicked)
    return metrics | click_metrics(
        platt.predict_proba(_of_rows(scores, training, test))[:, 1], test.clicked
    )


def _search(
    grid: Mapping[str, Sequence[float]], objective: Callable[[tuple[float, ...]], float]
) -> tuple[float, ...]:
    best, cached = tuple(values[0] for values in grid.values()), functools.cache(objective)
    while True:
        start = best
        for place, values in enumerate(map(sorted, grid.values())):
            step = values.index(best[place])
            nearby = values[max(step - 1, 0) : step + 2]
            best = max(
                [best, *((*best[:place], v, *best[place + 1 :]) for v in nearby)], key=cached
            )
        if best == start:
            return best


def _of_rows(scores: Scores, graph: Graph, rows: Rows) -> NDArray[np.float64]:
    """A column of scores, with 0 for a user or an item that the graph lacks."""
    found = np.zeros((len(rows), 1))
    for start in range(0, graph.users, _USERS_PER_STEP):
        users = np.arange(start, min(start + _USERS_PER_STEP, graph.users))
        inside = (rows.users >= start) & (rows.users <= users[-1]) & (rows.items < graph.items)
        found[inside, 0] = scores(users)[rows.users[inside] - start, rows.items[inside]]
    return found


def _ranked(scores: Scores, graph: Graph, rows: Rows, limit: int | None = None) -> dict[str, float]:
    liked = graph.personal(rows[rows.clicked])
    targets = Ragged.of_pairs(liked.users, liked.items, graph.users)
    users = np.random.default_rng(0).permutation(np.flatnonzero(targets.lengths))[:limit]
    parts: list[NDArray[np.int64]] = []
    for batch in np.array_split(users, math.ceil(len(users) / _USERS_PER_STEP)):
        table, seen = scores(batch), graph.seen.take(batch)
        table[seen.owners(), seen.members] = -np.inf
        parts.append(torch.as_tensor(table).topk(max(LIST_LENGTHS)).indices.numpy())
    lists = np.concatenate(parts)
    hits = targets.contains(np.broadcast_to(users[:, None], lists.shape), lists)
    return ranking_metrics(lists, hits, targets.lengths[users], graph.items, LIST_LENGTHS)
