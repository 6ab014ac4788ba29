"""Finds the users for an item, in memory that grows with the result and not with the users."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
from numpy.typing import NDArray

from ..service.engine import Engine
from ..service.requests import ScoreUsers
from .progress import Progress
from .tables import write_table

_SCHEMA = pyarrow.schema(
    {"user": "string", "rank": "int32", "score": "float64", "priority": "float64"}
)


class Audience(NamedTuple):
    """Three arrays of [users]."""

    users: NDArray[np.object_]
    scores: NDArray[np.float64]
    log_priorities: NDArray[np.float64]

    def write(self, out: Path) -> None:
        columns = {
            "user": self.users,
            "rank": np.arange(len(self.users)) + 1,
            "score": self.scores,
            "priority": np.exp(self.log_priorities - self.log_priorities.max(initial=-np.inf)),
        }
        write_table([pyarrow.table(columns, schema=_SCHEMA)], _SCHEMA, out)


def find_audience(
    engine: Engine, item: str, top: int, progress: Progress, include_seen: bool | None = None
) -> Audience:
    """The `top` users who are likeliest to like the item soon, best first."""
    engine.loaded.catalogue.require(item)
    found, held = [Audience(np.empty(0, object), np.empty(0), np.empty(0))], 0
    with progress.counting("Scoring", engine.loaded.manifest.counts["users"]) as advance:
        for page in filter(None, engine.user_pages()):
            [reply] = engine.ask([ScoreUsers(page, item, include_seen)])
            found.append(Audience(np.array(page, object), **reply))
            if (held := held + len(page)) > 2 * top:
                found, held = [_best(found, top)], top
            advance(len(page))
    return _best(found, top)


def _best(parts: list[Audience], top: int) -> Audience:
    users, scores, priorities = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((users, -priorities))[: min(top, np.isfinite(priorities).sum())]
    return Audience(users[order], scores[order], priorities[order])
