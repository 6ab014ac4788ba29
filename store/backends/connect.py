"""Opens the backend that a store's URL names."""

import re
from pathlib import Path

from ...common.errors import InputError
from ..defaults import DEFAULT_NAMESPACE
from .base import JOB_TIMEOUT, Backend


def connect(
    url: str,
    namespace: str = DEFAULT_NAMESPACE,
    timeout: float = JOB_TIMEOUT,
    *,
    create: bool = True,
) -> Backend:
    """Open `redis://…` or `sqlite:///path`. Redis need not be up until the first call."""
    if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", namespace):
        raise InputError("use up to 64 letters, digits, '.', '_' or '-'", field="namespace")
    prefix = f"kni:{namespace}:"
    scheme, _, rest = url.partition("://")
    if scheme.startswith(("redis", "unix")):
        from .redis import RedisBackend

        return RedisBackend(url, prefix, timeout)
    if scheme == "sqlite" and rest.startswith("/") and rest != "/":
        from .sqlite import SqliteBackend

        path = Path(rest[1:]).expanduser().absolute()
        if not (create or path.exists()):
            raise InputError(f"there is no store at {path}; check --store and --namespace")
        return SqliteBackend(path, prefix)
    # The URL is left out, as it may hold a password.
    raise InputError(
        "must be a URL such as redis://localhost:6379/0, "
        "sqlite:///relative/path.db or sqlite:////absolute/path.db",
        field="store",
    )
