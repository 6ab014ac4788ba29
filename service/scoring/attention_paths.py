"""KGAT's attention paths: from the user to a liked item, and on to the item being explained."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..release.loaded import LoadedRelease
from ..replies import AttentionPath, Neighbour
from .scorer import Scorer

_PATHS = 10
_LIKES_FOLLOWED = 64


def attention_paths(
    scorer: Scorer, row: int, item: int, labels: Mapping[int, Neighbour]
) -> list[AttentionPath]:
    """The strongest paths, if the model has any. `labels` names the nodes around `item`."""
    loaded, catalogue = scorer.loaded, scorer.loaded.catalogue
    if loaded.manifest.explanation != "attention-paths" or not scorer.histories.personal[row]:
        return []
    users = scorer.histories.neighbourhoods(np.array([row]))
    [attention], [likes] = loaded.run_head(users)["attention"], users.items
    slots = np.flatnonzero((attention > 0) & catalogue.visible[likes] & (likes != item))
    slots = slots[np.argsort(-attention[slots], kind="stable")[:_LIKES_FOLLOWED]]
    of_item = _attended(loaded, item)
    paths: list[AttentionPath] = [
        {**catalogue.describe(liked), "through": through, "attention": first * onward}
        for liked, first in zip(likes[slots].tolist(), attention[slots].tolist(), strict=True)
        for through, onward in _joins(loaded, liked, of_item, labels)
    ]
    return sorted(paths, key=lambda path: -path["attention"])[:_PATHS]


def _joins(
    loaded: LoadedRelease, liked: int, of_item: Mapping[int, float], labels: Mapping[int, Neighbour]
) -> Iterator[tuple[Neighbour | None, float]]:
    """Each way from a liked item to the explained one. Those through users count as one."""
    if liked in of_item and liked < loaded.catalogue.trained_size:
        yield None, of_item[liked]
    first_user = loaded.manifest.counts["items"] + loaded.manifest.counts["entities"]
    of_liked, audience = _attended(loaded, liked), 0.0
    for node in sorted(of_liked.keys() & of_item.keys()):
        if node >= first_user:
            audience += of_liked[node] * of_item[node]
        elif node in labels:
            yield labels[node], of_liked[node] * of_item[node]
    if audience:
        yield {"kind": "audience"}, audience


def _attended(loaded: LoadedRelease, item: int) -> dict[int, float]:
    """An item's attention on each of its neighbours. One added after training has none."""
    if item >= loaded.catalogue.trained_size:
        return {}
    side = loaded.side
    span = slice(side.neighbour_starts[item], side.neighbour_starts[item + 1])
    nodes, weights = side.neighbours[span].tolist(), side.neighbour_weights[span].tolist()
    return dict(zip(nodes, weights, strict=True))
