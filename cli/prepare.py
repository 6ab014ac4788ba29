"""`kni prepare`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .read_options import Files, Kg, with_read_options

if TYPE_CHECKING:
    from ..offline.read import ReadOptions


@with_read_options
def prepare(
    files: Files,
    out: Annotated[
        Path, typer.Option(description="The folder for train.csv, valid.csv and test.csv.")
    ],
    kg: Kg = None,
    seed: Annotated[int, typer.Option(ge=0, description="The same seed gives the same files.")] = 0,
    *,
    options: "ReadOptions",
) -> None:
    """Prepare data as the KNI paper does: sample negatives and split 6:2:2.

    With --kg, only the items in the graph are kept, and kg.csv is written too.
    """
    from ..offline.data.prepare import write_splits
    from ..offline.read import read_dataset

    dataset = read_dataset(files, kg=kg, options=options)
    typer.echo("\n".join(dataset.describe()))
    for path, rows in write_splits(dataset.interactions, dataset.triples, out, seed).items():
        typer.echo(f"Wrote {rows:,} rows to {path}")
