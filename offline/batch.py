"""Top-N for many users, written a page at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow

from ..common.iterables import paged
from ..service.engine import Engine
from ..service.replies import RankedColumns
from ..service.requests import BatchRecommend, Recommend
from .progress import Progress
from .read.messages import counted, listed
from .tables import Table, write_table

_SCHEMA = pyarrow.schema(
    {
        "user": "string",
        "rank": "int32",
        "item": "string",
        "score": "float64",
        "title": "string",
        "source": "string",
    }
)
_ROWS_PER_PAGE = 100_000


def recommend_all(
    engine: Engine,
    each: Recommend,
    out: Path,
    progress: Progress,
    users: Sequence[str] | None = None,
) -> int:
    """Write the list that `each` asks for, for these users or else for all, and count the users."""
    engine.ask([each])  # A mistake in it must fail the job even if there are no users.
    _warn_of_unknown_items(engine, each, progress)
    total = engine.loaded.manifest.counts["users"] if users is None else len(users)
    count = popular = short = 0

    def pages() -> Iterator[Table]:
        nonlocal count, popular, short
        with progress.counting("Recommending", total) as advance:
            for page in engine.user_pages(users):
                for part in paged(page, max(_ROWS_PER_PAGE // each.k, 1)):
                    [reply] = engine.ask([BatchRecommend(part, each)])
                    popular += reply["sources"].count("popular")
                    short += len(part) - reply["lengths"].count(each.k)
                    yield _table(part, reply)
                count += len(page)
                advance(len(page))

    write_table(pages(), _SCHEMA, out)
    if popular:
        progress.say(f"Popular items went to {counted(popular, 'user')} with no known likes.")
    if short:
        progress.say(f"Fewer than {each.k:,} items were eligible for {counted(short, 'user')}.")
    return count


def _warn_of_unknown_items(engine: Engine, each: Recommend, progress: Progress) -> None:
    """A mistyped id would otherwise go unnoticed until the e-mails were sent."""
    catalogue = engine.loaded.catalogue
    for flag, items, positions, problem in (
        ("--exclude", each.exclude, catalogue.positions, "unknown"),
        ("--pin", each.pin, catalogue.visible_positions, "unknown or hidden"),
    ):
        if absent := [
            item for item, at in zip(items, positions(items), strict=True) if item and at < 0
        ]:
            progress.say(f"Warning: {flag} has no effect on what is {problem}: {listed(absent)}")


def _table(users: list[str], reply: RankedColumns) -> Table:
    owners = np.arange(len(users)).repeat(reply["lengths"])
    columns = {
        "user": pyarrow.array(users).take(owners),
        "rank": np.arange(len(owners)) - owners.searchsorted(owners) + 1,
        "item": reply["items"],
        "score": reply["scores"],
        "title": reply["titles"],
        "source": pyarrow.array(reply["sources"]).take(owners),
    }
    return pyarrow.table(columns, schema=_SCHEMA)
