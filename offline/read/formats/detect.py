"""Detects each file's format from its content, whatever its name, and opens it as a Table."""

import re
import shutil
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager

import duckdb

from ....common.errors import InputError
from ..file_kinds import FileKind
from ..messages import first_line, quoted
from ..sources import Source, find_sources
from ..workspace import Workspace
from .delimited import open_delimited
from .parquet_json import open_json, open_parquet
from .partitions import with_partitions
from .spreadsheet import open_spreadsheet
from .table import Table

_PARQUET_SIGNATURE = b"PAR1"
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_START = re.compile(r'\s*(?P<array>\[\s*)?\{\s*["}]')
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)
_SCRATCH_FILE = re.compile(r' in file "[^"]*"')


def open_tables(space: Workspace, given: Sequence[str], kind: FileKind) -> Iterator[Table]:
    for source in find_sources(space, given, kind.recbole_suffix):
        with wrap_errors(source.name):
            table = _open(space, source, kind)
        is_parquet = source.signature() == _PARQUET_SIGNATURE
        yield with_partitions(table) if kind.is_log or is_parquet else table


@contextmanager
def wrap_errors(name: str) -> Generator[None]:
    """Turns a DuckDB error into a one-line InputError that names the file."""
    try:
        yield
    except duckdb.Error as error:
        cause = _SCRATCH_FILE.sub("", first_line(error)).partition("Error: ")[2]
        raise InputError(
            f"{name} cannot be read ({cause.strip(' .') or first_line(error)}); "
            "correct it or export it again"
        ) from error


def _open(space: Workspace, source: Source, kind: FileKind) -> Table:
    signature = source.signature()
    if signature == _PARQUET_SIGNATURE:
        return open_parquet(space, source.name, source.path)
    if signature in _WORKBOOK_SIGNATURES:
        return open_spreadsheet(space, source, kind)
    # Text is copied as UTF-8, because DuckDB takes few encodings and only one kind of line end.
    path = space.scratch_path()
    with (
        source.open_text(space.options.encoding) as text,
        path.open("w", encoding="utf-8", newline="") as copy,
    ):
        start = text.read(4096)
        copy.write(start)
        shutil.copyfileobj(text, copy)
    if json := _JSON_START.match(start):
        return open_json(space, source.name, path, is_array=bool(json["array"]))
    if start.strip() and _JSON_NAME.search(source.name):
        raise InputError(
            f"{source.name} starts with {quoted(start.split()[0])}, not with a JSON object; "
            "leave only one object a line, or one array of objects"
        )
    return open_delimited(space, source.name, path, kind)
