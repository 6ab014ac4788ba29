"""`kni inspect`"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from .read_options import Files, Items, Kg, Social, Users, with_read_options

if TYPE_CHECKING:
    from ..offline.read import ReadOptions


@with_read_options
def inspect(
    files: Files,
    kg: Kg = None,
    items: Items = None,
    social: Social = None,
    users: Users = None,
    as_json: Annotated[
        bool, typer.Option("--json", description="Print the counts as JSON.")
    ] = False,
    *,
    options: "ReadOptions",
) -> None:
    """Say how the files are understood, without training."""
    from ..offline.read import read_dataset, summarise

    dataset = read_dataset(files, kg=kg, items=items, social=social, users=users, options=options)
    if as_json:
        typer.echo(json.dumps(asdict(summarise(dataset.interactions))))
    else:
        typer.echo("\n".join(dataset.describe()))
