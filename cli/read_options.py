"""The flags that say how to read files, defined once for every command that reads some.

A command takes them all with one decorator and one keyword parameter called `options`:

    @with_read_options
    def train(files: Files, kg: Kg = None, *, options: "ReadOptions") -> None: ...

Import `ReadOptions` under TYPE_CHECKING, so that `--help` does not wait for DuckDB.
"""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from ..common.errors import InputError

Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE...", description="Interactions: files, folders, globs or URLs."),
]
Kg = Annotated[str | None, typer.Option(description="A knowledge graph: head, relation, tail.")]
Items = Annotated[str | None, typer.Option(description="Items with their titles and attributes.")]
Social = Annotated[str | None, typer.Option(description="Friendships: user, friend.")]
Users = Annotated[str | None, typer.Option(description="Users with their attributes.")]

_EVENT_LABELS = {"1": True, "0": False, "skip": None}


def _flag(name: str, kind: Any, text: str, metavar: str | None = None) -> inspect.Parameter:
    option = typer.Option(description=text, metavar=metavar, rich_help_panel="Reading the files")
    typed, keyword = Annotated[kind | None, option], inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, keyword, default=None, annotation=typed)


_FLAGS = [
    _flag("user_column", str, "The user ids: a column's name, or its number from 1.", "COLUMN"),
    _flag("item_column", str, "The item ids.", "COLUMN"),
    _flag("label_column", str, "Clicks as 0 or 1. 'none' leaves any such column out.", "COLUMN"),
    _flag("rating_column", str, "The ratings.", "COLUMN"),
    _flag("time_column", str, "The times.", "COLUMN"),
    _flag("event_column", str, "The types of event.", "COLUMN"),
    _flag("quantity_column", str, "Quantities or counts. Negative ones are returns.", "COLUMN"),
    _flag("basket_column", str, "The orders or invoices that group rows.", "COLUMN"),
    _flag("status_column", str, "Says which orders were cancelled or failed.", "COLUMN"),
    _flag("title_column", str, "The titles in the items file.", "COLUMN"),
    _flag("description_column", str, "The descriptions in the items file.", "COLUMN,..."),
    _flag("hidden_column", str, "Says which items in the items file to hide.", "COLUMN"),
    _flag("items_key", str, "The items file's column that has the log's items.", "COLUMN"),
    _flag("guests", str, "The user ids that mean a guest, such as '0,guest', or 'none'.", "ID,..."),
    _flag("context", str, "Columns that affect clicks, such as 'device,page'.", "COLUMN,..."),
    _flag("positive_rating", float, "The lowest positive rating; by default 70% of the top."),
    _flag("unrated", str, "The rating that means 'not rated', such as 0, or 'none'.", "VALUE"),
    _flag("event_labels", str, "What each event means: 'buy=1,shown=0,*=skip'.", "TYPE=LABEL,..."),
    _flag("date_order", Literal["day-first", "month-first"], "How to read 01/02/2026."),
    _flag("links", str, "Maps items to the graph's entities: item, entity.", "FILE"),
    _flag("encoding", str, "The encoding of text files, if not UTF-8.", "NAME"),
]


def with_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the reading flags in place of `options`, which it then fills from them."""

    @functools.wraps(command)
    def with_flags(*arguments: Any, **named: Any) -> None:
        from ..offline.read import ReadOptions

        flags = {flag.name: named.pop(flag.name, None) for flag in _FLAGS}
        given = {name: value for name, value in flags.items() if value is not None}
        if "event_labels" in given:
            given["event_labels"] = _parse_event_labels(given["event_labels"])
        if "context" in given:
            given["context"] = _parse_context(given["context"])
        if "guests" in given:
            names = [] if given["guests"] == "none" else given["guests"].split(",")
            given["guests"] = tuple(map(str.strip, names))
        if "unrated" in given:
            given["unrated"] = _parse_unrated(given["unrated"])
        if not math.isfinite(given.get("positive_rating", 0)):
            raise InputError("--positive-rating must be a number, such as 4")
        command(*arguments, **named, options=ReadOptions(**given))

    declared = inspect.signature(command).parameters
    parameters = [*(declared[name] for name in declared if name != "options"), *_FLAGS]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_flags


def _parse_context(text: str) -> tuple[str, ...]:
    names = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if not names:
        raise InputError("--context names no column; write it as in --context device,page")
    return names


def _parse_unrated(text: str) -> float:
    try:
        return math.nan if text == "none" else float(text)
    except ValueError:
        raise InputError("--unrated must be a number, such as 0 or -1, or 'none'") from None


def _parse_event_labels(text: str) -> dict[str, bool | None]:
    labels: dict[str, bool | None] = {}
    for entry in text.split(","):
        event, _, label = (part.strip() for part in entry.rpartition("="))
        if not event or label not in _EVENT_LABELS:
            raise InputError(
                f"--event-labels cannot use {entry!r}; write TYPE=1, TYPE=0 or TYPE=skip, "
                "with commas between them"
            )
        labels[event] = _EVENT_LABELS[label]
    return labels
