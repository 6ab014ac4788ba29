"""A logit as a matrix: a row for each of the user's neighbours and a column for each of the item's.

Its cells and the two bias terms add up to the logit.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.histories import UserNeighbourhoods
from .scorer import Scorer

UNNAMED = -1
WHOLE_ITEM = -2
"""The only column, where the model's terms cannot be told apart by the item's neighbours."""

_MAX_LEFT_OUT = 64
# A bundle keeps vectors in 16 bits, so their terms add up only within this relative error.
_ROUNDING = 1e-3


@dataclass(frozen=True)
class Matrix:
    cells: NDArray[np.float64]
    liked: list[int]
    """The item of each row, or UNNAMED for the user's own term."""
    nodes: list[int]
    """The node of each column, or UNNAMED."""
    item_bias: float
    user_bias: float


def contributions(scorer: Scorer, row: int, item: int) -> Matrix:
    """Split the logit of one row of the scorer and one item, as the manifest says to."""
    if not scorer.histories.personal[row]:
        return Matrix(np.zeros((0, 0)), [], [], *_bias_terms(scorer, row, item))
    users = scorer.histories.neighbourhoods(np.array([row]))
    match scorer.loaded.manifest.explanation:
        case "factorised" | "linearised":
            return _with_habit(scorer, row, item, _factorised_matrix(scorer, users, item))
        case "pairwise":
            return _pairwise_matrix(scorer, users, item)
        case _:
            return _leave_one_out_matrix(scorer, users, item)


def _with_habit(scorer: Scorer, row: int, item: int, matrix: Matrix) -> Matrix:
    """For one of the user's own items, apply the repeat head. Its term is the item's own cell."""
    if not scorer.repeats:
        return matrix
    _, found = scorer.repeats.own.find(np.array([row]), np.array([item]))
    if not len(found):
        return matrix
    habit, taste_weight = (float(term[found[0]]) for term in scorer.repeats.terms)
    liked, nodes = list(dict.fromkeys([*matrix.liked, item])), matrix.nodes or [WHOLE_ITEM]
    cells = np.zeros((len(liked), len(nodes)))
    cells[: len(matrix.liked), : len(matrix.nodes)] = taste_weight * matrix.cells
    cells[liked.index(item), 0] += scorer.scales[row] * habit
    return replace(matrix, cells=cells, liked=liked, nodes=nodes)


def _bias_terms(scorer: Scorer, row: int, item: int) -> tuple[float, float]:
    bias = scorer.loaded.bias[int(scorer.histories.personal[row]), item]
    return float(scorer.scales[row] * bias), float(scorer.offsets[row])


def _factorised_matrix(scorer: Scorer, users: UserNeighbourhoods, item: int) -> Matrix:
    """For a query and an item vector that are both sums over their neighbours."""
    loaded, catalogue, [row], [mask] = (
        scorer.loaded,
        scorer.loaded.catalogue,
        users.rows,
        users.mask,
    )
    [vector], liked = catalogue.vectors[np.array([item])], users.items[0, mask]
    if loaded.manifest.explanation == "linearised":
        by_slot = loaded.run_explainer(users)[:-1][mask]
    else:
        weights = loaded.run_head(users)["weights"][0, mask]
        by_slot = weights[:, None] * catalogue.history_vectors[liked][:, : len(vector)]
    # An item that the user had several times gets one row.
    numbers = {item: number for number, item in enumerate(dict.fromkeys(liked.tolist()))}
    user_terms = np.zeros((len(numbers), len(vector)))
    np.add.at(user_terms, [numbers[item] for item in liked.tolist()], by_slot)
    liked, user_terms = _with_remainder(list(numbers), user_terms, scorer.queries[row])

    if item < catalogue.trained_size:
        around = loaded.item_neighbourhoods(np.array([item]))
        nodes = around.nodes[around.mask].tolist()
        item_terms = around.weights[around.mask][:, None] * around.vectors()[around.mask]
    else:
        _, placed, item_terms = catalogue.placement(item)
        nodes = placed.tolist()
    nodes, item_terms = _with_remainder(nodes, item_terms, vector)
    cells = scorer.scales[row] * (user_terms @ item_terms.T)
    return Matrix(cells, liked, nodes, *_bias_terms(scorer, row, item))


def _pairwise_matrix(scorer: Scorer, users: UserNeighbourhoods, item: int) -> Matrix:
    """For a reranker that outputs the matrix itself."""
    around = scorer.loaded.item_neighbourhoods(np.array([item]))
    outputs = scorer.loaded.run_reranker(users, around)
    # The first row is the user's own node.
    rows, columns = np.r_[True, users.mask[0]], around.mask[0]
    cells = outputs["contributions"][0][rows][:, columns].astype(np.float64)
    liked = np.r_[UNNAMED, users.items[0]][rows].tolist()
    user_bias = float(outputs["logit"][0] - cells.sum())
    return Matrix(cells, liked, around.nodes[0, columns].tolist(), 0.0, user_bias)


def _leave_one_out_matrix(scorer: Scorer, users: UserNeighbourhoods, item: int) -> Matrix:
    """For any other head: what the logit loses without each of the user's latest likes.

    The rest of the logit goes in the user's own row.
    """
    loaded, [row] = scorer.loaded, users.rows
    slots = np.flatnonzero(users.mask & users.histories.entries.liked[users.entries])[
        :_MAX_LEFT_OUT
    ]
    # Each trial masks one like, except the last, which keeps them all.
    trials = users.histories.neighbourhoods(np.full(len(slots) + 1, row))
    trials.mask[np.arange(len(slots)), slots] = False
    if loaded.manifest.reranker:
        around = loaded.item_neighbourhoods(np.full(len(slots) + 1, item))
        terms, biases = loaded.run_reranker(trials, around)["logit"], (0.0, 0.0)
    else:
        [vector] = loaded.catalogue.vectors[np.array([item])]
        terms = scorer.scales[row] * (loaded.run_head(trials)["query"] @ vector)
        biases = _bias_terms(scorer, row, item)
    losses = terms[-1].astype(np.float64) - terms[:-1]
    cells = np.append(losses, terms[-1] - losses.sum())[:, None]
    return Matrix(cells, [*users.items[0, slots].tolist(), UNNAMED], [WHOLE_ITEM], *biases)


def _with_remainder(
    names: list[int], terms: NDArray[Any], total: NDArray[np.float32]
) -> tuple[list[int], NDArray[np.float64]]:
    """Add a last term for the part of a pooled vector that no listed neighbour accounts for."""
    terms = terms.astype(np.float64)
    remainder = total - terms.sum(axis=0)
    if np.abs(remainder).max() <= _ROUNDING * np.abs(total).max():
        terms[:1] += remainder
        return names, terms
    return [*names, UNNAMED], np.vstack([terms, remainder])
