"""How much each item sells, how often it is chosen again, and whether it is rising or fading.

Training takes them as they stood before each step, or they would give its targets away.
"""

import numpy as np
from numpy.typing import NDArray

from ..data.graph import Graph
from ..data.ragged import pair_keys

STATISTICS = 4

_MAX_PERIODS = 64
_MAX_CELLS = 1 << 24
# The half-lives of the counts, as shares of the log. The last two are compared with the one before.
_HALF_LIVES = np.array([np.inf, 0.2, 0.04, 0.01])[:, None]
_PRIOR_USERS = 3


def item_statistics(graph: Graph) -> tuple[NDArray[np.intp], NDArray[np.float16]]:
    """The period of each of the graph's rows, and the statistics at the start of each period.

    The latter are [periods + 1, items, STATISTICS], and end with those of the whole log.
    """
    rows, count = graph.rows, int(np.clip(_MAX_CELLS // graph.items, 4, _MAX_PERIODS))
    times = rows.times if graph.timed else np.arange(len(rows))
    periods = np.quantile(times, np.arange(1, count) / count).searchsorted(times)
    likes = graph.events.values[rows.clicked[graph.events.values]][::-1]
    firsts = likes[np.unique(pair_keys(rows.users[likes], rows.items[likes]), return_index=True)[1]]

    table = np.zeros((count + 1, graph.items, STATISTICS), np.float16)
    decayed, users = np.zeros((len(_HALF_LIVES), graph.items)), np.zeros(graph.items)
    for period in range(count):
        users += np.bincount(rows.items[firsts[periods[firsts] == period]], minlength=graph.items)
        decayed *= np.exp2(-1 / (count * _HALF_LIVES))
        decayed += np.bincount(rows.items[likes[periods[likes] == period]], minlength=graph.items)
        # Each count is scaled to the log's whole length, so that early periods look like late ones.
        ever, lasting, *recent = decayed * (len(likes) / decayed.sum(axis=1).clip(min=1))[:, None]
        repeats = np.log1p((decayed[0] - users) / (users + _PRIOR_USERS))
        rises = (np.log1p(3 * counts / (lasting + 20)) - 1 for counts in recent)
        table[period + 1] = np.column_stack([np.log1p(ever) / 2 - 1, 3 * repeats, *rises])
    return periods, table
