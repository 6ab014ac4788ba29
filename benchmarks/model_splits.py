"""The splits that the models are compared on, each as a corpus and its test rows."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kni.model.data.graph import Graph, Rows
from kni.offline.data.corpus import Corpus
from kni.offline.job import Inputs
from kni.offline.read import ReadOptions
from kni.offline.read.parsed import numbered

from .public_data import QUIET, inputs_of, rows_to_test

_LAST_ROWS = 5


@dataclass(frozen=True)
class Split:
    corpus: Corpus
    """The training rows, and the validation rows beside them."""
    served: Graph
    """What the trained model is given to rank from."""
    test: Rows


def random_ml_100k(data: Path, reach: int) -> Split:
    """Every rating is a click, and each row goes 8:1:1 at random."""
    folder = str(data / "ml-100k")
    corpus = Inputs([folder], kg=folder, options=ReadOptions(rating_column="none")).read(
        reach, QUIET
    )
    rows = replace(corpus.graph.rows, times=np.zeros(len(corpus.graph.rows)))
    part = np.digitize(np.random.default_rng(0).random(len(rows)), [0.8, 0.9])
    graph = replace(corpus.graph, rows=rows[part == 0])
    return Split(replace(corpus, graph=graph, validation=rows[part == 1]), graph, rows[part == 2])


def last_of_ml_100k(data: Path, reach: int, *, shuffled: bool = False) -> Split:
    """Each user's last five ratings test, and the five before validate. Four stars is a like.

    With `shuffled`, the times are permuted among each user's rows that the model sees.
    """
    folder = str(data / "ml-100k")
    corpus = Inputs([folder], kg=folder).read(reach, QUIET)
    graph, rows = corpus.graph, corpus.graph.rows
    order = np.lexsort((rows.times, rows.users))
    rows = rows[order]
    later = np.searchsorted(rows.users, rows.users, "right") - 1 - np.arange(len(rows))
    valid, test = rows[later // _LAST_ROWS == 1], rows[later < _LAST_ROWS]
    training, served = rows[later >= 2 * _LAST_ROWS], rows[later >= _LAST_ROWS]
    if shuffled:
        training, served = _shuffled(training), _shuffled(served)
    corpus = replace(corpus, graph=replace(graph, rows=training), validation=valid)
    return Split(corpus, replace(graph, rows=served), test)


def lastfm(data: Path, reach: int) -> Split:
    folder = data / "lastfm"
    corpus = replace(inputs_of(folder), social=str(folder / "social.csv")).read(reach, QUIET)
    log = rows_to_test(folder)
    users, items = log.user.among(numbered(corpus.users)), log.item.among(numbered(corpus.items))
    test = Rows.plain(users, items, log.positive, log.rated, np.zeros(len(users)))
    return Split(corpus, corpus.graph, test[items >= 0])


def _shuffled(rows: Rows) -> Rows:
    """Permutes each user's times. The rows must be in order of user and time."""
    order = np.lexsort((np.random.default_rng(0).random(len(rows)), rows.users))
    return replace(rows[order], times=rows.times)
