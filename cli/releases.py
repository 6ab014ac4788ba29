"""`kni releases`"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..common.errors import InputError
from ..store.defaults import DEFAULT_KEEP, DEFAULT_NAMESPACE
from .options import AsJson, Keep, Namespace, StoreUrl, open_store
from .release_text import comparison_text, release_table

if TYPE_CHECKING:
    from ..store.releases.comparison import Comparison
    from ..store.releases.pointer import Pointer
    from ..store.releases.release import Release

app = typer.Typer(no_args_is_help=True, description="List, compare, promote, roll back and prune.")


@app.command("list")
def list_releases(
    store: StoreUrl = None, namespace: Namespace = DEFAULT_NAMESPACE, as_json: AsJson = False
) -> None:
    """Show the releases, newest first, with the click rates of those that serve."""
    from ..store.releases.comparison import comparison_of

    with open_store(store, namespace) as opened:
        pointer = opened.releases.pointer()
        running = comparison_of(opened.releases, pointer.canary)
        rows = [_row(opened.releases[name], pointer, running) for name in pointer.releases[::-1]]
    if as_json:
        typer.echo(json.dumps(rows))
    elif not rows:
        typer.echo("There are no releases; `kni publish BUNDLE` makes one.")
    else:
        typer.echo(release_table(rows))
        if running:
            typer.echo(f"\n{running.summary} See `kni releases compare`.")


@app.command()
def compare(
    canary: Annotated[
        str | None, typer.Argument(description="A past canary. The latest, by default.")
    ] = None,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    as_json: AsJson = False,
) -> None:
    """Say whether the canary's users click and convert more than the live release's."""
    from ..store.releases.comparison import comparison_of

    with open_store(store, namespace) as opened:
        pointer = opened.releases.pointer()
        names = [canary or pointer.canary] if canary or pointer.canary else pointer.releases[::-1]
        comparison = next(filter(None, (comparison_of(opened.releases, n) for n in names)), None)
    if comparison is None and canary:
        raise InputError(f"no release {canary!r} has served as a canary; see `kni releases list`")
    if comparison is None:
        raise InputError("there is no canary to compare; `kni publish --canary PERCENT` starts one")
    running = comparison.canary.release == pointer.canary
    if as_json:
        typer.echo(json.dumps(comparison.model_dump(mode="json") | {"running": running}))
    else:
        typer.echo(comparison_text(comparison, running=running))


@app.command()
def promote(
    release: Annotated[str | None, typer.Argument(description="The canary, by default.")] = None,
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Make the canary, or the release named, live for every user."""
    with open_store(store, namespace) as opened:
        typer.echo(f"{opened.releases.promote(release).live} is live.")


@app.command()
def rollback(store: StoreUrl = None, namespace: Namespace = DEFAULT_NAMESPACE) -> None:
    """End the canary, or else return to the release that was live before."""
    with open_store(store, namespace) as opened:
        typer.echo(f"{opened.releases.rollback().live} is live.")


@app.command()
def prune(
    store: StoreUrl = None, namespace: Namespace = DEFAULT_NAMESPACE, keep: Keep = DEFAULT_KEEP
) -> None:
    """Delete old releases and what killed publishers left, and compact the catalogue."""
    with open_store(store, namespace) as opened:
        deleted = opened.releases.prune(keep)
        opened.catalogue.compact()
    typer.echo(f"Deleted {', '.join(deleted) or 'nothing'}.")


def _row(release: "Release", pointer: "Pointer", running: "Comparison | None") -> dict[str, Any]:
    from ..store.releases.comparison import clicks_of

    roles = {
        pointer.live: ("live", 100 - pointer.canary_percent),
        pointer.canary: ("canary", pointer.canary_percent),
    }
    role, percent = roles.get(release.id, (None, 0.0))
    counted, judged = clicks_of(release, running), release.head_to_head()
    manifest = release.manifest if release.is_present() else None
    return {
        "release": release.id,
        "role": role,
        "percent": percent,
        "model": manifest.model if manifest else "(damaged)",
        "judged_by": manifest and manifest.main_metric,
        "validation": manifest and manifest.metrics.get("model", {}).get(manifest.main_metric),
        "head_to_head": judged and judged.model_dump(mode="json"),
        "window": "experiment" if running and role else "lifetime",
        "replies": counted.lists,
        "clicks": counted.clicks,
        "click_rate": counted.rate,
    }
