"""Turns the paths, folders, globs and URLs that the user gave into local files."""

import glob
import gzip
import re
import zipfile
import zlib
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import TextIO

from ...common.errors import InputError
from .messages import first_line, listed, quoted
from .remote import StorageBucket, download, public_name
from .workspace import Workspace

_URL = re.compile(r"(?P<root>\w+://[^/]*)/?(?P<key>.*)")
_WITH_SHEET = re.compile(r"(?P<book>.+\.(?:xls[xmb]?|ods|zip))#(?P<sheet>.+)", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")
# Hidden files, Spark's markers, Office's lock files and documentation in a folder are not data.
_NOT_DATA = re.compile(r"[._].*|~\$.*|(readme|licen[sc]e)(\..*)?|.*\.md", re.IGNORECASE)
_WORKBOOK_PARTS = {"[Content_Types].xml", "mimetype"}
_TABLE_LOGS = "_delta_log", ".hoodie"
_TABLE_FORMAT = re.compile(
    r"(?:^|/)(?:(?P<Delta_Lake>_delta_log/)|(?P<Hudi>\.hoodie/)|(?P<Iceberg>metadata/.+\.metadata\.json$))"
)


@dataclass(frozen=True)
class Source:
    """One file. `name` is what messages call it."""

    name: str
    path: Path
    sheet: str | None = None

    def signature(self) -> bytes:
        """The first bytes, which tell binary formats apart."""
        try:
            with self.path.open("rb") as file:
                return file.read(4)
        except OSError as error:
            raise InputError(f"cannot open {self.name}: {error.strerror}") from error

    @contextmanager
    def open_text(self, encoding: str) -> Generator[TextIO]:
        """Opens the file as text, unzipped if need be, with every line end as a newline."""
        codec = "utf-8-sig" if encoding.lower() in {"utf-8", "utf8"} else encoding
        opener = gzip.open if self.signature().startswith(b"\x1f\x8b") else open
        try:
            with opener(self.path, "rt", encoding=codec) as text:
                yield text
        except UnicodeError as error:
            raise InputError(
                f"{self.name} is not {encoding} text; save it as UTF-8, "
                "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
            ) from error
        except LookupError as error:
            raise InputError(f"--encoding {quoted(encoding)} is unknown; try cp1252") from error
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{self.name} is damaged ({first_line(error)}); copy or export it again"
            ) from error


def find_sources(space: Workspace, given: Sequence[str], recbole_suffix: str) -> list[Source]:
    """Lists each file once. If a folder has files ending in `recbole_suffix`, only those count."""
    found: dict[object, Source] = {}
    for text in given:
        if not text:  # An unset shell variable would otherwise mean the working folder.
            raise InputError("a file's name is empty; give a path, a folder, a glob or a URL")
        with_sheet = _WITH_SHEET.fullmatch(text)
        place, sheet = with_sheet.groups() if with_sheet else (text, None)
        url = _URL.fullmatch(place)
        on_web = place.startswith(("http://", "https://"))
        if url is None:
            files = _local_files(place, recbole_suffix)
        elif on_web:
            files = {public_name(place): space.scratch_path()}
            download(place, files[public_name(place)])
        else:
            files = _bucket_files(space, StorageBucket(url["root"]), url["key"], recbole_suffix)
        # Spark writes an empty file for a partition that has no rows.
        files = {
            name: path
            for name, path in files.items()
            if not PurePath(name).name.startswith("part-") or path.stat().st_size
        } or files
        if not files:
            raise InputError(f"there is no data file at {place}; check the path")
        for name, path in files.items():
            identity = place if on_web else name if url else path.resolve()
            for source in _unzipped(space, Source(name, path, sheet), recbole_suffix):
                found.setdefault((identity, sheet, source.name.removeprefix(name)), source)
    return list(found.values())


def _unzipped(space: Workspace, source: Source, recbole_suffix: str) -> list[Source]:
    """The data files in a zip file, or the one that follows `#`. Any other file stands alone."""
    if not source.signature().startswith(b"PK") or not zipfile.is_zipfile(source.path):
        return [source]
    try:
        with zipfile.ZipFile(source.path) as archive:
            inside = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
            if _WORKBOOK_PARTS & set(inside):
                return [source]
            _refuse_table_formats(source.name, inside)
            data = _data_among(inside, recbole_suffix)
            chosen = [name for name in data if source.sheet in (None, name, PurePath(name).name)]
            if not chosen:
                wanted = f"file {quoted(source.sheet)}" if source.sheet else "data file"
                raise InputError(
                    f"{source.name} has no {wanted}; it has {listed(inside) or 'none'}"
                )
            folder = space.scratch_path()
            return [Source(f"{source.name}#{n}", Path(archive.extract(n, folder))) for n in chosen]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(
            f"cannot unzip {source.name} ({first_line(error)}); unpack it, or export it again"
        ) from error


def _refuse_table_formats(place: str, paths: Iterable[str]) -> None:
    for path in paths:
        if found := _TABLE_FORMAT.search(path):
            name = str(found.lastgroup).replace("_", " ")
            raise InputError(
                f"{place} has a table in the {name} format, whose files include removed rows; "
                "export the table as Parquet or CSV"
            )


def _local_files(place: str, recbole_suffix: str) -> dict[str, Path]:
    path = Path(place).expanduser()
    if path.is_file():
        return {place: path}
    if path.is_dir():
        inside = [str(file.relative_to(path)) for file in path.rglob("*") if file.is_file()]
        _refuse_table_formats(place, [*inside, *_logs_above(path)])
        files = [path / name for name in _data_among(inside, recbole_suffix)]
        return {str(file): file for file in files}
    if path.exists():
        raise InputError(f"{place} is a pipe or a device; save its data to a file first")
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (may be absolute)
    folders = {Path(match).parent for match in matches}
    _refuse_table_formats(place, (log for folder in folders for log in _logs_above(folder)))
    return {
        name: file
        for match in matches
        if not _NOT_DATA.fullmatch(Path(match).name)
        for name, file in _local_files(match, recbole_suffix).items()
    }


def _logs_above(folder: Path) -> list[str]:
    """The logs of the tables that this folder is, or is a partition of."""
    logs = (above / log for above in (folder, *folder.absolute().parents) for log in _TABLE_LOGS)
    return [f"{log.name}/" for log in logs if log.is_dir()]


def _bucket_files(
    space: Workspace, bucket: StorageBucket, key: str, recbole_suffix: str
) -> dict[str, Path]:
    if key and not key.endswith("/") and not _WILDCARD.search(key) and bucket.holds(key):
        keys = [key]
    else:
        pattern = key if _WILDCARD.search(key) else f"{key.rstrip('/')}/*".lstrip("/")
        folder = _WILDCARD.split(pattern)[0].rpartition("/")[0]
        prefix = f"{folder}/" if folder else ""
        below = bucket.keys_under(folder)
        _refuse_table_formats(f"{bucket.url}/{folder}", below)
        matches = [found for found in below if fnmatchcase(found, pattern)]
        inside = _data_among([match.removeprefix(prefix) for match in matches], recbole_suffix)
        keys = [prefix + name for name in inside]
    mirror = space.scratch_path()
    for found in keys:
        bucket.download(found, mirror / found)
    return {f"{bucket.url}/{found}": mirror / found for found in keys}


def _data_among(relative_paths: Sequence[str], recbole_suffix: str) -> list[str]:
    data = sorted(
        path for path in relative_paths if not any(map(_NOT_DATA.fullmatch, PurePath(path).parts))
    )
    return [path for path in data if path.endswith(recbole_suffix)] or data
