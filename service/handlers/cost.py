"""How much work a request is for a release, so that the server can keep heavy ones apart."""

from ..release.loaded import LoadedRelease
from ..requests import COST_OF_SHARED_SCAN, Recommend, Request, Score
from ..scoring.stages import retrieval_depth

# Costs are counted in items scored by an inner product.
_ITEMS_SCANNED_PER_COST = 250
_COST_OF_RERANKED_PAIR = 100
_COST_OF_RANKED_PAIR = 3
_COST_OF_OWN_ITEMS = 200


def model_cost(loaded: LoadedRelease, request: Request) -> int:
    """The work that `request.cost` leaves out, because it depends on the release."""
    own_items = _COST_OF_OWN_ITEMS * len(request.users) if loaded.side.repeat_head else 0
    return own_items + _ranking_cost(loaded, request)


def _ranking_cost(loaded: LoadedRelease, request: Request) -> int:
    pair_cost = _COST_OF_RERANKED_PAIR if loaded.manifest.reranker else 0
    pair_cost += _COST_OF_RANKED_PAIR if loaded.manifest.ranker else 0
    if isinstance(request, Score):
        return pair_cost * len(request.items)
    if not isinstance(request, Recommend):
        return 0
    if request.candidates is not None:
        return pair_cost * len(request.candidates)
    depth = retrieval_depth(loaded, request)
    # Any filter or rule may turn out to be one that the index leaves to the exact search.
    is_plain = not (request.filter or request.boost or request.at_most)
    if loaded.index and loaded.index.places(depth, float(is_plain)) == depth:
        return pair_cost * depth
    scan = min(len(loaded.catalogue) // _ITEMS_SCANNED_PER_COST, COST_OF_SHARED_SCAN)
    return scan + pair_cost * depth
