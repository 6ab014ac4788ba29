"""SCoRe against a literal transcription of its equations."""

from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn.functional import leaky_relu

from kni.model.data.timeline import Timeline
from kni.model.predictor import Predictor
from kni.model.score.model import SCoRe
from support.graphs import ITEMS, USERS, every_logit, liked_pairs, scrambled, small_graph, softmax


def partners(likes, node):
    """Nodes are items, then users."""
    return [i if node >= ITEMS else ITEMS + u for u, i in likes if node in (ITEMS + u, i)]


def co_attention(layer, neighbours, other):
    w, a, real = layer.w, layer.a.flatten(), [e for e in neighbours if e.any()]
    alpha = softmax([leaky_relu(a @ torch.cat([w @ e, w @ other]), 0.2) for e in real])
    return sum(share * e for share, e in zip(alpha, real, strict=True))


def literal_score(net, u, v, slices):
    """`slices` goes from the oldest to the latest, with each hop's neighbours on both sides."""
    h_u, h_v = [torch.zeros_like(u)], [torch.zeros_like(v)]
    for hops in slices:
        u_t, v_t = u, v
        for g_u, g_v in hops:
            from_u = co_attention(net.co_attention, g_u, v_t)
            from_v = co_attention(net.co_attention, g_v, u_t)
            u_t, v_t = u_t + from_u, v_t + from_v
        h_u.append(net.user_gru(u_t, h_u[-1]))
        h_v.append(net.item_gru(v_t, h_v[-1]))
    states, (q_1, q_2) = list(zip(h_u[1:], h_v[1:], strict=True)), net.relation[::2]
    beta = softmax([q_2(q_1(torch.cat([a * b, u * v])).tanh()).tanh() for a, b in states])
    r_u = sum(beta_t * h for beta_t, h in zip(beta, h_u[1:], strict=True))
    r_v = sum(beta_t * h for beta_t, h in zip(beta, h_v[1:], strict=True))
    return u @ v + r_u @ r_v / 4


@pytest.mark.parametrize(("slices", "size"), [(1, 3), (2, 2), (4, 3)])
def test_the_served_score_is_that_of_the_dual_sequence(slices, size):
    model = scrambled(SCoRe, slices, slices=slices, slice_size=size)
    predictor, e, likes = (
        Predictor(model, model.graph),
        model.embeddings.weight,
        liked_pairs(model.graph),
    )
    tables, dim = predictor.tables, model.settings.dim

    def literal(user, item):
        liked, fans = partners(likes, ITEMS + user), partners(likes, item)
        # The second hop is random, so it is read back from the tables.
        of_liked = tables.history_vectors[liked, dim:]
        of_fans = tables.nodes[item, -slices * size * dim :].view(-1, dim)
        spans = [slice(t * size, (t + 1) * size) for t in reversed(range(slices))]
        around = [[(e[liked][t], e[fans][t]), (of_liked[t], of_fans[t])] for t in spans]
        recent = sum(rank**-model.head.recency * e[j] for rank, j in enumerate(liked, 1))
        u = e[ITEMS + user] + model.head.log_length.exp() * recent / recent.norm()
        return literal_score(model.sequence, u, e[item], around)

    expected = torch.tensor([[literal(u, i) for i in range(ITEMS)] for u in range(USERS)])
    torch.testing.assert_close(every_logit(predictor) - tables.bias, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("age", [-1, 0, 7, 100])
def test_a_node_sees_only_the_likes_before_its_moment(age):
    graph = small_graph(0)
    latest = Timeline(graph).latest(np.arange(-1, ITEMS + USERS), np.array(age), 3)
    for node, found in enumerate(latest.tolist(), -1):
        assert found == [*partners(liked_pairs(graph)[age + 1 :], node), -1, -1, -1][:3]


def test_the_second_hop_is_drawn_in_inverse_proportion_to_degree_and_is_never_the_root():
    graph, draws = small_graph(0), 20_000
    likes = liked_pairs(graph)
    item = Counter(i for _, i in likes).most_common(1)[0][0]
    root, *fans = partners(likes, item)
    drawn = Timeline(graph).sample(
        np.full(draws, item), np.array(-1), np.array(root), np.random.default_rng(0)
    )
    importance = {fan: 1 / len(partners(likes, fan)) for fan in fans}
    chances = {fan: weight / sum(importance.values()) for fan, weight in importance.items()}
    shares = {fan: count / draws for fan, count in Counter(drawn.tolist()).items()}
    assert shares == pytest.approx(chances, abs=0.015)
