"""Files that appear only once they are whole."""

import os
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def drafted(path: Path) -> Generator[Path]:
    """A file to write, which takes the place of `path` when it is whole and on the disk."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    draft = draft_of(path)
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
        with suppress(OSError):  # Not every file system can sync a name.
            _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
