"""The paper's Fig. 7: how widely a score's weight is spread over the pairs of neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...model.data.graph import Rows
from ...model.paper.model import PairwiseHead, PaperKni, with_user
from ...model.predictor import Predictor
from .chart import GREY, Chart

_PAIRS = 300
_SLOTS_PER_STEP = 4096
_BINS = 16


def entropy_charts(predictor: Predictor, rows: Rows, name: str) -> Iterator[Chart]:
    rows = predictor.graph.personal(rows[:_PAIRS])
    # A model that is explained by leaving neighbours out has no attention to show.
    if predictor.model.explanation == "leave-one-out" or not len(rows):
        return
    parts = (rows[part] for part in predictor.groups(rows.users, _SLOTS_PER_STEP))
    learned, even = np.hstack([_entropies(_attention(predictor, part)) for part in parts])
    caption = (
        f"The entropy of the attention over pairs of a user's neighbour and an item's, for "
        f"{len(rows)} held-out rows. Near 0, one pair decides the score."
    )
    chart = Chart("Attention entropy", caption, "entropy, in nats", "rows")
    labels = [f"{name} (mean {learned.mean():.2f})", f"equal weights (mean {even.mean():.2f})"]
    span = 0, max(even.max(), 1) + 1e-3
    chart.axes.hist([learned, even], _BINS, range=span, color=["C0", GREY], label=labels)
    yield chart


def _entropies(factors: Sequence[Tensor]) -> NDArray[np.float32]:
    """[2, rows]: each row's entropy, and the most that its neighbourhoods would allow."""
    sides = [factor.abs().flatten(1).float() for factor in factors]
    shares = [side / side.sum(dim=1, keepdim=True).clamp(min=1e-30) for side in sides]
    learned = torch.stack([torch.special.entr(side).sum(dim=1) for side in shares])
    even = torch.stack([(side > 0).sum(dim=1).clamp(min=1).log() for side in sides])
    return torch.stack([learned.sum(dim=0), even.sum(dim=0)]).cpu().numpy()


def _attention(predictor: Predictor, rows: Rows) -> list[Tensor]:
    """Each row's matrix of weights, or its two factors, whose entropies add up to the matrix's."""
    model = predictor.model
    if isinstance(model.reranker, PairwiseHead):
        inputs = predictor.inputs(model.reranker, rows.users, rows.items)
        users = with_user(inputs["user_embedding"], inputs["neighbours"], inputs["mask"])
        return [model.reranker.terms(*users, inputs["item_neighbours"], inputs["item_mask"])[0]]
    output = model.head(**predictor.inputs(model.head, rows.users))
    weights = output.attention if model.explanation == "attention-paths" else output.weights
    if isinstance(model, PaperKni):
        # The head leaves out the weight of the user's own node.
        weights = torch.column_stack([1 - weights.sum(dim=1), weights])
    lists = predictor.tables.neighbours
    return [weights, model.tensor(lists.padded(rows.items, len(lists.members))[1])]
