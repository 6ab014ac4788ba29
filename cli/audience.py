"""`kni audience`"""

from typing import Annotated

import typer

from ..common.process import prepare_process
from ..store.defaults import DEFAULT_NAMESPACE
from .jobs import OptionalBundle, Out, open_engine
from .options import Device, Namespace, SeenDays, StoreUrl


def audience(
    item: Annotated[str, typer.Argument(description="The item's id.")],
    out: Out,
    bundle: OptionalBundle = None,
    top: Annotated[int, typer.Option(metavar="N", ge=1, description="How many users.")] = 1000,
    include_seen: Annotated[
        bool | None,
        typer.Option(
            description="Keep those who have seen the item.", show_default="if it comes back"
        ),
    ] = None,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    device: Device = "auto",
    seen_days: SeenDays = None,
) -> None:
    """Write the users who are likeliest to want an item to a file."""
    prepare_process()
    from ..offline.audience import find_audience
    from ..offline.progress import Progress
    from ..offline.tables import check_output

    check_output(out)
    with open_engine(bundle, store, namespace, device, seen_days) as engine:
        found = find_audience(engine, item, top, Progress(), include_seen)
    found.write(out)
    typer.echo(f"Wrote {len(found.users):,} users to {out}.")
