"""`kni train`"""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..common.errors import InputError
from ..common.process import prepare_process
from .options import Device
from .read_options import Files, Items, Kg, Social, Users, with_read_options

if TYPE_CHECKING:
    from ..offline.read import ReadOptions

_MODEL = "The model"


def _setting(text: str, **details: Any) -> Any:
    return typer.Option(description=text, rich_help_panel=_MODEL, **details)


@with_read_options
def train(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="BUNDLE", description="The folder to write.")],
    kg: Kg = None,
    items: Items = None,
    social: Social = None,
    users: Users = None,
    valid: Annotated[
        str | None,
        typer.Option(description="Validation rows. Without them, some rows are held out."),
    ] = None,
    hold_back: Annotated[
        float,
        typer.Option(
            metavar="HOURS",
            ge=0,
            description="Leave the log's last hours out, for `kni publish` to compare on.",
        ),
    ] = 0,
    start: Annotated[
        Path | None,
        typer.Option(
            "--from",
            metavar="BUNDLE",
            description="Go on from this bundle, which may be --out. Give the whole log again.",
        ),
    ] = None,
    device: Device = "auto",
    note: Annotated[str | None, typer.Option(description="A line for the console to show.")] = None,
    model: Annotated[
        str | None, _setting("kni (the default), kni-paper, kgat, danser, gcmc or score.")
    ] = None,
    dim: Annotated[int | None, _setting("The width of the embeddings.")] = None,
    epochs: Annotated[int | None, _setting("The most passes over the data.")] = None,
    seed: Annotated[int | None, _setting("The same seed gives the same model.")] = None,
    goal: Annotated[
        str | None, _setting("The type of event to aim at, such as purchase.", metavar="EVENT")
    ] = None,
    text_model: Annotated[
        str | None,
        _setting(
            "A sentence encoder in ONNX for the items' text, such as Xenova/all-MiniLM-L6-v2.",
            metavar="NAME_OR_FOLDER",
        ),
    ] = None,
    encoder: Annotated[str | None, _setting("kni-paper: none, light, gcn, sage or gat.")] = None,
    hops: Annotated[int | None, _setting("kni-paper: the encoder's layers.")] = None,
    head: Annotated[str | None, _setting("kni-paper: average, attention, dot or tanh.")] = None,
    config: Annotated[Path | None, _setting("A TOML file of settings. Flags win over it.")] = None,
    tune: Annotated[
        float | None,
        _setting("Search for better settings for so many minutes.", metavar="MINUTES", ge=0),
    ] = None,
    *,
    options: "ReadOptions",
) -> None:
    """Train a model on interactions, and write it as a bundle."""
    prepare_process()
    from ..offline.job import Inputs, run_training
    from ..offline.training.train import TrainConfig

    flags = {"model": model, "dim": dim, "epochs": epochs, "seed": seed, "goal": goal}
    flags |= {"encoder": encoder, "hops": hops, "head": head}
    given = _read_config(config) | {name: v for name, v in flags.items() if v is not None}
    implied = "kni-paper" if given.keys() & {"encoder", "hops", "head"} else "kni"
    train_config = TrainConfig.of(str(given.pop("model", implied)), given)
    inputs = Inputs(files, kg, items, social, valid, options, users, hold_back, text_model)
    run_training(inputs, train_config, out, device, note, tune, start)


def _read_config(path: Path | None) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig")) if path else {}
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}") from error
