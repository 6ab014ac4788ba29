"""The ordered model's fast paths against the plain mathematics."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import random_array

from kni.model.data.graph import Graph, Rows
from kni.model.data.moments import Moments
from kni.model.data.ragged import Ragged
from kni.model.kni.item_statistics import item_statistics
from kni.model.kni.model import Kni
from kni.model.kni.settings import KniSettings
from kni.model.kni.steps import Steps
from kni.model.nn.softmax import softmax_loss
from kni.model.nn.sparse import pool_heads, row_numbers
from kni.model.predictor import Predictor

USERS, ITEMS, ROWS = 4, 12, 120
seeds = st.integers(0, 2**16)


def shopping(seed):
    """Baskets of three rows, an hour apart, of two types."""
    rng, baskets = np.random.default_rng(seed), np.arange(ROWS) // 3
    rows = Rows(
        users=rng.integers(USERS, size=ROWS, dtype=np.int32)[baskets],
        items=np.concatenate([rng.permutation(ITEMS)[:3] for _ in range(40)]).astype(np.int32),
        clicked=np.ones(ROWS, bool),
        rated=np.zeros(ROWS, bool),
        times=1e9 + 3600.0 * baskets,
        types=rng.integers(2, size=ROWS, dtype=np.uint8)[baskets],
        quantities=np.ones(ROWS, np.float32),
        baskets=baskets.astype(np.uint32) + 1,
        contexts=np.zeros((ROWS, 0), np.int16),
    )
    nothing = np.zeros(0, int)
    links = Ragged.of_pairs(nothing, nothing, ITEMS)
    return Graph(USERS, ITEMS, rows, links, relations=0, event_types=("view", "buy"))


def assert_same_with_gradients(fast, plain, inputs):
    torch.testing.assert_close(fast, plain)
    grads = (torch.autograd.grad(output, inputs) for output in (fast, plain))
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@given(seeds)
def test_pooling_by_several_heads_equals_dense_products(seed):
    torch.manual_seed(seed)
    pattern = random_array((5, 7), density=0.4, format="csr", dtype=np.float32, rng=seed)
    weights = torch.randn(2, pattern.nnz, requires_grad=True)
    table, mix = torch.randn(7, 3, requires_grad=True), torch.randn(5, 2, 3)
    dense = torch.zeros(2, 5, 7)
    dense[:, row_numbers(pattern), pattern.indices] = weights
    fast, plain = pool_heads(pattern, weights, table), (dense @ table).transpose(0, 1)
    assert_same_with_gradients((fast * mix).sum(), (plain * mix).sum(), (weights, table))


@given(seeds)
def test_each_target_competes_only_with_what_is_no_target(seed):
    torch.manual_seed(seed)
    logits, factors, addends = inputs = [
        torch.randn(shape, requires_grad=True) for shape in [(3, 8), 5, 5]
    ]
    targets, masked = torch.randperm(24)[:7].split([4, 3])
    places, weights = torch.randperm(24)[:5], torch.rand(4)
    fast = softmax_loss(logits.clone(), targets, weights, masked, (places, factors, addends))

    flat = logits.flatten()
    flat = flat.index_copy(0, places, flat[places] * factors + addends)
    others = flat.exp().index_fill(0, torch.cat([targets, masked]), 0).view(3, 8).sum(dim=1)
    losses = (1 + others[targets // 8] / flat[targets].exp()).log()
    assert_same_with_gradients(fast, losses @ weights / weights.sum(), inputs)


@torch.no_grad()
@given(seeds)
def test_a_query_is_the_sum_of_its_terms(seed):
    torch.manual_seed(seed)
    model = Kni(shopping(seed), KniSettings(dim=6)).eval()
    for parameter in model.parameters():
        parameter.normal_(std=0.4)
    inputs = Predictor(model, model.graph).inputs(model.head, model.graph.rows.users[:1])
    [terms] = model.explainer()(**inputs)
    torch.testing.assert_close(terms.sum(dim=0), model.head(**inputs).query[0], atol=1e-4, rtol=0)
    assert not terms[:-1][inputs["mask"][0] == 0].any()


@given(seeds)
def test_a_step_is_predicted_from_its_cart_and_its_past_alone(seed):
    graph = shopping(seed)
    steps = Steps(graph, None)
    sequences = steps.lesson(np.random.default_rng(seed)).sequences
    owners, wanted = steps.targets(sequences, np.arange(len(steps)))
    assert len(steps) == ROWS // 3
    for step, row in enumerate(steps.rows):
        rows, cart = graph.rows, sequences.carts[step]
        known = sequences.entries.take(slice(sequences.starts[step], sequences.stops[step]))
        basket = rows.items[rows.baskets == rows.baskets[row]]
        assert sorted([*known.items[:cart], *wanted[owners == step]]) == sorted(basket)
        past = rows.items[(rows.users == rows.users[row]) & (rows.times < rows.times[row])]
        is_visitor = cart > 0 and len(known.items) == cart
        assert is_visitor or sorted(known.items[cart:]) == sorted(past)


@given(seeds)
def test_a_held_out_basket_is_predicted_from_all_that_came_before_it(seed):
    whole = shopping(seed)
    rows, graph = whole.rows, replace(whole, rows=whole.rows[:90])
    moments = Moments.of(graph, rows[90:], None, np.random.default_rng(seed))
    assert len(moments.users) == 10
    for moment, user in enumerate(moments.users):
        [time] = set(moments.rows.times[moments.rows.users == moment])
        past = rows.items[(rows.users == user) & (rows.times < time)]
        assert sorted(moments.graph.events.take(np.array([moment])).members) == sorted(past)


@given(seeds, st.integers(1, 39))
def test_an_items_statistics_do_not_know_its_future(seed, basket):
    graph, row = shopping(seed), 3 * basket
    items = np.r_[graph.rows.items[:row], (graph.rows.items[row:] + 1) % ITEMS]
    periods, table = item_statistics(graph)
    _, changed = item_statistics(replace(graph, rows=replace(graph.rows, items=items)))
    np.testing.assert_array_equal(table[periods[row]], changed[periods[row]])
    assert (table[-1] != changed[-1]).any()
