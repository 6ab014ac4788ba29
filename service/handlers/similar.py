"""Items like a given one, by the angle between their vectors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.iterables import paged
from ..release.loaded import LoadedRelease
from ..replies import SimilarItem, SimilarItems
from ..requests import Similar
from ..search.queries import Queries
from ..search.top_k import Ranking


def similar(loaded: LoadedRelease, batch: Sequence[Similar]) -> list[SimilarItems | InputError]:
    """Answer all the requests of a batch in one pass over the catalogue."""
    catalogue = loaded.catalogue
    replies: list[SimilarItems | InputError] = []
    searches: list[tuple[Similar, int, list[SimilarItem]]] = []
    for request in batch:
        try:
            position = catalogue.require(request.item)
            loaded.eligible(tuple(request.filter))
        except InputError as error:
            replies.append(error)
            continue
        entries: list[SimilarItem] = []
        replies.append({"item": request.item, "items": entries, "release": loaded.release.id})
        if loaded.cosine_bias()[position] == 0:
            searches.append((request, position, entries))

    for group in paged(searches, loaded.search.max_queries):
        requests, positions, lists = zip(*group, strict=True)
        nearest = _nearest(loaded, requests, np.array(positions))
        for request, entries, ranking in zip(requests, lists, nearest, strict=True):
            items, cosines = (column[request.offset :].tolist() for column in ranking)
            entries += (
                SimilarItem(**catalogue.describe(item), similarity=cosine)
                for item, cosine in zip(items, cosines, strict=True)
            )
    return replies


def _nearest(
    loaded: LoadedRelease, requests: Sequence[Similar], positions: NDArray[np.intp]
) -> list[Ranking]:
    vectors, inverse_norms = loaded.catalogue.vectors, loaded.inverse_norms()
    units = vectors.project(vectors[positions] * inverse_norms[positions, None])
    unwanted = (loaded.catalogue.positions([q.item, *q.exclude]) for q in requests)
    queries = Queries(
        units,
        loaded.cosine_bias(),
        loaded.masks([tuple(request.filter) for request in requests]),
        [items[items >= 0] for items in unwanted],
        [request.offset + request.k for request in requests],
        inverse_norms,
    )

    def cosines(rows: NDArray[np.intp], items: NDArray[np.intp]) -> NDArray[np.float32]:
        return vectors.products(items, units, rows) * inverse_norms[items]

    return loaded.search.best(queries, cosines).rankings(len(requests))
