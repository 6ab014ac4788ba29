"""`kni recommend`"""

from typing import Annotated, Any

import typer

from ..common.process import prepare_process
from ..store.defaults import DEFAULT_NAMESPACE
from .jobs import OptionalBundle, Out, open_engine
from .options import Device, Namespace, SeenDays, StoreUrl


def _flag(text: str, *names: str, **details: Any) -> Any:
    return typer.Option(*names, description=text, rich_help_panel="Each list", **details)


def recommend(
    out: Out,
    bundle: OptionalBundle = None,
    for_users: Annotated[
        str | None,
        typer.Option("--for", metavar="FILE", description="Only the users in this file."),
    ] = None,
    user_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", description="The ids in that file.")
    ] = None,
    k: Annotated[int, _flag("Items for each user.", "--k", "-k", ge=1)] = 10,
    filters: Annotated[
        list[str] | None, _flag("Such as in_stock:true. Repeatable.", "--filter", metavar="FILTER")
    ] = None,
    exclude: Annotated[
        list[str] | None, _flag("An item to leave out. Repeatable.", metavar="ITEM")
    ] = None,
    boost: Annotated[
        list[str] | None, _flag("Such as 'brand:Acme*1.5'. Repeatable.", metavar="FILTER*FACTOR")
    ] = None,
    pin: Annotated[
        list[str] | None, _flag("An item that comes first. Repeatable.", metavar="ITEM")
    ] = None,
    at_most: Annotated[
        list[str] | None, _flag("Such as category:2. Repeatable.", metavar="ATTRIBUTE:N")
    ] = None,
    include_seen: Annotated[
        bool | None, _flag("Keep what the user has seen.", show_default="the release's choice")
    ] = None,
    only_seen: Annotated[bool, _flag("Buy it again.", "--only-seen")] = False,
    diversity: Annotated[float, _flag("Trades score for variety.", ge=0, le=1)] = 0.0,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    device: Device = "auto",
    seen_days: SeenDays = None,
) -> None:
    """Write each user's top-N to a file."""
    prepare_process()
    from ..offline.batch import recommend_all
    from ..offline.progress import Progress
    from ..offline.tables import check_output
    from ..service.requests import History, Recommend

    check_output(out)
    each = Recommend(
        k=k,
        filter=filters or (),
        exclude=exclude or (),
        boost=boost or (),
        pin=pin or (),
        at_most=at_most or (),
        include_seen=include_seen,
        only_seen=only_seen,
        diversity=diversity,
    )
    with open_engine(bundle, store, namespace, device, seen_days) as engine:
        users = None
        if for_users is not None:
            from ..offline.read import ReadOptions
            from ..offline.read.user_list import read_user_list

            options = ReadOptions(user_column=user_column)
            users = read_user_list(
                for_users, options, lambda u: engine.ask([History(u, 0)])[0]["known"]
            )
        count = recommend_all(engine, each, out, Progress(), users)
    typer.echo(f"Wrote recommendations for {count:,} users to {out}.")
