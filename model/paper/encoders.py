"""Graph layers (the paper's Eq. 15-20).

Each maps nodes [n, dim], their neighbours [n, slots, dim] and a mask [n, slots] to new embeddings.
A node counts as one of its own neighbours.

Weights that all nodes share soon turn every embedding towards the same few directions. That still
tells a like from a random item, but it cannot rank a catalogue. So each layer has a skip
connection, starts as the mean of the neighbours, and learns slowly.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..nn.pooling import masked_softmax, mean, pooled

EncoderName = Literal["none", "light", "gcn", "sage", "gat"]

RELATIVE_RATE = 0.002
"""The learning rate of the layers, as a share of the embeddings'."""


class Layer(nn.Module):
    """On its own, it is propagation with no weights and no activation."""

    def forward(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return (node + self.message(node, neighbours, mask)) / 2

    def message(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return mean(neighbours, mask)


def _linear(weight: Tensor) -> nn.Linear:
    linear = nn.Linear(weight.shape[1], len(weight))
    linear.load_state_dict({"weight": weight, "bias": torch.zeros(len(weight))})
    return linear


class Gcn(Layer):
    def __init__(self, dim: int, activation: nn.Module) -> None:
        super().__init__()
        self.update = nn.Sequential(_linear(torch.eye(dim)), activation)

    def message(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return self.update(mean(neighbours, mask))


class Sage(Layer):
    def __init__(self, dim: int, activation: nn.Module) -> None:
        super().__init__()
        self.update = nn.Sequential(_linear(torch.eye(2 * dim)[dim:]), activation)

    def message(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return self.update(torch.cat([node, mean(neighbours, mask)], dim=1))


class Gat(Layer):
    """Eq. 17 and 19 for each head, with the heads' outputs side by side."""

    def __init__(self, dim: int, activation: nn.Module, heads: int) -> None:
        super().__init__()
        self.node_attention = nn.Linear(dim, heads)
        self.neighbour_attention = nn.Linear(dim, heads, bias=False)
        self.updates = nn.ModuleList(map(_linear, torch.eye(dim).chunk(heads)))
        self.activation = activation

    def message(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        logits = self.node_attention(node)[:, None] + self.neighbour_attention(neighbours)
        logits = functional.leaky_relu(logits, 0.2)
        # The weights add up to 1, so pooling first is the same as transforming each neighbour.
        outputs = [
            update(pooled(neighbours, masked_softmax(logits[..., head], mask)))
            for head, update in enumerate(self.updates)
        ]
        return self.activation(torch.cat(outputs, dim=1))


def layers(name: EncoderName, hops: int, dim: int, heads: int) -> nn.ModuleList:
    def layer(hop: int) -> nn.Module:
        # After a last ReLU, no inner product could be negative.
        activation = nn.Identity() if hop == hops - 1 else nn.ReLU()
        match name:
            case "gcn":
                return Gcn(dim, activation)
            case "sage":
                return Sage(dim, activation)
            case "gat":
                return Gat(dim, activation, heads)
            case _:
                return Layer()

    return nn.ModuleList(layer(hop) for hop in range(0 if name == "none" else hops))
