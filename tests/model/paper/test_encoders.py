"""The graph layers against literal transcriptions of their equations."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import leaky_relu

from kni.model.paper.encoders import layers

DIM, HEADS = 6, 2


def light(_, node, neighbours):
    return sum(neighbours) / len(neighbours)


def equation_15(layer, _, neighbours):
    linear = layer.update[0]
    return (sum(linear.weight @ x_j for x_j in neighbours) / len(neighbours) + linear.bias).relu()


def graph_sage(layer, node, neighbours):
    return layer.update[0](torch.cat([node, sum(neighbours) / len(neighbours)])).relu()


def equations_17_and_19(layer, node, neighbours):
    outputs = []
    for head, update in enumerate(layer.updates):
        w_a = torch.cat([layer.node_attention.weight[head], layer.neighbour_attention.weight[head]])
        b_a = layer.node_attention.bias[head]
        raised = [leaky_relu(w_a @ torch.cat([node, x_j]) + b_a, 0.2).exp() for x_j in neighbours]
        terms = (
            e / sum(raised) * update.weight @ x for e, x in zip(raised, neighbours, strict=True)
        )
        outputs.append((sum(terms) + update.bias).relu())
    return torch.cat(outputs)


@pytest.mark.parametrize(
    ("name", "literal"),
    [("light", light), ("gcn", equation_15), ("sage", graph_sage), ("gat", equations_17_and_19)],
)
@given(count=st.integers(1, 6), seed=st.integers(0, 2**16))
def test_a_layer_equals_its_equation(name, literal, count, seed):
    torch.manual_seed(seed)
    layer = layers(name, hops=2, dim=DIM, heads=HEADS)[0]
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    padded = torch.randn(8, DIM)
    mask = (torch.arange(8) < count).float()
    encoded = layer(padded[:1], padded[None], mask[None])[0]
    torch.testing.assert_close(encoded, (padded[0] + literal(layer, padded[0], padded[:count])) / 2)


@pytest.mark.parametrize("name", ["gcn", "sage", "gat"])
def test_a_layer_starts_as_plain_propagation_and_so_keeps_every_direction(name):
    torch.manual_seed(0)
    nodes, mask = 0.01 * torch.randn(50, 5, DIM), torch.ones(50, 5)
    [layer], [plain] = (layers(kind, hops=1, dim=DIM, heads=HEADS) for kind in (name, "light"))
    encoded, expected = (each(nodes[:, 0], nodes, mask) for each in (layer, plain))
    torch.testing.assert_close(encoded, expected, atol=1e-4, rtol=0)
