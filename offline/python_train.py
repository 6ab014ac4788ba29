"""`kni.train`: what `kni train` does, for paths or DataFrames."""

import inspect
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from pydantic import BaseModel, NonNegativeFloat, ValidationError

from ..common.errors import InputError
from ..service.runtime import Device
from .job import Inputs, run_training
from .read import ReadOptions
from .training.train import TrainConfig

Data = Any
"""A path, folder, glob or URL, or a pandas, Polars or Arrow table."""


class _Run(BaseModel, allow_inf_nan=False):
    """The arguments that the command line checks for `kni train`."""

    device: Device
    tune: NonNegativeFloat | None
    hold_back: NonNegativeFloat


def train(
    interactions: Data | list[Data],
    *,
    out: str | os.PathLike[str],
    items: Data = None,
    users: Data = None,
    kg: Data = None,
    links: Data = None,
    social: Data = None,
    valid: Data = None,
    model: str = "kni",
    device: str = "auto",
    tune: float | None = None,
    hold_back: float = 0.0,
    **options: Any,
) -> Path:
    """Train a model and write it as a bundle, whose path is returned.

    >>> bundle = kni.train(orders, items="products.csv", out="bundle", goal="purchase")
    >>> kni.Recommender.open(bundle).recommend("u1")

    Args:
        interactions: One source of interactions, or a list of them.
        hold_back: The last hours of the log to leave out, for `kni publish` to compare on.
        options: Any other flag of `kni train`, such as `user_column`, `text_model` or `start` (for
            `--from`), or any setting of the model, such as `dim`.
    """
    try:
        checked = _Run.model_validate({"device": device, "tune": tune, "hold_back": hold_back})
    except ValidationError as error:
        raise InputError.from_pydantic(error.errors()[0]) from None
    options = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in options.items()}
    for flag in options.keys() & {"context", "guests"}:
        names = options[flag].split(",") if isinstance(options[flag], str) else options[flag]
        options[flag] = tuple(str(name).strip() for name in names)
    reading, inputs, run = (_taken(options, by) for by in (ReadOptions, Inputs, run_training))
    config = TrainConfig.of(model, options)
    logs = interactions if isinstance(interactions, list | tuple) else [interactions]
    sides = {"items": items, "users": users, "kg": kg, "social": social, "valid": valid}
    with tempfile.TemporaryDirectory(prefix="kni-") as scratch:
        folder = Path(scratch)
        files = [_place(log, folder, "interactions", n) for n, log in enumerate(logs, 1)]
        inputs |= {name: _place(d, folder, name) for name, d in sides.items() if d is not None}
        reading["links"] = None if links is None else _place(links, folder, "links")
        inputs |= {"options": ReadOptions(**reading), "hold_back_hours": checked.hold_back}
        given = Inputs(files, **inputs)
        try:
            run_training(given, config, Path(out), device, tune_minutes=checked.tune, **run)
        except InputError as error:
            raise InputError(_for_python(error.reason, folder), field=error.field) from error
    return Path(out)


def _for_python(message: str, folder: Path) -> str:
    """Speak of tables and keywords, where the command speaks of files and flags."""
    place = re.escape(f"{folder}{os.sep}")
    message = re.sub(rf"{place}(\w+)-(\d+)\.parquet", r"table \2 of `\1`", message)
    for name in inspect.signature(ReadOptions).parameters:
        message = re.sub(rf"--{name.replace('_', '-')}(?![\w-])", f"`{name}`", message)
    return message


def _taken(options: dict[str, Any], taker: Any) -> dict[str, Any]:
    """Remove and return the options that a function or a class has optional parameters for."""
    parameters = inspect.signature(taker).parameters.values()
    names = [p.name for p in parameters if p.name in options and p.default is not p.empty]
    return {name: options.pop(name) for name in names}


def _place(data: Data, folder: Path, name: str, number: int = 1) -> str:
    """Where to read the data. A table goes through a file, so that it is understood as one is."""
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    try:
        table = _from_pandas(data) if hasattr(data, "iloc") else pyarrow.table(data)
    except (TypeError, ValueError, pyarrow.ArrowException) as error:
        problem = f"must be a path or a DataFrame, and this {type(data).__name__} cannot be read"
        raise InputError(f"{problem}: {error}", field=name) from error
    file = folder / f"{name}-{number}.parquet"
    pyarrow.parquet.write_table(table, file)
    return str(file)


def _from_pandas(frame: Any) -> Any:
    """An index counts as a column if it has a name. A column of mixed types becomes text."""
    if frame.ndim != 2:
        raise TypeError("it has no columns")
    if named := [name for name in frame.index.names if name is not None and name not in frame]:
        frame = frame.reset_index(named)

    def column(values: Any) -> Any:
        try:
            return pyarrow.array(values, from_pandas=True)
        except (pyarrow.ArrowException, OverflowError):
            return pyarrow.array(values.astype("string"))

    names, columns = zip(*((str(name), column(own)) for name, own in frame.items()), strict=True)
    return pyarrow.table(list(columns), names=list(names))
