"""A small random graph with every kind of input, for checking models against their equations."""

import numpy as np
import torch

from kni.model.data.graph import Graph, Rows
from kni.model.data.ragged import Ragged

USERS, ITEMS, ENTITIES, RELATIONS = 7, 9, 3, 2


def small_graph(seed):
    """The last user has no friends, and the last item no feedback. No two rows share a time."""
    rng = np.random.default_rng(seed)
    pairs = rng.permutation(USERS * (ITEMS - 1))[:40].astype(np.int32)
    users, items = np.divmod(pairs, ITEMS - 1)
    liked = rng.random(len(pairs)) < 0.75
    liked[np.unique(users, return_index=True)[1]] = True
    times = 1000 + rng.permutation(500)[: len(pairs)].astype(float)
    heads, tails = np.arange(ITEMS), ITEMS + rng.integers(ENTITIES, size=ITEMS)
    kinds = rng.integers(RELATIONS, size=ITEMS)
    links = Ragged.group(
        np.r_[heads, tails], np.r_[tails, heads], np.r_[kinds, kinds + RELATIONS], ITEMS + ENTITIES
    )
    first, second = np.array([0, 0, 1, 2, 4]), np.array([1, 2, 3, 5, 5])
    friends = Ragged.of_pairs(np.r_[first, second], np.r_[second, first], USERS)
    rows = Rows.plain(users, items, liked, np.ones(len(pairs), bool), times)
    return Graph(USERS, ITEMS, rows, links, RELATIONS, friends)


def scrambled(kind, seed, **settings):
    """A model whose weights are all random, so that no neat starting value hides a mistake."""
    torch.manual_seed(seed)
    model = kind(small_graph(seed), kind.Settings(dim=4, **settings)).requires_grad_(False)
    for parameter in model.parameters():
        parameter.normal_(std=0.6)
    return model.eval()


def members(lists, row):
    return lists.members[lists.starts[row] : lists.starts[row + 1]].tolist()


def liked_pairs(graph):
    """(user, item), latest first."""
    rows = graph.rows[graph.rows.clicked]
    rows = rows[np.argsort(-rows.times)]
    return list(zip(rows.users.tolist(), rows.items.tolist(), strict=True))


def softmax(logits):
    raised = [logit.exp() for logit in logits]
    return [term / sum(raised) for term in raised]


def every_logit(predictor):
    """[users, items], by the path that is exported."""
    users, items = np.divmod(np.arange(USERS * ITEMS), ITEMS)
    return torch.from_numpy(predictor.logits(users, items)).view(USERS, ITEMS)
