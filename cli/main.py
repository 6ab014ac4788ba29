"""Registers the commands, and turns every expected failure into one line."""

import itertools
import re
import signal
import sys
from typing import Annotated, NoReturn

import typer

from ..common.cpus import limit_library_threads
from ..common.errors import InputError, KniError
from . import events, releases
from .audience import audience
from .compare import compare
from .demo import demo
from .evaluate import evaluate
from .inspect import inspect
from .prepare import prepare
from .publish import publish
from .recommend import recommend
from .serve import serve
from .train import train

_TRAIN_EXTRA = {
    "duckdb",
    "pyarrow",
    "scipy",
    "torch",
    "optuna",
    "obstore",
    "python_calamine",
    "matplotlib",
    "sklearn",
}
_STORE_URL = re.compile(r"(?:(?P<flag>--[\w-]+)=)?\s*(?:rediss?(?:\+\w+)?|unix|sqlite)://")
_URL_FLAGS = {"--store", "--publish-to"}
# The second slash is optional, because a URL that was taken for a path has lost it.
_PASSWORD = re.compile(r"(\w://?[^\s:/\[]*:)\S+(?=@)|([?&]\w*password=)[^\s&]+")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    demo,
    inspect,
    prepare,
    train,
    compare,
    evaluate,
    publish,
    serve,
    recommend,
    audience,
):
    app.command()(command)
app.add_typer(releases.app, name="releases")
app.add_typer(events.app, name="events")


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"kni {version('kni')}")
        raise typer.Exit


@app.callback()
def kni(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, description="Show the version.")
    ] = False,
) -> None:
    """A self-hosted recommender. Start with `kni demo`."""


def main() -> None:
    # SIGTERM raises SystemExit, so that clean-up runs as after Ctrl-C. A server replaces this.
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))
    limit_library_threads()
    try:
        _refuse_stray_store_url(sys.argv)
        app(prog_name="kni")
    except KniError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except ModuleNotFoundError as error:
        if error.name not in _TRAIN_EXTRA:
            raise
        _fail(f"this needs {error.name}; install kni with its train extra: pip install '.[train]'")


def _refuse_stray_store_url(arguments: list[str]) -> None:
    """Runs before parsing, or the URL's password would end up in an error or a folder's name."""
    for before, argument in itertools.pairwise(arguments):
        if (url := _STORE_URL.match(argument)) and (url["flag"] or before) not in _URL_FLAGS:
            raise InputError(
                "a store's URL was given where a path or a name belongs; "
                "put it after --store, or in KNI_STORE"
            )


def _fail(message: str) -> NoReturn:
    line = _PASSWORD.sub(r"\1\2***", " ".join(message.splitlines()))
    typer.echo(f"error: {line}", err=True)
    sys.exit(1)
