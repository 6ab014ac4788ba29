"""An explanation in words: the likes that raise a score most, and what they share with the item."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ...common.event_types import CART, PURCHASE, VIEW
from ...common.text import is_telling
from ..catalogue.items import Catalogue
from ..replies import Reason, SharedFact
from ..scoring.contributions import UNNAMED, Matrix
from ..scoring.scorer import Scorer

_REASONS = 5
_WORD = "word"
# A sentence does not name a fact that more of the items have than this.
_MAX_FACT_SHARE = 0.5
# A word tells people as much as an attribute that this many times as many items have.
_WORD_DISCOUNT = 10
_DEEDS = {PURCHASE: "You bought", CART: "You picked out", VIEW: "You viewed"}
# This matches Freebase and Wikidata ids, numbered entities and URLs, which people cannot read.
_OPAQUE = re.compile(r"/?[mg][./]\w+|[eQ]\d+|https?://\S+")

_Facts = dict[int, tuple[str, str]]
"""The relation and the value by which an item reaches each node."""


def graph_facts(catalogue: Catalogue, item: int) -> _Facts:
    """Those that may be named."""
    facts = {
        node: (relation, catalogue.names.get(node, value))
        for relation, value, node in catalogue.attributes.facts(item)
        if node >= catalogue.trained_size or (node >= 0 and catalogue.visible[node])
    }
    return facts | {node: (_WORD, word) for node, word in catalogue.words(item).items()}


def deeds_of(scorer: Scorer, row: int, cart: Sequence[str], item: int) -> tuple[str, int]:
    """The weightiest thing that the user did with an item, in words, and how many times."""
    if scorer.loaded.catalogue.ids[item] in cart:
        return "Your cart has", 1
    entries = scorer.histories.entries.take(scorer.histories.span(row))
    types = entries.types[(entries.items == item) & entries.liked].tolist()
    names = [scorer.loaded.event_types.names[number] for number in types]
    name = next((name for name in _DEEDS if name in names), None)
    return (_DEEDS[name], names.count(name)) if name else ("You liked", len(names))


def reasons_for(
    catalogue: Catalogue,
    item: int,
    facts: _Facts,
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
        both = _telling(catalogue, graph_facts(catalogue, liked), facts if liked != item else {})
        shared: list[SharedFact] = [
            {"relation": relation, "value": value, "contribution": by_node.get(node)}
            for node, (relation, value) in both.items()
        ]
        link = facts[liked][0] if liked in facts and liked < catalogue.trained_size else None
        if link is not None:
            clause = f"is linked to {target} by {_in_words(link)}"
        elif both and catalogue.share_with(next(iter(both))) <= _MAX_FACT_SHARE:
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


def _telling(catalogue: Catalogue, first: _Facts, second: _Facts) -> _Facts:
    """The facts that two items share, rarest first, without the words that say nothing.

    What most items have, such as being in stock, may add the most but tells people least.
    """
    ranked: list[tuple[bool, float, int]] = []
    for node in first.keys() & second.keys():
        (relation, value), share = first[node], catalogue.share_with(node)
        if relation != _WORD:
            ranked.append((bool(_OPAQUE.fullmatch(value)), share, node))
        elif is_telling(value) and share * _WORD_DISCOUNT <= 1:
            ranked.append((False, share * _WORD_DISCOUNT, node))
    return {node: first[node] for *_, node in sorted(ranked)}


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
