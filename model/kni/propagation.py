"""One round of propagation over the whole graph: from items to users and entities, and back."""

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from ..data.graph import Graph
from ..nn.sparse import matrix, normalize, weighted_sums

_NODES_PER_STEP = 1 << 19


def propagate(graph: Graph, weight: float, *tables: Tensor) -> None:
    """Turn each row of some [items, dim] towards its neighbours' neighbours, at the same length."""
    entities = graph.links.take(np.arange(graph.items, graph.first_user))
    lists = graph.likes, entities.where(entities.members < graph.items)
    nodes = csr_array(vstack([matrix(part, graph.items) for part in lists], format="csr"))
    for table in tables:
        vectors = table.float()
        messages = torch.zeros_like(vectors)
        for start in range(0, nodes.shape[0], _NODES_PER_STEP):
            part = nodes[start : start + _NODES_PER_STEP]
            messages += weighted_sums(part.T.tocsr(), normalize(weighted_sums(part, vectors)))
        turned = normalize(normalize(messages).mul_(weight).add_(normalize(vectors)))
        table.copy_(turned.mul_(vectors.norm(dim=1, keepdim=True)))
