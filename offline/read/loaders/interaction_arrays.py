"""Turns the table `interactions` into NumPy arrays."""

from time import time as unix_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....common.errors import InputError
from ....common.event_types import type_key
from ....common.ids import plain_id
from ....store.formats import name_hash
from ..columns import ids
from ..columns.context import context_columns
from ..columns.features import fetch_feature
from ..messages import listed, quoted
from ..parsed import Column, Feature, Interactions
from ..workspace import Workspace
from .rules import KEPT

# The optional columns of the table `interactions`, each with SQL that fills its gaps.
_DETAILS = {
    "event": "coalesce(event, '')",
    "basket": "coalesce(basket, '')",
    # A quantity must keep its sign, and stay finite, in 32 bits.
    "quantity": """CASE WHEN quantity IS NULL THEN 1 WHEN isinf(quantity) THEN quantity
        ELSE sign(quantity) * least(greatest(abs(quantity), 1e-30), 1e30) END::FLOAT""",
}


def fetch_rows(
    space: Workspace, threshold: float | None, erasures: dict[str, float], indexed: list[str]
) -> Interactions:
    stored = space.columns_of("interactions")
    details = {name: sql for name, sql in _DETAILS.items() if name in stored}
    query = f"""
        SELECT user, item, rowid AS position, rating IS NOT NULL AS rated,
            coalesce(label, rating >= '{threshold or 0}'::DOUBLE) AS positive,
            coalesce(time, 'NaN') AS time, coalesce(exported, false) AS exported,
            {", ".join(f"{sql} AS {name}" for name, sql in details.items())}
        FROM interactions WHERE {KEPT}
    """
    # Erased rows count here, or erasing the last user to click would look like a truncated log.
    ends = space.run(f"""
        SELECT if(exported, 'events', 'logs'), max(time) FROM (
            SELECT exported, time FROM interactions
            UNION ALL SELECT true, timestamp FROM exported WHERE type = 'event'
        ) WHERE time <= {unix_time()} GROUP BY 1
    """)
    texts = ["user", "item", *(name for name in details if name != "quantity")]
    numbers = ["positive", "rated", "time", "exported", *details.keys() & {"quantity"}]
    text = dict(zip(texts, space.fetch(query, texts, indexed), strict=True))
    # A query without joins keeps the order of the files.
    number = space.arrays(f"SELECT {', '.join(numbers)} FROM ({query})")

    def constant(value: np.generic) -> NDArray[Any]:
        return np.broadcast_to(value, len(number["time"]))

    types = _one_spelling(text["event"]) if "event" in text else Column([""], constant(np.int32(0)))
    return Interactions(
        user=text["user"],
        item=text["item"],
        positive=number["positive"],
        rated=number["rated"],
        time=number["time"],
        exported=number["exported"],
        event=types,
        quantity=number.get("quantity", constant(np.float32(1))),
        basket=_hashes(text["basket"]) if "basket" in text else constant(np.uint32(0)),
        event_labels=_event_labels(space),
        positive_rating=threshold,
        erased_at=erasures,
        ends=dict(ends),
    )


def _one_spelling(types: Column) -> Column:
    """Merges the spellings of each type into its commonest one."""
    commonest: dict[str, str] = {}
    for code in np.argsort(-np.bincount(types.codes), kind="stable").tolist():
        commonest.setdefault(type_key(types.values[code]), types.values[code])
    return types.renamed(lambda name: commonest[type_key(name)])


def _hashes(baskets: Column) -> NDArray[np.uint32]:
    hashes = (name_hash(name) if name else 0 for name in baskets.values)
    return np.fromiter(hashes, np.uint32)[baskets.codes]


def _event_labels(space: Workspace) -> dict[str, bool | None]:
    labels = {"positive": True, "negative": False, "skipped": None}
    seen = {key: labels[m] for key, m in sorted(space.event_meanings.items()) if m in labels}
    return {**seen, **space.options.labels_by_key}


def fetch_context(space: Workspace, commas_expected: bool) -> dict[str, Feature]:
    absent = [name for name in space.options.context if name not in space.context_found]
    if absent and not space.options.context_optional:
        choices = listed(space.context_choices, 50)
        raise InputError(
            f"no file has {listed(absent)} for --context; "
            + (f"the columns are {choices}" if choices else "the files have no named columns")
        )
    rows = f"interactions WHERE {KEPT}"
    return {
        name: fetch_feature(
            space, rows, cell, f"context {quoted(name)}", commas_expected=commas_expected
        )
        for name, cell in context_columns(space).items()
        if name not in absent
    }


def plain_users(space: Workspace, users: Column) -> Column:
    """17850.0 is the user 17850. Renaming the distinct ids is cheaper than testing each row."""
    renamed = f"UPDATE user_codes SET text = {ids.plain_id('text')} WHERE suffix(text, '.0')"
    return users.renamed(plain_id) if space.scalar(renamed) else users
