"""`kni publish`"""

from typing import Annotated

import typer

from ..common.errors import InputError
from ..store.defaults import DEFAULT_KEEP, DEFAULT_NAMESPACE
from .options import BundlePath, Keep, Namespace, StoreUrl, open_store
from .release_text import head_to_head_text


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
    unless_worse: Annotated[
        bool,
        typer.Option(
            "--unless-worse",
            envvar="KNI_UNLESS_WORSE",
            description="Refuse a model that is clearly worse than the live one on recent rows.",
        ),
    ] = False,
    keep: Keep = DEFAULT_KEEP,
) -> None:
    """Compare a bundle with the live release, and make it live. Servers swap by themselves."""
    from ..offline.evaluation.head_to_head import head_to_head
    from ..service.release.loader import is_outage
    from ..store.bundle.folder import Bundle
    from ..store.releases.release import Release

    def judge(candidate: Release, live: Release) -> None:
        try:
            result = head_to_head(target, opened, candidate, live)
        except Exception as error:
            # Whatever is wrong with the live release must not stand in the way of its replacement.
            if is_outage(error):
                raise
            typer.echo(f"The model was not compared with the live release: {error}.", err=True)
            return
        typer.echo(head_to_head_text(result), err=True)
        if unless_worse and not force and result.verdict == "worse":
            raise InputError(
                f"{bundle} is worse than the live release; --force publishes it anyway"
            )
        candidate.set_head_to_head(result)

    opened = Bundle.open(bundle)
    with open_store(store, namespace, create=True) as target:
        release = target.releases.publish(
            opened, canary_percent=canary, force=force, keep=keep, judge=judge
        )
    typer.echo(f"Published to {target.location}, namespace {namespace}.", err=True)
    role = "live" if canary is None else f"the canary for {canary:g}% of users"
    typer.echo(f"{release.id} is {role}.")
