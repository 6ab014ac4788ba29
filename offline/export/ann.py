"""Gives a large catalogue an index, if one proves good enough on the model's own users."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...model.predictor import Predictor
from ...store.bundle.manifest import Indexing

EXACT_UP_TO = 100_000
"""Catalogues of this many items or fewer never get an index."""

_USERS = 500
# This is above the promised 0.99, to allow for sampling error.
_MIN_RECALL = 0.995
_PROBES = (4, 8, 16, 32, 64, 128)


def index_for(predictor: Predictor) -> tuple[NDArray[Any], Indexing] | None:
    """The index with the fewest probes that find nearly all of the exact top ten."""
    graph, seed = predictor.graph, predictor.model.settings.seed
    if graph.items <= EXACT_UP_TO or predictor.model.reranker:
        return None
    from ...service.search.ann import AnnIndex, build_index  # FAISS is slow to import.

    vectors, bias = predictor.tables.vectors.cpu().numpy(), predictor.bias.cpu().numpy()
    serialised = build_index(vectors, bias, seed)
    users = np.random.default_rng(seed).permutation(np.flatnonzero(graph.likes.lengths))[:_USERS]
    # A user's own items are never found through the index.
    queries, exact = (
        predictor.encode_users(users)[0].cpu().numpy(),
        predictor.top(users, 10, unseen=True),
    )
    seen = graph.seen.take(users)
    excluded = np.split(seen.members, seen.starts[1:-1])
    for probes in _PROBES:
        picked = AnnIndex(serialised, probes, torch.get_num_threads()).candidates(queries, excluded)
        # A user for whom it finds too few gets the exact search, which is right but slow.
        answered = picked[:, 0] >= 0
        found = (exact[:, :, None] == picked[:, None, :]).any(axis=2)[answered]
        if answered.mean() > 0.9 and (recall := float(found.mean())) >= _MIN_RECALL:
            return serialised, Indexing(probes=probes, recall=recall)
    return None
