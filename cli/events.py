"""`kni events`"""

import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from ..store.defaults import DEFAULT_NAMESPACE
from .options import Namespace, StoreUrl, open_store

app = typer.Typer(no_args_is_help=True, description="Export and archive what the service was told.")


@app.command()
def export(
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    out: Annotated[
        Path | None, typer.Option(show_default="standard output", description="A .jsonl file.")
    ] = None,
    since: Annotated[
        datetime | None, typer.Option(description="Only what arrived from this time on, in UTC.")
    ] = None,
) -> None:
    """Write events, catalogue changes and erasures as JSON Lines that `kni train` reads."""
    from ..store import archive

    start = since.replace(tzinfo=UTC).timestamp() if since else 0.0
    with open_store(store, namespace) as opened:
        opened.require_used()
        if out is None:
            archive.export(opened, sys.stdout.buffer, start)
        else:
            typer.echo(f"Lines written to {out}: {archive.export_to_file(opened, out, start):,}.")


@app.command()
def archive(
    folder: Annotated[Path, typer.Argument(description="Holds one export for each run.")],
    store: StoreUrl = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
    retention_days: Annotated[
        float | None,
        typer.Option(
            envvar="KNI_RETENTION_DAYS",
            ge=0,
            show_default="keep all",
            description="Then delete archived events older than this from the store.",
        ),
    ] = None,
) -> None:
    """Export what is new since the folder's last file. `kni train LOG FOLDER` reads them all."""
    from ..store.archive import archive
    from ..store.store import UNUSED_WARNING

    with open_store(store, namespace) as opened:
        done = archive(opened, folder, retention_days)
    if done.file is None:
        # This is no error, because a scheduled job archives before its first training.
        typer.echo(f"warning: nothing was archived, as {UNUSED_WARNING}", err=True)
        return
    typer.echo(f"Lines written to {done.file}: {done.lines:,}. Events trimmed: {done.trimmed:,}.")
    if done.held_back:
        typer.echo(
            "Some events past the retention were kept: they go once every release that is kept, "
            f"and so could serve again, has been trained on {folder} with them in it."
        )
