"""Why an item has its score: the paper's interaction matrix, and the graph paths behind it."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..catalogue.items import Catalogue
from ..replies import Explanation, Neighbour, Reason, SharedFact
from ..requests import Explain
from ..scoring.attention_paths import attention_paths
from ..scoring.contributions import UNNAMED, WHOLE_ITEM, Matrix, contributions
from ..scoring.scorer import Scorer, probability

_REASONS = 5
# This matches Freebase and Wikidata ids, numbered entities and URLs, which people cannot read.
_OPAQUE = re.compile(r"/?[mg][./]\w+|[eQ]\d+|https?://\S+")


def explain(scorer: Scorer, request: Explain, row: int) -> Explanation:
    catalogue = scorer.loaded.catalogue
    item = catalogue.require(request.item)
    matrix = contributions(scorer, row, item)

    facts = _graph_facts(catalogue, item)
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

    had = int((scorer.histories.seen(row, None) == item).sum()) if scorer.repeats else 0
    reasons = _reasons(catalogue, item, facts, Matrix(cells, liked, nodes, 0, 0), had, request.cart)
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

    logits = scorer.logits(np.array([row]), np.array([item]))
    return {
        "user": request.user,
        **catalogue.describe(item),
        "score": float(probability(logits)[0]),
        "logit": float(logits[0]),
        "source": scorer.source(row),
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


def _merge_unnamed(
    names: list[int], cells: NDArray[np.float64], named: list[bool]
) -> tuple[list[int], NDArray[np.float64]]:
    if all(named):
        return names, cells
    mask = np.array(named)
    kept = [name for name, keep in zip(names, named, strict=True) if keep]
    return [*kept, UNNAMED], np.vstack([cells[mask], cells[~mask].sum(axis=0)])


def _graph_facts(catalogue: Catalogue, item: int) -> dict[int, tuple[str, str]]:
    """The (relation, value) by which an item reaches each node that may be named."""
    return {
        node: (relation, value)
        for relation, value, node in catalogue.attributes.facts(item)
        if node >= catalogue.trained_size or (node >= 0 and catalogue.visible[node])
    }


def _reasons(
    catalogue: Catalogue,
    item: int,
    facts: dict[int, tuple[str, str]],
    matrix: Matrix,
    had: int,
    cart: Sequence[str],
) -> list[Reason]:
    """`had` is how many times the user had the item itself, where that counts towards its score."""
    totals = matrix.cells.sum(axis=1)
    rows = [
        row
        for row in np.argsort(-totals, kind="stable").tolist()
        if totals[row] > 0 and matrix.liked[row] != UNNAMED and (had or matrix.liked[row] != item)
    ]
    target = _name(catalogue, item)
    reasons: list[Reason] = []
    for row in rows[:_REASONS]:
        liked = matrix.liked[row]
        by_node = dict(zip(matrix.nodes, matrix.cells[row].tolist(), strict=True))
        shared: list[SharedFact] = [
            {"relation": relation, "value": value, "contribution": by_node.get(node)}
            for node, (relation, value) in _graph_facts(catalogue, liked).items()
            if node in facts and liked != item
        ]
        shared.sort(key=lambda fact: -(fact["contribution"] or 0))
        link = facts[liked][0] if liked in facts and liked < catalogue.trained_size else None
        if link is not None:
            clause = f"is linked to {target} by {_in_words(link)}"
        elif shared:
            clause = f"shares {_shared_in_words(shared)} with {target}"
        else:
            clause = f"appeals to the same tastes as {target}"
        opening = "Your cart has" if catalogue.ids[liked] in cart else "You liked"
        text = f"{opening} {_name(catalogue, liked)}, which {clause}."
        if liked == item:
            text = f"You have chosen {target} {'before' if had == 1 else f'{had} times'}."
        reasons.append(
            {
                "text": text,
                **catalogue.describe(liked),
                "contribution": float(totals[row]),
                "link": link,
                "shared": shared,
            }
        )
    return reasons


def _shared_in_words(shared: list[SharedFact]) -> str:
    """Name the strongest shared fact that is readable, or else only its relation."""
    for fact in shared:
        if not _OPAQUE.fullmatch(fact["value"]):
            return f"its {_in_words(fact['relation'])} ({fact['value']})"
    return f"its {_in_words(shared[0]['relation'])}"


def _name(catalogue: Catalogue, item: int) -> str:
    return catalogue.titles[item] or catalogue.ids[item]


def _in_words(relation: str) -> str:
    """`film.film.costume_design` reads as `costume design`."""
    return re.split(r"[./#]", relation)[-1].replace("_", " ") or relation
