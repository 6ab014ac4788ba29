"""The paper's Fig. 7: how widely a score's weight is spread over the pairs of neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...model.data.graph import Rows
from ...model.paper.model import PairwiseHead, PaperKni
from ...model.predictor import Predictor
from .chart import Chart, Series

_PAIRS = 300
_PAIRS_PER_STEP = 50
_BINS = 16


def entropy_charts(predictor: Predictor, rows: Rows, name: str) -> Iterator[Chart]:
    rows = predictor.graph.personal(rows[:_PAIRS])
    # Users of like degree together, so that little goes on padding.
    rows = rows[np.argsort(predictor.graph.likes.lengths[rows.users])]
    parts = [
        _attention(predictor, rows[start : start + _PAIRS_PER_STEP])
        for start in range(0, len(rows), _PAIRS_PER_STEP)
    ]
    if not any(parts):
        return
    learned, even = np.concatenate([_entropies(part) for part in parts], axis=1)
    edges = np.linspace(0, max(even.max(), 1) + 1e-3, _BINS + 1)
    middles = (edges[1:] + edges[:-1]) / 2

    def histogram(label: str, values: NDArray[np.floating], *, guide: bool) -> Series:
        shares = np.histogram(values, edges)[0] / len(values)
        return Series(f"{label} (mean {values.mean():.2f})", middles, shares, "bars", guide)

    yield Chart(
        "Attention entropy",
        f"Of the attention over pairs of a user's neighbour and an item's, for {len(rows)} "
        "held-out rows. Near 0, one pair decides the score.",
        "entropy, in nats",
        "share of rows",
        [histogram(name, learned, guide=False), histogram("equal weights", even, guide=True)],
    )


def _entropies(factors: Sequence[Tensor]) -> NDArray[np.float32]:
    """Each row's entropy, and the most that its neighbourhoods would allow."""
    sides = [factor.abs().flatten(1).float() for factor in factors]
    shares = [side / side.sum(dim=1, keepdim=True).clamp(min=1e-30) for side in sides]
    learned = torch.stack([torch.special.entr(side).sum(dim=1) for side in shares])
    even = torch.stack([(side > 0).sum(dim=1).clamp(min=1).log() for side in sides])
    return torch.stack([learned.sum(dim=0), even.sum(dim=0)]).cpu().numpy()


def _attention(predictor: Predictor, rows: Rows) -> list[Tensor]:
    """Each row's matrix of weights, or its two factors, whose entropies add up to the matrix's.

    The list is empty for a model that is explained by leaving neighbours out.
    """
    model = predictor.model
    if isinstance(model.reranker, PairwiseHead):
        inputs = predictor.inputs(model.reranker, rows.users, rows.items)
        return [model.reranker.terms(*(inputs[name] for name in inputs if name != "degree"))[0]]
    if model.explanation == "leave-one-out":
        return []
    output = model.head(**predictor.inputs(model.head, rows.users))
    weights = output.weights if model.explanation == "factorised" else output.attention
    if isinstance(model, PaperKni):
        # The head leaves out the weight of the user's own node.
        weights = torch.column_stack([1 - weights.sum(dim=1), weights])
    lists = predictor.tables.neighbours
    return [weights, model.tensor(lists.padded(rows.items, len(lists.members))[1])]
