"""`kni demo`"""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..store.defaults import DEFAULT_NAMESPACE
from .options import Device, Host, Namespace, Port
from .serve import checked_settings

if TYPE_CHECKING:
    from ..store.bundle.folder import Bundle

_Sample = Literal["synthetic", "movielens"]

_EXAMPLES = {
    "synthetic": {"name": "The synthetic shop", "user": "u1", "item": "p1"},
    "movielens": {"name": "MovieLens", "user": "1", "item": "2"},
}
_REQUESTS = """
{name} is being served. Open {url} for the console, or paste these in another terminal:

  curl '{url}/recommend/{user}?k=5'
  curl '{url}/recommend/{user}?k=3&only_seen=true'
  curl '{url}/recommend/visitor?k=3&cart={item}'
  curl '{url}/explain?user={user}&item={item}'
  curl {url}/score -H 'Content-Type: application/json' \\
    -d '{{"user": "{user}", "items": ["{item}"]}}'
  curl {url}/events -H 'Content-Type: application/json' \\
    -d '{{"events": [{{"user": "newcomer", "item": "{item}"}}]}}'
  curl '{url}/recommend/newcomer?k=5'

Ctrl-C stops it, and nothing is kept.
"""


def demo(
    data: Annotated[
        _Sample,
        typer.Option(
            description="A generated shop, or MovieLens's small set, which is downloaded."
        ),
    ] = "synthetic",
    host: Host = "127.0.0.1",
    port: Port = 8000,
    device: Device = "auto",
    publish_to: Annotated[
        str | None,
        typer.Option(
            envvar="KNI_DEMO_PUBLISH_TO",
            metavar="URL",
            description="Publish to this store, unless it has a live release, and exit.",
        ),
    ] = None,
    namespace: Namespace = DEFAULT_NAMESPACE,
) -> None:
    """Train on a sample, publish it to a temporary store, and serve it."""
    with tempfile.TemporaryDirectory(prefix="kni-demo-") as scratch:
        if publish_to is not None:
            typer.echo(_publish_first(publish_to, namespace, data, Path(scratch), device))
            return
        from ..service.http import server

        # Never the user's own store, whatever KNI_STORE says.
        store = f"sqlite:///{scratch}/store.db"
        settings = checked_settings(
            store=store, namespace=namespace, host=host, port=port, device=device
        )
        _publish_first(store, namespace, data, Path(scratch), device)
        server.announce_when_ready(settings, _REQUESTS.format(url=settings.url, **_EXAMPLES[data]))
        server.serve(settings)


def _publish_first(url: str, namespace: str, data: _Sample, scratch: Path, device: str) -> str:
    """Make the sample a store's first release, and say what happened."""
    from ..store.store import Store

    with Store(url, namespace) as store:
        if not (live := store.releases.pointer().live):
            bundle = _train(data, scratch, device)
            # A real release may have arrived during training.
            if not (live := store.releases.pointer().live):
                return f"{store.releases.publish(bundle).id} is live."
    return f"{live} is live already, so the sample was not published."


def _train(data: _Sample, scratch: Path, device: str) -> "Bundle":
    from ..offline.data.movielens import fetch_movielens
    from ..offline.data.sample import write_sample
    from ..offline.job import Inputs, run_training
    from ..offline.training.train import TrainConfig
    from ..store.bundle.folder import Bundle

    if data == "synthetic":
        log, items = write_sample(scratch)
        note = "A synthetic shop: every product and event is generated."
    else:
        log, items = fetch_movielens()
        note = "MovieLens (ml-latest-small), by GroupLens."
    # Choosing this spares the demo a second training.
    out, config = scratch / "bundle", TrainConfig.of("kni", {"text": True})
    run_training(Inputs([str(log)], items=str(items)), config, out, device, note=note)
    return Bundle.open(out)
