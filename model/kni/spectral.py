"""A spectral start, which leaves gradient descent a few epochs of work in place of a hundred."""

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ..data.graph import Graph
from ..nn.sparse import matrix, normalize, row_numbers, weighted_sums, with_data

_SWEEPS = 2
_ITEM_DAMPING = 0.3
_CIRCLE_WEIGHT = 10
_MAX_FRIENDS = 50
_MAX_LIKES_OF_FRIEND = 50


def spectral_start(source: Graph, facts: csr_array, dim: int, *, friends: bool) -> Tensor:
    """Unit item vectors from the top singular vectors of the degree-normalised graph.

    An entity counts as one more user, who likes the items that are linked to it, and so does
    each user's circle of friends.
    """
    parts = [matrix(source.likes, source.items), facts.T]
    if friends and source.friends:
        everyone = np.arange(source.users)
        circles = source.friends.take(everyone, _MAX_FRIENDS)
        weights = _CIRCLE_WEIGHT * circles.lengths[circles.owners()] ** -0.5
        likes = matrix(source.likes.take(everyone, _MAX_LIKES_OF_FRIEND), source.items)
        parts.append(matrix(circles, source.users, weights) @ likes)
    graph = csr_array(vstack(parts, format="csr"))
    by_row, by_item = (graph.sum(axis=1) + 1) ** -0.5, (graph.sum(axis=0) + 1) ** -_ITEM_DAMPING
    graph = with_data(graph, graph.data * by_row[row_numbers(graph)] * by_item[graph.indices])
    transposed = graph.T.tocsr()
    vectors = weighted_sums(transposed, weighted_sums(graph, torch.randn(graph.shape[1], dim)))
    for _ in range(_SWEEPS):
        # Orthonormal through the small Gram matrix, which is far cheaper than a QR.
        squares, rotation = torch.linalg.eigh((vectors.T @ vectors).double())
        whitening = rotation * squares.rsqrt().where(squares > 1e-6 * squares[-1], 0)
        vectors = weighted_sums(transposed, weighted_sums(graph, vectors @ whitening.float()))
    return normalize(vectors)
