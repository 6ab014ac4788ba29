"""Downloads files from the web and from object storage."""

import os
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from datetime import timedelta
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from obstore.exceptions import BaseError
from obstore.store import from_url

from ...common.errors import InputError
from .messages import first_line

_BLOCK_BYTES = 1 << 20
_TIMEOUT = timedelta(seconds=60)
_BUCKET_ERRORS = (BaseError, OSError, ValueError)


def public_name(url: str) -> str:
    """The URL without the parts that may hold a password or a signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def download(
    url: str, target: Path, progress: Callable[[int, int | None], None] | None = None
) -> None:
    """Saves an HTTP or HTTPS URL. `progress` gets the bytes so far, and the total if known."""
    if "@" in urlsplit(url).netloc:
        raise InputError(f"{public_name(url)} holds a login; use a signed URL or download it first")
    try:
        with urlopen(url, timeout=_TIMEOUT.seconds) as response, target.open("wb") as file:
            total: int | None = response.length
            while block := response.read(_BLOCK_BYTES):
                file.write(block)
                if progress:
                    progress(file.tell(), total)
            if total is not None and file.tell() < total:
                raise ConnectionError("the connection closed early")
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"cannot download {public_name(url)} ({first_line(error)}); "
            "check the address and the network"
        ) from error


class StorageBucket:
    """A bucket on S3, Google Cloud or Azure, reached with the environment's credentials."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self._store = from_url(
                url,
                client_options={
                    "timeout": timedelta(days=1),  # This limit covers a whole download.
                    "read_timeout": _TIMEOUT,
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in {"true", "1"},
                },
                retry_config={"max_retries": 3},
            )
        except _BUCKET_ERRORS as error:
            raise InputError(
                f"cannot open {url} ({first_line(error)}); "
                "a URL starts with s3://, gs://, az://, http:// or https://"
            ) from error

    def keys_under(self, folder: str) -> list[str]:
        """Empty objects are left out, because consoles write one to mark each folder."""
        with self._reading(folder):
            pages = self._store.list(folder or None)
            return [entry["path"] for page in pages for entry in page if entry["size"]]

    def holds(self, key: str) -> bool:
        with self._reading(key), suppress(FileNotFoundError):
            return bool(self._store.head(key)["size"])
        return False

    def download(self, key: str, target: Path) -> None:
        with self._reading(key):
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(self._store.get(key).stream())

    @contextmanager
    def _reading(self, key: str) -> Generator[None]:
        try:
            yield
        except _BUCKET_ERRORS as error:
            raise InputError(
                f"cannot read {self.url}/{key} ({first_line(error)}); "
                "check the address, and the credentials and region in the environment"
            ) from error
