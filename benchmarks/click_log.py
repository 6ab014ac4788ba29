"""Reads the news impressions, cuts them into ten-minute steps, and sends them to a server."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv

from kni.common.iterables import paged
from kni.service.http.schemas.limits import MAX_LIST

CONTEXT = ("device", "page", "shown", "subscriber")
STEP_SECONDS = 600
STEPS_PER_DAY = 24 * 3600 // STEP_SECONDS

Table = Any
"""A `pyarrow.Table`, for which the library has no types."""


def read_split(data: Path, *, valid: bool = False) -> tuple[Table, Table]:
    """The training rows and the later rows, each in order of time."""
    ids = pyarrow.csv.ConvertOptions(column_types={"user": "string", "item": "string"})

    def read(name: str) -> Table:
        path = data / "news" / f"{name}.csv.gz"
        return pyarrow.csv.read_csv(path, convert_options=ids).sort_by("timestamp")

    return split_at_day(read("train"), -2) if valid else (read("train"), read("test"))


def split_at_day(rows: Table, day: int) -> tuple[Table, Table]:
    """Cuts between two steps. A negative `day` counts from the end."""
    steps = _step_numbers(rows)
    origin = steps[0] if day >= 0 else steps[-1] + 1
    cut = int(np.searchsorted(steps, origin + day * STEPS_PER_DAY))
    return rows[:cut], rows[cut:]


def by_step(rows: Table) -> Iterator[tuple[int, Table]]:
    steps, starts = np.unique(_step_numbers(rows), return_index=True)
    for step, (start, stop) in zip(steps.tolist(), pairwise([*starts, len(rows)]), strict=True):
        yield step, rows[start:stop]


def _step_numbers(rows: Table) -> np.ndarray:
    return rows["timestamp"].to_numpy() // STEP_SECONDS


def as_json(rows: Table, *fields: str, context: Sequence[str]) -> list[dict[str, Any]]:
    """An object for each row, with the `context` columns nested as the API takes them."""
    objects = rows.select(fields).to_pylist()
    if context:
        for entry, values in zip(objects, rows.select(context).to_pylist(), strict=True):
            entry["context"] = values
    return objects


def post(server: Any, route: str, field: str, entries: Sequence[Any]) -> list[Any]:
    """Sends as few requests as the API's limit allows, and returns their replies."""
    return [server.json("POST", route, json={field: page}) for page in paged(entries, MAX_LIST)]


def add_new_items(server: Any, rows: Table, known: set[str]) -> None:
    """Adds to the server's catalogue, and to `known`."""
    new = [item for item in rows["item"].unique().to_pylist() if item not in known]
    post(server, "/items", "items", [{"item": item} for item in new])
    known.update(new)


def send_events(server: Any, rows: Table, context: Sequence[str] = CONTEXT) -> None:
    events = as_json(rows, "user", "item", "label", "timestamp", context=context)
    post(server, "/events", "events", events)
