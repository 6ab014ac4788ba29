"""Parses the URL of a Redis server, of a group of Sentinels or of a Cluster."""

import contextlib
import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import unquote, urlsplit

from ...common.errors import InputError

Address = tuple[str, int]
Kind = Literal["standalone", "sentinel", "cluster", "unix"]

_URL = re.compile(
    r"(?P<scheme>rediss?|unix)(?:\+(?P<kind>sentinel|cluster))?://"
    r"(?:(?P<username>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<hosts>[^/?#@]*)(?P<path>[^?#@]*)(?:\?(?P<query>[^#@]*))?"
)
_PATHS: dict[Kind, str] = {
    "standalone": r"/?|/(?P<db>\d+)",
    "sentinel": r"/(?P<name>[^/]+)(?:/?|/(?P<db>\d+))",
    "cluster": r"/?|/0",
    "unix": r"(?P<name>/.+)",
}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_check_hostname")
_OWN_OPTIONS = {"sentinel": ("sentinel_username", "sentinel_password"), "unix": ("db",)}


@dataclass(frozen=True)
class RedisUrl:
    location: str
    """This is the URL without its login and options, so it is safe to show."""
    kind: Kind
    addresses: list[Address]
    name: str
    """This is what the Sentinels call the primary, or the path of a Unix socket."""
    db: int
    timeout: float | None
    tls: dict[str, Any]
    """These are redis-py's TLS arguments. There are none for a plain connection."""
    login: dict[str, Any] = field(repr=False)
    sentinel_login: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            return cls._parse(url)
        except ValueError:
            # No part of the URL is quoted: in a malformed one, any part may be the password.
            raise InputError(
                "use redis://[user:password@]host[:port][/db], redis+sentinel://…host,host/name[/db]"
                " or redis+cluster://…host,host, with rediss for TLS; percent-encode a password",
                field="store",
            ) from None

    @classmethod
    def _parse(cls, url: str) -> Self:
        parts = _matched(_URL, url.strip())
        kind: Any = "unix" if parts["scheme"] == "unix" else parts.get("kind", "standalone")
        path = _matched(_PATHS[kind], parts["path"])
        secure = parts["scheme"] == "rediss"
        known = ("timeout", *_OWN_OPTIONS.get(kind, ()), *_TLS_OPTIONS * secure)
        options = _options(parts.get("query", ""), known)
        hosts = [] if kind == "unix" else parts["hosts"].split(",")
        timeout = _seconds(options["timeout"]) if "timeout" in options else None
        if kind == "standalone" and len(hosts) > 1:
            raise ValueError("several hosts")
        return cls(
            location=f"{url.strip().partition('://')[0]}://{parts['hosts']}{parts['path']}",
            kind=kind,
            addresses=[_address(host, 26379 if kind == "sentinel" else 6379) for host in hosts],
            name=unquote(path.get("name", "")),
            db=int(path.get("db") or options.get("db", 0)),
            timeout=timeout,
            tls=_tls(options) if secure else {},
            login={key: unquote(parts.get(key, "")) or None for key in ("username", "password")},
            sentinel_login={
                key: options.get(f"sentinel_{key}") for key in ("username", "password")
            },
        )


def _matched(pattern: str | re.Pattern[str], text: str) -> dict[str, str]:
    if not (match := re.fullmatch(pattern, text)):
        raise ValueError("no match")
    return {name: part for name, part in match.groupdict().items() if part is not None}


def _options(query: str, known: tuple[str, ...]) -> dict[str, str]:
    # parse_qs is not used, because it would turn a plus in a password into a space.
    pairs = (option.partition("=") for option in query.split("&") if option)
    options = {name: unquote(value) for name, _, value in pairs}
    if unknown := sorted(options.keys() - known):
        # Any other name may be the tail of a password.
        quotable = re.fullmatch(r"(socket|ssl|sentinel)_[a-z_]+|db|password|username", unknown[0])
        problem = f"has no option {unknown[0]}" if quotable else "has no such option"
        raise InputError(
            f"this kind of URL {problem}; after the ? it takes only {', '.join(known)}",
            field="store",
        )
    return options


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise InputError("timeout must be a number of seconds above 0, as in ?timeout=5", field="store")


def _address(host: str, default_port: int) -> Address:
    parts = urlsplit(f"//{host}")
    if not parts.hostname:
        raise ValueError("no host")
    parts.hostname.encode("idna")  # A malformed name fails here, and not on every request.
    return parts.hostname, parts.port or default_port


def _tls(options: dict[str, str]) -> dict[str, Any]:
    files = {name: options[name] for name in _TLS_FILES if name in options}
    for name, file in files.items():
        try:
            Path(file).open("rb").close()  # A connection's error would not name the file.
        except OSError as error:
            reason = f"cannot read the {name} file {file}: {error.strerror}"
            raise InputError(reason, field="store") from None
    return files | {"ssl": True, "ssl_check_hostname": options.get("ssl_check_hostname") != "false"}
