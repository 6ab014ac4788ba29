"""Why an item has its score: the paper's interaction matrix, and the graph paths behind it."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...common.context import Context
from ...common.event_types import CART, PURCHASE, VIEW
from ...common.text import is_telling
from ..catalogue.items import Catalogue
from ..replies import Explanation, Neighbour, Parts, Reason, SharedFact
from ..requests import Explain
from ..scoring.attention_paths import attention_paths
from ..scoring.contributions import UNNAMED, WHOLE_ITEM, Matrix, contributions
from ..scoring.scorer import Scorer, probability

_REASONS = 5
_WORD = "word"
# A sentence does not name a fact that more of the items have than this.
_MAX_FACT_SHARE = 0.5
_DEEDS = {PURCHASE: "You bought", CART: "You picked out", VIEW: "You viewed"}
# This matches Freebase and Wikidata ids, numbered entities and URLs, which people cannot read.
_OPAQUE = re.compile(r"/?[mg][./]\w+|[eQ]\d+|https?://\S+")


def explain(scorer: Scorer, request: Explain, row: int) -> Explanation:
    catalogue = scorer.loaded.catalogue
    item = catalogue.require(request.item)
    matrix, parts = _with_parts(scorer, row, item, request.context)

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

    deeds = functools.partial(_deeds, scorer, row, request.cart)
    merged = Matrix(cells, liked, nodes, 0, 0)
    reasons = _reasons(catalogue, item, facts, merged, deeds, repeats=bool(scorer.repeats))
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


def _graph_facts(catalogue: Catalogue, item: int) -> dict[int, tuple[str, str]]:
    """The (relation, value) by which an item reaches each node that may be named."""
    facts = {
        node: (relation, catalogue.names.get(node, value))
        for relation, value, node in catalogue.attributes.facts(item)
        if node >= catalogue.trained_size or (node >= 0 and catalogue.visible[node])
    }
    return facts | {node: (_WORD, word) for node, word in catalogue.words(item).items()}


def _deeds(scorer: Scorer, row: int, cart: Sequence[str], item: int) -> tuple[str, int]:
    """The weightiest thing that the user did with an item, in words, and how many times."""
    if scorer.loaded.catalogue.ids[item] in cart:
        return "Your cart has", 1
    entries = scorer.histories.entries.take(scorer.histories.span(row))
    types = entries.types[(entries.items == item) & entries.liked].tolist()
    names = [scorer.loaded.event_types.names[number] for number in types]
    name = next((name for name in _DEEDS if name in names), None)
    return (_DEEDS[name], names.count(name)) if name else ("You liked", len(names))


def _reasons(
    catalogue: Catalogue,
    item: int,
    facts: dict[int, tuple[str, str]],
    matrix: Matrix,
    deeds: Callable[[int], tuple[str, int]],
    *,
    repeats: bool,
) -> list[Reason]:
    """With `repeats`, having had the item itself counts towards its score."""
    totals = matrix.cells.sum(axis=1)
    rows = [
        row
        for row in np.argsort(-totals, kind="stable").tolist()
        if totals[row] > 0
        and matrix.liked[row] != UNNAMED
        and (repeats or matrix.liked[row] != item)
    ]
    target = _name(catalogue, item)
    reasons: list[Reason] = []
    for row in rows[:_REASONS]:
        liked = matrix.liked[row]
        by_node = dict(zip(matrix.nodes, matrix.cells[row].tolist(), strict=True))
        both = [
            (node, relation, value)
            for node, (relation, value) in _graph_facts(catalogue, liked).items()
            if node in facts
            and liked != item
            and (relation != _WORD or (is_telling(value) and not catalogue.is_common_word(node)))
        ]
        # What most items have, such as being in stock, may add the most but tells people least.
        both.sort(key=lambda f: (bool(_OPAQUE.fullmatch(f[2])), catalogue.items_with(f[0])))
        shared: list[SharedFact] = [
            {"relation": relation, "value": value, "contribution": by_node.get(node)}
            for node, relation, value in both
        ]
        link = facts[liked][0] if liked in facts and liked < catalogue.trained_size else None
        if link is not None:
            clause = f"is linked to {target} by {_in_words(link)}"
        elif both and catalogue.items_with(both[0][0]) <= _MAX_FACT_SHARE * catalogue.trained_size:
            clause = f"shares {_shared_in_words(shared[0])} with {target}"
        else:
            clause = f"appeals to the same tastes as {target}"
        opening, times = deeds(liked)
        text = f"{opening} {_name(catalogue, liked)}, which {clause}."
        if liked == item:
            text = f"{opening} {target} {'before' if times == 1 else f'{times} times'}."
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


def _shared_in_words(fact: SharedFact) -> str:
    """Name a shared fact, or only its relation if its value is unreadable."""
    relation, value = fact["relation"], fact["value"]
    if relation == _WORD:
        return f"the word{'s' * (' ' in value)} “{value}”"
    return f"its {_in_words(relation)}" + ("" if _OPAQUE.fullmatch(value) else f" ({value})")


def _name(catalogue: Catalogue, item: int) -> str:
    return catalogue.titles[item] or catalogue.ids[item]


def _in_words(relation: str) -> str:
    """`film.film.costume_design` reads as `costume design`."""
    return re.split(r"[./#]", relation)[-1].replace("_", " ") or relation
