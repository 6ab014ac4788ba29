"""What the batch jobs share: their flags, and the engine that they ask."""

from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..common.errors import InputError
from .options import Device, open_store

if TYPE_CHECKING:
    from ..service.engine import Engine

Out = Annotated[Path, typer.Option(metavar="FILE", description="A .parquet or .csv file.")]
OptionalBundle = Annotated[
    Path | None,
    typer.Argument(description="Without one, the store's live release and its events."),
]


@contextmanager
def open_engine(
    bundle: Path | None, store: str | None, namespace: str, device: Device, seen_days: float | None
) -> Generator["Engine"]:
    from ..service.bundle_engine import BundleEngine
    from ..service.store_engine import engine_on
    from ..store.bundle.folder import Bundle

    if bundle and store is None:
        yield BundleEngine(Bundle.open(bundle), device, seen_days)
        return
    with open_store(store, namespace) as opened, engine_on(opened, device, seen_days) as engine:
        if bundle and Bundle.open(bundle).manifest != engine.loaded.manifest:
            raise InputError(
                f"{bundle} is not the store's live release; publish it first, or leave out "
                "either the bundle or the store (--store, KNI_STORE)"
            )
        yield engine
