"""DANSER against a literal transcription of its equations."""

import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu

from kni.model.danser.model import Danser, related_items
from kni.model.predictor import Predictor
from support.graphs import (
    ITEMS,
    USERS,
    every_logit,
    liked_pairs,
    members,
    scrambled,
    small_graph,
    softmax,
)


def gat(layer, inputs):
    """The first of the inputs is the centre's."""
    w, a = layer.w, layer.a.flatten()
    alpha = softmax([leaky_relu(a @ torch.cat([w @ inputs[0], w @ x]), 0.2) for x in inputs])
    return torch.tanh(sum(share * w @ x for share, x in zip(alpha, inputs, strict=True)) + layer.b)


def pooled_by_max(others, candidate):
    products = [other * candidate for other in others] or [torch.zeros_like(candidate)]
    return torch.stack(products).amax(dim=0)


def literal_score(model, u, i):
    net, likes, settings = model.attention, liked_pairs(model.graph), model.settings
    q, p = model.embeddings.weight.split([ITEMS, USERS])
    gamma_u = [u, *members(model.graph.friends, u)][: 1 + settings.friends]
    gamma_i = [j for j in related_items(model.graph, settings.related, ITEMS)[i] if j >= 0]
    m = [pooled_by_max([q[j] for user, j in likes if user == v], q[i]) for v in gamma_u]
    n = [pooled_by_max([p[v] for v, item in likes if item == j], p[u]) for j in gamma_i]
    p_star, m_star = gat(net.social.homophily, p[gamma_u]), gat(net.social.influence, m)
    q_star, n_star = gat(net.related.homophily, q[gamma_i]), gat(net.related.influence, n)

    z_0 = [p_star * q_star, p_star * n_star, m_star * q_star, m_star * n_star]
    s_a = []
    for z, phi in zip(z_0, net.interactions, strict=True):
        for layer in phi[::2]:
            z = torch.tanh(layer.weight @ z + layer.bias)
        s_a.append(z)
    first, second = net.policy[::2]
    e = (
        second.weight @ torch.tanh(first.weight @ torch.cat([p[u], q[i]]) + first.bias)
        + second.bias
    )
    return net.output @ sum(chance * s for chance, s in zip(softmax(e), s_a, strict=True))


@pytest.mark.parametrize(("friends", "related"), [(3, 2), (0, 4), (5, 0)])
def test_the_served_score_is_the_fusion_of_four_interactions(friends, related):
    model = scrambled(Danser, friends, friends=friends, related=related)
    predictor = Predictor(model, model.graph)
    literal = torch.tensor(
        [[literal_score(model, u, i) for i in range(ITEMS)] for u in range(USERS)]
    )
    served = every_logit(predictor) - predictor.tables.bias
    torch.testing.assert_close(served, literal, rtol=1e-4, atol=1e-4)


def test_related_items_are_those_with_most_users_in_common():
    graph = small_graph(0)
    fans = [{user for user, i in liked_pairs(graph) if i == item} for item in range(ITEMS)]
    for item, (centre, *others) in enumerate(related_items(graph, 3, ITEMS)):
        cosines = {
            other: len(common) / np.sqrt(len(fans[item]) * len(fans[other]))
            for other in range(ITEMS)
            if other != item and len(common := fans[item] & fans[other]) >= 2
        }
        assert centre == item
        found = [cosines[other] for other in others if other >= 0]
        assert found == pytest.approx(sorted(cosines.values(), reverse=True)[:3])
