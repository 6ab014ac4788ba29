"""Graph layers (the paper's Eq. 15-20).

Each maps nodes [n, dim], their neighbours [n, slots, dim] and a mask [n, slots] to new embeddings.
A node counts as one of its own neighbours.
"""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..nn.pooling import masked_softmax, mean, pooled

EncoderName = Literal["none", "light", "gcn", "sage", "gat"]


class Light(nn.Module):
    """Propagation with no weights and no activation."""

    def forward(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return (node + mean(neighbours, mask)) / 2


class Gcn(nn.Module):
    def __init__(self, dim: int, activation: nn.Module) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.Linear(dim, dim), activation)

    def forward(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return self.update(mean(neighbours, mask))


class Sage(nn.Module):
    def __init__(self, dim: int, activation: nn.Module) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.Linear(2 * dim, dim), activation)

    def forward(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
        return self.update(torch.cat([node, mean(neighbours, mask)], dim=1))


class Gat(nn.Module):
    """Eq. 17 and 19 for each head, with the heads' outputs side by side."""

    def __init__(self, dim: int, activation: nn.Module, heads: int) -> None:
        super().__init__()
        self.node_attention = nn.Linear(dim, heads)
        self.neighbour_attention = nn.Linear(dim, heads, bias=False)
        self.updates = nn.ModuleList(nn.Linear(dim, dim // heads) for _ in range(heads))
        self.activation = activation

    def forward(self, node: Tensor, neighbours: Tensor, mask: Tensor) -> Tensor:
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
                return Light()

    return nn.ModuleList(layer(hop) for hop in range(0 if name == "none" else hops))
