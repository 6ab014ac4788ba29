"""`kni publish`"""

from typing import Annotated

import typer

from ..store.defaults import DEFAULT_KEEP, DEFAULT_NAMESPACE
from .options import BundlePath, Keep, Namespace, StoreUrl, open_store


def publish(
    bundle: BundlePath,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    canary: Annotated[
        float | None,
        typer.Option(
            metavar="PERCENT", ge=0, le=100, description="Serve only this share of users."
        ),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force",
            description="Publish even a model that lost to popularity, or has less or older data.",
        ),
    ] = False,
    keep: Keep = DEFAULT_KEEP,
) -> None:
    """Make a bundle the live release. Running servers swap to it by themselves."""
    from ..store.bundle.folder import Bundle

    opened = Bundle.open(bundle)
    with open_store(store, namespace, create=True) as target:
        release = target.releases.publish(opened, canary_percent=canary, force=force, keep=keep)
    typer.echo(f"Published to {target.location}, namespace {namespace}.", err=True)
    role = "live" if canary is None else f"the canary for {canary:g}% of users"
    typer.echo(f"{release.id} is {role}.")
