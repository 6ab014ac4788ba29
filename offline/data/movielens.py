"""Downloads the small MovieLens data set from GroupLens, and caches it."""

import os
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress

from ...common.errors import InputError
from ..read.remote import download

URL = "https://files.grouplens.org/datasets/movielens/ml-latest-small.zip"
TERMS = (
    "MovieLens is by GroupLens, University of Minnesota (Harper and Konstan, 2015). It is for "
    "research: acknowledge it in publications, and ask GroupLens before any commercial use."
)

_NAME = "ml-latest-small"
_FILES = ("ratings.csv", "movies.csv", "README.txt")


class MovieLens(NamedTuple):
    ratings: Path
    items: Path


def fetch_movielens(cache: Path | None = None, url: str = URL) -> MovieLens:
    """Downloads the set unless it is cached. Progress and the terms go to standard error."""
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    cache = cache or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kni")
    folder = cache / _NAME
    ratings, items, readme = (folder / name for name in _FILES)
    if not all(path.is_file() for path in (ratings, items, readme)):
        console.print(f"Downloading {url}")
        try:
            _install(url, folder, console)
        except OSError as error:
            raise InputError(
                f"cannot write to {folder} ({error.strerror}); set XDG_CACHE_HOME to another folder"
            ) from error
    console.print(f"{TERMS} The full terms are in {readme}")
    return MovieLens(ratings, items)


def _install(url: str, folder: Path, console: Console) -> None:
    """Unpacks in a scratch folder first, so that an interrupted download caches no partial file."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder) as scratch:
        archive = Path(scratch, "archive.zip")
        with Progress(
            BarColumn(), DownloadColumn(), console=console, disable=not console.is_terminal
        ) as bar:
            task = bar.add_task(_NAME, total=None)
            download(
                url, archive, lambda done, total: bar.update(task, completed=done, total=total)
            )
        try:
            with ZipFile(archive) as packed:
                unpacked = [Path(packed.extract(f"{_NAME}/{name}", scratch)) for name in _FILES]
        except (BadZipFile, KeyError, zlib.error) as error:
            raise InputError(
                f"{url} did not give the MovieLens archive; try again, or unpack it into {folder}"
            ) from error
        for path in unpacked:
            path.replace(folder / path.name)
