"""`kni serve`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..common.errors import InputError
from ..store.defaults import DEFAULT_NAMESPACE
from .options import Device, Host, Namespace, Port, SeenDays, StoreUrl, open_store

if TYPE_CHECKING:
    from ..service.http.settings import Settings


def serve(
    bundle: Annotated[Path | None, typer.Argument(description="Publish this bundle first.")] = None,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    host: Host = "127.0.0.1",
    port: Port = 8000,
    workers: Annotated[int, typer.Option(envvar="KNI_WORKERS", ge=1, description="Processes.")] = 1,
    threads: Annotated[
        int | None,
        typer.Option(
            envvar="KNI_THREADS",
            ge=1,
            show_default="CPUs / workers",
            description="For each worker.",
        ),
    ] = None,
    device: Device = "auto",
    seen_days: SeenDays = None,
    trust_gateway: Annotated[
        bool,
        typer.Option(
            "--trust-gateway",
            envvar="KNI_TRUST_GATEWAY",
            description="Need no key: a gateway checks.",
        ),
    ] = False,
    max_queue: Annotated[
        int | None,
        typer.Option(envvar="KNI_MAX_QUEUE", ge=1, description="Waiting requests before a 503."),
    ] = None,
    access_log: Annotated[
        bool,
        typer.Option("--access-log", envvar="KNI_ACCESS_LOG", description="Log every request."),
    ] = False,
) -> None:
    """Answer HTTP requests from the store's live release.

    Keys come from KNI_API_KEY and KNI_READ_KEY alone, so that they stay out of process lists.
    """
    flags = {name: value for name, value in locals().items() if name != "bundle"}
    from ..service.http import server

    settings = checked_settings(**flags)
    if bundle:
        typer.echo(_make_live(bundle, store, namespace), err=True)
    typer.echo(f"Listening on {settings.url}", err=True)
    server.serve(settings)


def _make_live(bundle: Path, store: str | None, namespace: str) -> str:
    """Publish the bundle if it should be, and say what happened."""
    from ..store.bundle.folder import Bundle

    opened = Bundle.open(bundle)
    with open_store(store, namespace, create=True) as target:
        live, outcome = target.releases.ensure_live(opened)
    return {
        "published": f"Published {bundle} to {target.location}, namespace {namespace}. "
        f"{live.id} is live.",
        "already live": f"{bundle} is live already, as {live.id}.",
        "rolled back": f"{bundle} was rolled back, so {live.id} stays live. "
        f"`kni publish {bundle}` makes it live again.",
    }[outcome]


def checked_settings(**flags: Any) -> "Settings":
    from pydantic import ValidationError

    from ..service.http import server
    from ..service.http.settings import Settings

    try:
        settings = Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as error:
        raise InputError.from_pydantic(error.errors()[0]) from None
    server.check(settings)
    return settings
