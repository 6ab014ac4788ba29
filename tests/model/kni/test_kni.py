"""The default model's fast paths against the plain mathematics."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

from kni.model.data.graph import Graph, Rows
from kni.model.data.ragged import Ragged
from kni.model.kni.model import Kni
from kni.model.kni.settings import KniSettings
from kni.model.nn.sparse import dots, normalize, pool, row_numbers
from kni.model.predictor import Predictor

seeds = st.integers(0, 2**16)


@given(seeds)
def test_sparse_products_and_their_gradients_equal_dense_ones(seed):
    torch.manual_seed(seed)
    sparse = random_array((5, 7), density=0.4, format="csr", dtype=np.float32, rng=seed)
    dense, entries = torch.tensor(sparse.toarray()), (row_numbers(sparse), sparse.indices)
    left, right = torch.randn(5, 3, requires_grad=True), torch.randn(7, 3, requires_grad=True)
    for fast, plain in [
        (pool(sparse, right) * left, dense @ right * left),
        (dots(sparse, left, right), (left @ right.T)[entries]),
        (
            normalize(left @ right.T, 0.75),
            (p := left @ right.T) / p.norm(dim=1, keepdim=True) ** 0.75,
        ),
    ]:
        torch.testing.assert_close(fast, plain)
        weights = torch.randn_like(plain)
        grads = (torch.autograd.grad(output, (left, right), weights) for output in (fast, plain))
        torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@torch.no_grad()
@given(seeds)
def test_a_score_is_the_sum_over_all_pairs_of_the_two_neighbourhoods(seed):
    """Eq. 14, with the item's side as listed in the bundle and the user's as its equation says."""
    rng, users, items, entities = np.random.default_rng(seed), 6, 9, 3
    torch.manual_seed(seed)
    clicks = (
        rng.integers(users, size=40, dtype=np.int32),
        rng.integers(items, size=40, dtype=np.int32),
    )
    rows = Rows.plain(*clicks, np.ones(40, bool), np.zeros(40, bool), np.zeros(40))
    heads, tails = rng.integers(items, size=12), items + np.arange(12) % entities
    links = Ragged.of_pairs(np.r_[heads, tails], np.r_[tails, heads], items + entities)
    graph = Graph(users, items, rows, links, relations=1)
    model = Kni(graph, KniSettings(dim=4, temperature=0.5))
    predictor = Predictor(model, graph)
    tables, user, item = predictor.tables, clicks[0][:1], clicks[1][1:2]

    liked = tables.history_vectors[graph.likes.take(user).members].float()
    alpha = torch.ones(len(liked))
    alpha /= 0.5 * (alpha @ liked).norm()
    around = tables.neighbours.take(item)
    literal = sum(
        float(alpha_i * beta_j * x_i @ tables.nodes[j])
        for alpha_i, x_i in zip(alpha, liked, strict=True)
        for beta_j, j in zip(around.values, around.members, strict=True)
    )
    assert predictor.logits(user, item)[0] == pytest.approx(
        literal + float(tables.bias[item[0]]), abs=1e-3
    )
