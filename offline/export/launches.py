"""Learns how much to show a new item: how earlier launches did, and what bias earns as much."""

import numpy as np
import torch

from ...model.data.graph import Graph
from ...model.predictor import Predictor
from ...store.bundle.content import Content
from ...store.bundle.manifest import Launches
from .content import ItemFeatures

_USERS, _ITEMS = 1000, 1000
_HALVINGS = 16
_MIN_LAUNCHES = 10
# As shares of the log's likes: how late a first like must be to mark a launch, and its first days.
_WARM_UP, _FIRST_DAYS = 0.25, 0.05


def fit_launches(content: Content, features: ItemFeatures, predictor: Predictor) -> Launches:
    """Some trained items are placed by their content, and tried in some users' lists."""
    graph, tensor, rng = predictor.graph, predictor.model.tensor, np.random.default_rng(0)
    users = rng.permutation(np.flatnonzero(graph.likes.lengths))[:_USERS]
    items = np.sort(rng.permutation(graph.items)[:_ITEMS])
    rows = content.predict(features.of(items))[0]
    if rows.any():
        items, rows = items[rows.any(axis=1)], rows[rows.any(axis=1)]

    # In a tiny catalogue the whole of it is in every list, so its best part stands for the list.
    places = min(Launches.PLACES, graph.items // 5 + 1)
    tastes = predictor.tastes(users, np.arange(graph.items))
    last = torch.cat([part.add_(predictor.bias).topk(places).values[:, -1] for part in tastes])
    scores = predictor.encode_users(users)[0] @ tensor(rows[:, : content.dim]).T
    needed = (last[:, None] - scores).cpu().numpy() - rows[:, -1]
    needed = needed[np.isfinite(needed) & ~graph.seen.contains(users[:, None], items)]
    reaches = Launches.WIDEST_REACH * 0.5 ** np.arange(_HALVINGS)
    biases = np.quantile(needed if len(needed) else predictor.bias.min().item(), reaches)
    return Launches(share=launch_share(graph), biases=biases.tolist())


def launch_share(graph: Graph) -> float:
    """The mean share of the likes that an item got after its first. Those with none count too.

    Where the log shows too few launches, a new item is taken to do as the median item does.
    """
    likes, total = graph.clicks(), len(graph.likes.members)
    share = float(np.median(likes[likes > 0])) / total
    if graph.timed:
        items = graph.likes.members[graph.likes.values.argsort(kind="stable")]
        firsts = np.full(graph.items, total)
        np.minimum.at(firsts, items, np.arange(total))
        window = _FIRST_DAYS * total
        launched = (firsts > _WARM_UP * total) & (firsts < total - window)
        if (count := np.count_nonzero(launched)) >= _MIN_LAUNCHES:
            ages = np.arange(total) - firsts[items]
            early = np.count_nonzero(launched[items] & (ages > 0) & (ages <= window))
            share = float((early + 1) / (count * window))
    return share * float(np.mean(likes > 0))
