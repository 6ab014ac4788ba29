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
    replay: Annotated[
        bool, typer.Option("--replay", description="Send the rows as events, a step at a time.")
    ] = False,
    step: Annotated[
        float,
        typer.Option(metavar="MINUTES", ge=0, description="Of a replay; 0 takes each time alone."),
    ] = 10,
    device: Device = "auto",
    as_json: AsJson = False,
    *,
    options: "ReadOptions",
) -> None:
    """Measure a bundle's click probabilities and top-N lists on rows it was not trained on."""
    from ..offline.evaluation.evaluate import evaluate
    from ..offline.evaluation.replay import replayed, scratch_engine
    from ..offline.progress import Progress
    from ..offline.read import read_interactions
    from ..service.bundle_engine import BundleEngine
    from ..store.bundle.folder import Bundle

    opened, ks = Bundle.open(bundle), k or [10, 20]
    manifest = opened.manifest
    if options.positive_rating is None:
        options = replace(options, positive_rating=manifest.serving.positive_rating)
    if manifest.ranker and not options.context:
        logged = tuple(field.name for field in manifest.ranker.fields if field.source == "request")
        options = replace(options, context=logged, context_optional=True)
    rows = read_interactions(files, options)
    if replay:
        with scratch_engine(opened, device) as engine:
            results = evaluate(engine, rows, ks, Progress(), replayed(engine, rows, 60 * step))
    else:
        results = evaluate(BundleEngine(opened, device), rows, ks, Progress())

    metrics, baselines = results.pop("model"), results
    if as_json:
        typer.echo(json.dumps(metrics | baselines))
        return
    if baselines:
        typer.echo("  ".join([f"{'':<14}{manifest.model:<6}", *baselines]))
    for name, value in metrics.items():
        others = (f"{baseline[name]:.4f}" for baseline in baselines.values() if name in baseline)
        typer.echo("  ".join([f"{name:<14}{value:.4f}", *others]))
