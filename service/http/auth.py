"""Checks a request's API key or, on a server without keys, that the request is local."""

import functools
import hmac
from urllib.parse import urlsplit

from starlette.types import Scope

from ...common.errors import ForbiddenError, UnauthorizedError
from .settings import Settings, is_loopback

# Probes and static pages need no key, because they hold no user data.
_PUBLIC_PATHS = frozenset({"/healthz", "/readyz", "/metrics", "/", "/docs", "/openapi.json"})
_READ_ONLY_POSTS = frozenset({"/score", "/recommend"})


class Auth:
    def __init__(self, settings: Settings) -> None:
        self._api_key, self._read_key = (
            key.get_secret_value().encode() if key else None
            for key in (settings.api_key, settings.read_key)
        )
        self._trust_gateway = settings.trust_gateway

    def check(self, scope: Scope) -> None:
        """Raise if the request is not allowed. `scope["read_key"]` marks one with the read key."""
        path = scope["path"]
        if path in _PUBLIC_PATHS or path.startswith("/console/"):
            return
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if self._api_key or self._read_key:
            self._check_key(headers.get(b"authorization", b""), scope)
        elif not self._trust_gateway:
            _check_local(headers.get(b"host", b"localhost"), headers.get(b"origin"))

    def _check_key(self, authorization: bytes, scope: Scope) -> None:
        scheme, _, key = authorization.partition(b" ")
        full, read_only = (
            bool(known) and hmac.compare_digest(key.strip(), known)
            for known in (self._api_key, self._read_key)
        )
        if scheme.lower() != b"bearer" or not (full or read_only):
            raise UnauthorizedError("send a valid key in the header Authorization: Bearer KEY")
        path, scope["read_key"] = scope["path"], not full
        reads = scope["method"] in ("GET", "HEAD") or path in _READ_ONLY_POSTS
        if not full and (not reads or path.startswith("/users")):
            raise ForbiddenError("the read key can neither change anything nor browse users")


@functools.lru_cache(16)
def _check_local(host: bytes, origin: bytes | None) -> None:
    """Accept only programs on this machine and the console itself.

    The Origin header reveals another site's page, and the Host header reveals DNS rebinding.
    """
    try:
        name = urlsplit(b"//" + host).hostname or b""
    except ValueError:
        name = b""
    if not is_loopback(name.decode("latin-1")):
        raise ForbiddenError(
            "a server with no key answers only as localhost; "
            "set KNI_API_KEY, or give --trust-gateway if a gateway does the checking"
        )
    if origin not in (None, b"http://" + host):
        raise ForbiddenError("a server with no key does not answer pages of another origin")
