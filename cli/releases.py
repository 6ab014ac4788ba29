"""`kni releases`"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..store.defaults import DEFAULT_KEEP, DEFAULT_NAMESPACE
from .options import AsJson, Keep, Namespace, StoreUrl, open_store

if TYPE_CHECKING:
    from ..store.releases.pointer import Pointer
    from ..store.releases.release import Release

app = typer.Typer(no_args_is_help=True, description="List, promote, roll back and prune releases.")

_LINE = (
    "{release:<24}{role:<14}{model:<12}{validation:>15}{replies:>12}{clicks:>10}{click_rate:>12}"
)


@app.command("list")
def list_releases(
    store: StoreUrl = None, namespace: Namespace = DEFAULT_NAMESPACE, as_json: AsJson = False
) -> None:
    """Show the releases, newest first, with their click rates."""
    with open_store(store, namespace) as opened:
        pointer = opened.releases.pointer()
        rows = [_row(opened.releases[name], pointer) for name in reversed(pointer.releases)]
    if as_json:
        typer.echo(json.dumps(rows))
    elif not rows:
        typer.echo("There are no releases; `kni publish BUNDLE` makes one.")
    else:
        typer.echo(_LINE.format(**{name: name for name in rows[0]}))
        for row in rows:
            role = f"{row['role']} {row['percent']:g}%" if row["role"] else ""
            validation = f"{row['judged_by'] or ''} {_rounded(row['validation'])}"
            shown = {"role": role, "validation": validation}
            typer.echo(_LINE.format(**row | shown | {"click_rate": _rounded(row["click_rate"])}))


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


def _row(release: "Release", pointer: "Pointer") -> dict[str, Any]:
    roles = {
        pointer.live: ("live", 100 - pointer.canary_percent),
        pointer.canary: ("canary", pointer.canary_percent),
    }
    role, percent = roles.get(release.id, (None, 0.0))
    usage = release.usage()
    manifest = release.manifest if release.is_present() else None
    return {
        "release": release.id,
        "role": role,
        "percent": percent,
        "model": manifest.model if manifest else "(damaged)",
        "judged_by": manifest and manifest.main_metric,
        "validation": manifest and manifest.metrics.get("model", {}).get(manifest.main_metric),
        "replies": usage.replies,
        "clicks": usage.clicks,
        "click_rate": usage.clicks / usage.replies if usage.replies else None,
    }


def _rounded(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
