"""What a later training needs to go on from this one, on a graph with other items and entities."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ..nn.sparse import matrix, normalize, weighted_sums
from .model import Kni

State = dict[str, NDArray[Any]]

_PROBES = 4000
_NEW_LENGTH = 0.3


@torch.no_grad()
def state_of(model: Kni) -> State:
    """All but the embeddings of the nodes, which a bundle has anyway."""
    encoder, weights = model.encoder, model.state_dict()
    # Embeddings are whitened anew each time, so what their projection adds is saved in its place.
    probes = np.arange(0, model.graph.items, model.graph.items // _PROBES + 1)
    probes = probes[: len(probes) * bool(len(encoder.projection))]
    tensors = {name: value for name, value in weights.items() if not name.startswith("encoder.")}
    tensors |= {f"sizes {n}": sizes for n, sizes in enumerate(model.adagrad.sizes[:3])}
    tensors |= {
        "shift": encoder.shift.half(),
        "projected": encoder.embeddings(probes) @ encoder.projection,
        "projection size": model.adagrad.sizes[3].sum() / max(len(encoder.projection), 1),
    }
    state = {name: value.cpu().numpy() for name, value in tensors.items()}
    return state | {"probes": probes, "half-life": np.array(model.bias.half_life)}


@torch.no_grad()
def restore(
    model: Kni,
    state: Mapping[str, NDArray[Any]],
    nodes: NDArray[np.float32],
    rows: NDArray[np.intp],
) -> None:
    """`rows` has the row in `nodes` of each of the model's items, entities and words, or -1."""
    encoder, tensor, graph = model.encoder, model.tensor, model.graph
    names = state.keys() & model.state_dict().keys()
    model.load_state_dict({name: tensor(state[name]) for name in names}, strict=False)
    model.bias.half_life = float(state["half-life"])

    def taken(table: NDArray[Any], places: NDArray[np.intp]) -> torch.Tensor:
        found = np.zeros((len(places), *table.shape[1:]), np.float32)
        found[places >= 0] = table[places[places >= 0]]
        return tensor(found)

    items, entities = np.split(rows, [graph.items])
    encoder.items.copy_(taken(nodes, items))
    encoder.entities.copy_(taken(nodes, entities))
    encoder.shift.copy_(taken(state["shift"], items))
    places = items, entities - len(state["shift"]), items
    for number, (sizes, own) in enumerate(zip(model.adagrad.sizes, places, strict=False)):
        sizes.copy_(taken(state[f"sizes {number}"], own))
    model.adagrad.sizes[3].fill_(float(state["projection size"]))

    _, probes, old = np.intersect1d(items, state["probes"], return_indices=True)
    inputs = encoder.embeddings(probes)
    normal = inputs.T @ inputs + 1e-3 * torch.eye(inputs.shape[1], device=inputs.device)
    encoder.projection.copy_(torch.linalg.solve(normal, inputs.T @ tensor(state["projected"][old])))

    # An item with its first likes starts among the other items of the users who gave them.
    new = np.flatnonzero(~encoder.items.any(dim=1).cpu().numpy() & (graph.clicks() > 0))
    likes = matrix(graph.likes, graph.items)
    likers = likes[:, new].T.tocsr()
    users = np.unique(likers.indices)
    tastes = normalize(weighted_sums(likes[users], encoder.items))
    noise = 0.01 * torch.randn(len(new), tastes.shape[1], device=tastes.device)
    starts = normalize(weighted_sums(likers[:, users], tastes) + noise)
    encoder.items[tensor(new)] = _NEW_LENGTH * starts
