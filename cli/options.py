"""The arguments and flags that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..store.defaults import DEFAULT_URL

if TYPE_CHECKING:
    from ..store.store import Store

BundlePath = Annotated[
    Path, typer.Argument(metavar="BUNDLE", description="A folder from `kni train`.")
]
StoreUrl = Annotated[
    str | None,
    typer.Option(
        "--store",
        envvar="KNI_STORE",
        metavar="URL",
        show_default=DEFAULT_URL,
        description="redis://… or sqlite:///path.",
    ),
]
Namespace = Annotated[
    str, typer.Option(envvar="KNI_NAMESPACE", description="Keeps recommenders in one store apart.")
]
Device = Annotated[
    Literal["auto", "cpu", "cuda"],
    typer.Option(envvar="KNI_DEVICE", description="Where the model runs."),
]
Host = Annotated[
    str, typer.Option(envvar="KNI_HOST", description="Any but loopback needs KNI_API_KEY.")
]
Port = Annotated[int, typer.Option(envvar="KNI_PORT", ge=1, le=65535)]
SeenDays = Annotated[
    float | None,
    typer.Option(
        envvar="KNI_SEEN_DAYS",
        ge=0,
        show_default="never",
        description="Recommend a seen item again after this many days.",
    ),
]
Keep = Annotated[
    int, typer.Option(envvar="KNI_KEEP", ge=1, description="How many releases to keep.")
]
AsJson = Annotated[bool, typer.Option("--json", description="Print JSON.")]


def open_store(url: str | None, namespace: str, *, create: bool = False) -> "Store":
    """Only commands that publish create a store, so a mistyped path leaves nothing behind."""
    from ..store.store import Store

    return Store(url or DEFAULT_URL, namespace, create=create)
