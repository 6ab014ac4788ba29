"""`kni recommend`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ..common.errors import InputError
from ..common.process import prepare_process
from ..store.defaults import DEFAULT_NAMESPACE
from .options import Device, Namespace, SeenDays, StoreUrl, open_store


def recommend(
    out: Annotated[Path, typer.Option(metavar="FILE", description="A .parquet or .csv file.")],
    bundle: Annotated[
        Path | None,
        typer.Argument(description="Without one, the store's live release and its events."),
    ] = None,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    k: Annotated[int, typer.Option("--k", "-k", ge=1, description="Items for each user.")] = 10,
    device: Device = "auto",
    seen_days: SeenDays = None,
) -> None:
    """Write every user's top-N to a file."""
    prepare_process()
    from ..offline.batch import check_output, recommend_all
    from ..offline.progress import Progress
    from ..service.bundle_engine import BundleEngine
    from ..service.store_engine import engine_on
    from ..store.bundle.folder import Bundle

    check_output(out)
    with ExitStack() as stack:
        if bundle and store is None:
            engine = BundleEngine(Bundle.open(bundle), device, seen_days)
        else:
            opened = stack.enter_context(open_store(store, namespace))
            engine = stack.enter_context(engine_on(opened, device, seen_days))
        if bundle and store and Bundle.open(bundle).manifest != engine.loaded.manifest:
            raise InputError(
                f"{bundle} is not the store's live release; publish it first, or leave out "
                "either the bundle or the store (--store, KNI_STORE)"
            )
        users = recommend_all(engine, k, out, Progress())
    typer.echo(f"Wrote recommendations for {users:,} users to {out}.")
