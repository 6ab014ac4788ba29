"""Brings files from the web and from object storage to the local disk."""

import os
from collections.abc import Callable
from datetime import timedelta
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import urlopen

from obstore.exceptions import BaseError
from obstore.store import from_url

from ...common.errors import InputError
from .wording import first_line

_BLOCK_BYTES = 1 << 20
_TIMEOUT = timedelta(seconds=60)
_BUCKET_ERRORS = (BaseError, OSError, ValueError)

Progress = Callable[[int, int | None], None]
"""Takes the bytes received so far, and the total if it is known."""


def public_name(url: str) -> str:
    """The URL without the parts that may hold a password or a signature."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def download(url: str, target: Path, progress: Progress | None = None) -> None:
    """Saves an HTTP or HTTPS URL."""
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


class Bucket:
    """A bucket on S3, Google Cloud or Azure, reached with the environment's credentials."""

    def __init__(self, url: str) -> None:
        self.url = url
        try:
            self._store = from_url(
                url,
                client_options={
                    "timeout": timedelta(days=1),  # This one covers a whole download.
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
        try:
            return [entry["path"] for page in self._store.list(folder or None) for entry in page]
        except _BUCKET_ERRORS as error:
            raise self._unreachable(folder, error) from error

    def holds(self, key: str) -> bool:
        try:
            self._store.head(key)
        except FileNotFoundError:
            return False
        except _BUCKET_ERRORS as error:
            raise self._unreachable(key, error) from error
        return True

    def download(self, key: str, target: Path) -> None:
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("wb") as file:
                file.writelines(self._store.get(key).stream())
        except _BUCKET_ERRORS as error:
            raise self._unreachable(key, error) from error

    def _unreachable(self, key: str, error: Exception) -> InputError:
        return InputError(
            f"cannot read {self.url}/{key} ({first_line(error)}); "
            "check the address, and the credentials and region in the environment"
        )
