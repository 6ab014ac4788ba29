"""`kni compare`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import AsJson, Device
from .read_options import Files, Items, Kg, Social, Users, with_read_options

if TYPE_CHECKING:
    from ..offline.compare import Entry
    from ..offline.read import ReadOptions

_METRICS = ("ndcg@10", "recall@20", "auc")
_COSTS = ("train s", "request ms", "lists/s", "bundle MB")


@with_read_options
def compare(
    files: Files,
    model: Annotated[
        list[str] | None,
        typer.Option(
            show_default="all that the files allow", description="A model to try; repeatable."
        ),
    ] = None,
    kg: Kg = None,
    items: Items = None,
    social: Social = None,
    users: Users = None,
    valid: Annotated[
        str | None,
        typer.Option(description="Validation rows. Without them, some rows are held out."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", description="Keep each model's bundle in here.")
    ] = None,
    dim: Annotated[
        int | None, typer.Option(description="The width of every model's embeddings.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(description="The most passes over the data.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(description="The seed of the split and of every model.")
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
    *,
    options: "ReadOptions",
) -> None:
    """Train several models on one split, and show their quality and cost side by side."""
    from ..offline.compare import compare
    from ..offline.job import Inputs

    flags = {"dim": dim, "epochs": epochs, "seed": seed}
    given = {name: value for name, value in flags.items() if value is not None}
    inputs = Inputs(files, kg, items, social, valid, options, users)
    entries = compare(inputs, model or [], given, out, device)
    typer.echo(json.dumps([asdict(entry) for entry in entries]) if as_json else _table(entries))


def _table(entries: "list[Entry]") -> str:
    rows = [["", *_METRICS, *_COSTS]]
    for entry in entries:
        metrics = [f"{entry.metrics[m]:.4f}" if m in entry.metrics else "-" for m in _METRICS]
        rows.append([entry.name, *metrics])
        if cost := entry.cost:
            rows[-1] += [f"{cost.training_seconds:,.1f}", f"{cost.request_ms:.2f}"]
            rows[-1] += [f"{cost.lists_per_second:,.0f}", f"{cost.bundle_mb:,.1f}"]
    width = max(len(entry.name) for entry in entries)
    return "\n".join(
        name.ljust(width) + "".join(f"{cell:>11}" for cell in cells) for name, *cells in rows
    )
