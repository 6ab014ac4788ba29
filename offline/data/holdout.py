"""Splits the rows into those for training and those held out for validation."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...model.data.graph import Graph, Rows
from ...model.data.ragged import pair_keys
from .corpus import Corpus

_SHARE = 0.1
_MAX_LATEST_ROWS = 50_000
_MAX_RANDOM_CLICKS = 10_000
_MIN_TIMED_TARGETS = 20
_MAX_RISE_IN_ODDS = 2  # The latest rows may have at most this many times the earlier click odds.


def split(corpus: Corpus, seed: int) -> tuple[Graph, Rows]:
    """The training graph and the held-out rows: `--valid`, the latest rows, or random ones."""
    graph = corpus.graph
    if graph.likes.lengths.max() < 2:
        raise InputError(
            "no user likes two items, so nothing says which items go together; "
            "train on a longer log"
        )
    if corpus.validation is not None:
        return graph, corpus.validation
    rows = graph.rows
    if graph.timed:
        share = min(_SHARE, _MAX_LATEST_ROWS / len(rows))
        training, held_out = _hold_out(graph, rows.times > np.quantile(rows.times, 1 - share))
        if _learnable(training) and _representative(training, held_out):
            return training, held_out
    if graph.ordered and not graph.labelled:
        training, held_out = _hold_out(graph, _last_steps(graph, np.random.default_rng(seed)))
        return (training, held_out) if _learnable(training) else (graph, rows[np.arange(0)])
    # All clicks of a user-item pair are held out together, or a repeat would leak the answer.
    # Impressions are held out one by one, because calibration must see repeated ones.
    keys = np.arange(len(rows)) if graph.labelled else pair_keys(rows.users, rows.items)
    units, unit_of_row = np.unique(keys, return_inverse=True)
    share = min(_SHARE, _MAX_RANDOM_CLICKS / np.count_nonzero(rows.clicked))
    chosen = np.random.default_rng(seed).random(len(units)) < share
    training, held_out = _hold_out(graph, chosen[unit_of_row])
    return (training, held_out) if _learnable(training) else (graph, rows[np.arange(0)])


def _last_steps(graph: Graph, rng: np.random.Generator) -> NDArray[np.bool_]:
    """[rows]: the last event or basket of some users."""
    events, rows = graph.events, graph.rows
    users, steps = events.owners(), rows.entries(events.values).steps()
    last = steps == steps[events.starts[users]]
    share = min(_SHARE * len(steps), _MAX_RANDOM_CLICKS) / last.sum()
    held = np.zeros(len(rows), bool)
    held[events.values[last & (rng.random(graph.users) < share)[users]]] = True
    return held


def _hold_out(graph: Graph, held: NDArray[np.bool_]) -> tuple[Graph, Rows]:
    return replace(graph, rows=graph.rows[~held]), graph.rows[held]


def _representative(training: Graph, latest: Rows) -> bool:
    """False if the latest rows nearly all have no history, or are clicks without impressions."""
    users = latest.users[latest.clicked]
    firsts = np.count_nonzero(training.likes.lengths[np.unique(users)] == 0)
    if len(users) - firsts < _MIN_TIMED_TARGETS:
        return False
    if not training.rows.has_negatives:
        return True
    before, after = training.rows.clicked.mean(), latest.clicked.mean()
    return bool(after * (1 - before) <= _MAX_RISE_IN_ODDS * before * (1 - after))


def _learnable(graph: Graph) -> bool:
    return bool(graph.likes.lengths.max() >= 2)
