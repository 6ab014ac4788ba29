"""`kni evaluate`"""

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from .options import AsJson, BundlePath, Device
from .read_options import Files, with_read_options

if TYPE_CHECKING:
    from ..offline.read import ReadOptions


@with_read_options
def evaluate(
    bundle: BundlePath,
    files: Files,
    k: Annotated[
        list[int] | None,
        typer.Option(
            "--k", "-k", ge=1, show_default="10 and 20", description="List lengths; repeatable."
        ),
    ] = None,
    device: Device = "auto",
    as_json: AsJson = False,
    *,
    options: "ReadOptions",
) -> None:
    """Measure a bundle's click probabilities and top-N lists on rows it was not trained on."""
    from ..offline.evaluation.evaluate import evaluate, evaluate_baselines
    from ..offline.progress import Progress
    from ..offline.read import read_interactions
    from ..service.bundle_engine import BundleEngine
    from ..store.bundle.folder import Bundle

    opened = Bundle.open(bundle)
    if options.positive_rating is None:
        options = replace(options, positive_rating=opened.manifest.serving.positive_rating)
    rows = read_interactions(files, options)
    job = BundleEngine(opened, device), rows, k or [10, 20], Progress()
    metrics, baselines = evaluate(*job), evaluate_baselines(*job)
    if as_json:
        typer.echo(json.dumps(metrics | baselines))
        return
    if baselines:
        typer.echo("  ".join([f"{'':<14}{opened.manifest.model:<6}", *baselines]))
    for name, value in metrics.items():
        others = (f"{baseline[name]:.4f}" for baseline in baselines.values() if name in baseline)
        typer.echo("  ".join([f"{name:<14}{value:.4f}", *others]))
