"""Why an item has its score: the paper's interaction matrix, and the graph paths behind it."""

import functools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...common.context import Context
from ..replies import Explanation, Neighbour, Parts
from ..requests import Explain
from ..scoring.attention_paths import attention_paths
from ..scoring.contributions import UNNAMED, WHOLE_ITEM, Matrix, contributions
from ..scoring.scorer import Scorer, probability
from .reasons import deeds_of, graph_facts, reasons_for


def explain(scorer: Scorer, request: Explain, row: int) -> Explanation:
    catalogue = scorer.loaded.catalogue
    item = catalogue.require(request.item)
    matrix, parts = _with_parts(scorer, row, item, request.context)

    facts = graph_facts(catalogue, item)
    labels: dict[int, Neighbour] = {
        node: {"kind": "entity", "relation": relation, "value": value}
        if node >= catalogue.trained_size
        else {"kind": "item", **catalogue.describe(node)}
        for node, (relation, value) in facts.items()
    }
    labels[WHOLE_ITEM] = {"kind": "item", **catalogue.describe(item)}
    if item < catalogue.trained_size:
        labels[item] = labels[WHOLE_ITEM]
    # Other users, hidden items and binned numbers count, but are merged and not named.
    nodes, cells = _merge_unnamed(matrix.nodes, matrix.cells.T, [n in labels for n in matrix.nodes])
    named = [liked >= 0 and bool(catalogue.visible[liked]) for liked in matrix.liked]
    liked, cells = _merge_unnamed(matrix.liked, cells.T, named)

    deeds = functools.partial(deeds_of, scorer, row, request.cart)
    merged = Matrix(cells, liked, nodes, 0, 0)
    reasons = reasons_for(catalogue, item, facts, merged, deeds, repeats=bool(scorer.repeats))
    paths = attention_paths(scorer, row, item, labels)
    unnamed: Neighbour = {"kind": "user"}
    if request.hide_history and request.user is not None:
        # The caller sent `history` and `cart`, so only the stored items are secret.
        sent = {*request.history, *request.cart}
        named = [position != UNNAMED and catalogue.ids[position] in sent for position in liked]
        liked, cells = _merge_unnamed(liked, cells, named)
        unnamed = {"kind": "other"}
        disclosed = sent | {reason["item"] for reason in reasons}
        paths = [path for path in paths if path["item"] in disclosed]

    logits = scorer.logits(np.array([row]), np.array([item]), ([request.context or {}], 1))
    return {
        "user": request.user,
        **catalogue.describe(item),
        "score": float(probability(logits)[0]),
        "logit": float(logits[0]),
        "source": scorer.source(row),
        "parts": parts,
        "reasons": reasons,
        "paths": paths,
        "rows": [
            unnamed if position == UNNAMED else {"kind": "item", **catalogue.describe(position)}
            for position in liked
        ],
        "columns": [labels.get(node, {"kind": "other"}) for node in nodes],
        "contributions": cells.tolist(),
        "bias": {"item": matrix.item_bias, "user": matrix.user_bias},
        "release": scorer.loaded.release.id,
    }


def _with_parts(
    scorer: Scorer, row: int, item: int, context: Context | None
) -> tuple[Matrix, Parts]:
    """The matrix as it counts in the final logit, and that logit by what each part comes from."""
    matrix, config = contributions(scorer, row, item), scorer.loaded.manifest.ranker
    nothing = shown = known = in_context = 0.0
    if scorer.ranker and config:
        pair = scorer.ranker_pairs(np.array([row]), np.array([item]), ([context or {}], 1))
        nothing, shown, known, in_context, logit = scorer.ranker.steps(pair)
        weight = config.score_weights[scorer.histories.personal[row]]
        # A ranker with counts of its own has no use for the model's bias.
        bias = shown - nothing if scorer.loaded.impressions else weight * matrix.item_bias
        cells = weight * matrix.cells
        matrix = replace(
            matrix, cells=cells, item_bias=bias, user_bias=logit - float(cells.sum()) - bias
        )
    activity, situation = known - shown, in_context - known
    return matrix, {
        "taste": float(matrix.cells.sum()),
        "popularity": matrix.item_bias,
        "activity": activity,
        "context": situation,
        "base": float(matrix.user_bias - activity - situation),
    }


def _merge_unnamed(
    names: list[int], cells: NDArray[np.float64], named: list[bool]
) -> tuple[list[int], NDArray[np.float64]]:
    if all(named):
        return names, cells
    mask = np.array(named)
    kept = [name for name, keep in zip(names, named, strict=True) if keep]
    return [*kept, UNNAMED], np.vstack([cells[mask], cells[~mask].sum(axis=0)])
