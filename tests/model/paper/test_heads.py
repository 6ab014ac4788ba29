"""The heads against literal, pair by pair transcriptions of their equations."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from kni.model.paper.heads import Attention, Average, Dot, Tanh

DIM = 6
sides = st.tuples(st.integers(1, 7), st.integers(1, 7), st.integers(0, 2**16))


def neighbourhoods(user_count, item_count, seed):
    """Two lists of embeddings. The first of each is the user or the item itself."""
    torch.manual_seed(seed)
    return torch.randn(user_count, DIM).double(), torch.randn(item_count, DIM).double()


def literal_score(users, items, pair_logit):
    """Eq. 14, with a softmax over all K-by-K pairs."""
    pairs = [(x_i, x_j) for x_i in users for x_j in items]
    weights = [math.exp(pair_logit(x_i, x_j)) for x_i, x_j in pairs]
    terms = [weight * float(x_i @ x_j) for weight, (x_i, x_j) in zip(weights, pairs, strict=True)]
    return sum(terms) / sum(weights)


def fast_score(head, users, items):
    """With padding of rubbish, which must not count."""
    inputs = []
    for side in (users, items):
        inputs.append(torch.cat([side, 9 * torch.randn(3, DIM)])[None])
        inputs.append((torch.arange(len(side) + 3) < len(side)).double()[None])
    return head.double()(*inputs).item()


@given(sides)
def test_factorised_attention_equals_equations_13_and_14(sizes):
    users, items = neighbourhoods(*sizes)
    w, b = torch.randn(4 * DIM).double(), 0.7
    head = Attention(DIM)
    head.user_attention.data, head.item_attention.data = w[DIM : 2 * DIM], w[3 * DIM :]

    def equation_13(x_i, x_j):
        return w @ torch.cat([users[0], x_i, items[0], x_j]) + b

    assert fast_score(head, users, items) == pytest.approx(literal_score(users, items, equation_13))


@given(sides)
def test_average_equals_equation_8(sizes):
    users, items = neighbourhoods(*sizes)
    expected = literal_score(users, items, lambda x_i, x_j: 0)
    assert fast_score(Average(), users, items) == pytest.approx(expected)


@given(sides)
def test_dot_head_weighs_pairs_by_their_product(sizes):
    users, items = neighbourhoods(*sizes)
    expected = literal_score(users, items, lambda x_i, x_j: x_i @ x_j / 3)
    assert fast_score(Dot(3), users, items) == pytest.approx(expected)


@given(sides)
def test_tanh_head_weighs_pairs_by_a_network(sizes):
    users, items = neighbourhoods(*sizes)
    head = Tanh(DIM, 0.5).double().requires_grad_(False)
    w_1, w_2, b = head.user_term.weight[0], head.item_term.weight[0], head.user_term.bias[0]
    expected = literal_score(users, items, lambda i, j: math.tanh(w_1 @ i + w_2 @ j + b) / 0.5)
    assert fast_score(head, users, items) == pytest.approx(expected)
