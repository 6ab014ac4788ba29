"""KGAT against a literal transcription of its equations."""

import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu

from kni.model.data.ragged import Ragged
from kni.model.kgat.layers import LIKED_BY, LIKES
from kni.model.kgat.model import Kgat, collaborative_graph
from kni.model.predictor import Predictor
from support.graphs import ITEMS, USERS, every_logit, liked_pairs, members, scrambled, softmax


@pytest.fixture(params=[1, 2, 3])
def model(request):
    return scrambled(Kgat, request.param, layers=request.param, dropout=0, negatives=2)


def triples(graph):
    facts = zip(graph.links.owners(), graph.links.values + 2, graph.links.members, strict=True)
    likes = [(graph.first_user + user, item) for user, item in liked_pairs(graph)]
    return [*facts, *((u, LIKES, i) for u, i in likes), *((i, LIKED_BY, u) for u, i in likes)]


def pi(model, h):
    """Each tail of h, with its attention."""
    e, w, e_r = model.embeddings, model.trans_r.projections, model.trans_r.translations
    around = [(r, t) for head, r, t in triples(model.graph) if head == h]
    logits = [(w[r] @ e[t]) @ torch.tanh(w[r] @ e[h] + e_r[r]) for r, t in around]
    return dict(zip([t for _, t in around], softmax(logits), strict=True))


def y_hat(model):
    layers = [model.embeddings]
    for aggregator in model.aggregators:
        e = layers[-1]
        e_n = [sum(p * e[t] for t, p in pi(model, h).items()) for h in range(len(e))]
        updated = [leaky_relu(aggregator.weight @ (e[h] + e_n[h]), 0.2) for h in range(len(e))]
        layers.append(torch.stack(updated))
    e_star = torch.cat(layers, dim=1)
    return e_star[model.graph.first_user :] @ e_star[:ITEMS].T


def test_the_served_score_is_the_inner_product_of_the_concatenated_layers(model):
    served = every_logit(Predictor(model, model.graph))
    torch.testing.assert_close(served, y_hat(model), rtol=1e-4, atol=1e-4)


def test_the_cf_loss_is_bpr(model):
    y, items = y_hat(model), np.array([0, 1, 2, 5, 3, 3])
    samples = Ragged.group(np.array([1, 1, 1, 4, 4, 4]), items, items, USERS)
    o = [(1, 0, 1), (1, 0, 2), (4, 5, 3), (4, 5, 3)]
    literal = sum(-torch.sigmoid(y[u, i] - y[u, j]).log() for u, i, j in o) / len(o)
    loss = model.bpr_loss(model.attention(collaborative_graph(model.graph)), samples)
    assert loss.item() == pytest.approx(literal.item(), rel=1e-3, abs=1e-5)


def test_the_kg_loss_is_trans_r(model):
    e, w, e_r = model.embeddings, model.trans_r.projections, model.trans_r.translations

    def g(h, r, t):
        return (w[r] @ e[h] + e_r[r] - w[r] @ e[t]).square().sum()

    rows = np.array([(12, 0, 1, 4), (13, 0, 2, 9), (3, 3, 10, 0), (9, 5, 2, 14)])
    literal = sum(-torch.sigmoid(g(h, r, false) - g(h, r, t)).log() for h, r, t, false in rows)
    loss = model.trans_r_loss(rows[:, 0], rows[:, 1], rows[:, 2:])
    assert loss.item() == pytest.approx(literal.item() / len(rows), rel=1e-4)


def test_each_item_lists_its_attention_for_the_paths(model):
    listed = model.tables(model.graph).neighbours
    for item in range(ITEMS):
        weights = listed.values[listed.starts[item] : listed.starts[item + 1]]
        literal = {tail: share.item() for tail, share in pi(model, item).items()}
        assert dict(zip(members(listed, item), weights, strict=True)) == pytest.approx(
            literal, 1e-4
        )
