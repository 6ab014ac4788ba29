"""Parses the URL of a Redis server, of a group of Sentinels or of a Cluster."""

import contextlib
import math
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ...common.errors import InputError

Address = tuple[str, int]

_URL = re.compile(
    r"(?P<scheme>rediss?|unix)(?:\+(?P<kind>sentinel|cluster))?://"
    r"(?:(?P<username>[^:/?#]*)(?::(?P<password>[^/?#]*))?@)?"
    r"(?P<hosts>[^/?#@]*)(?P<path>[^?#@]*)(?:\?(?P<query>[^#@]*))?"
)
_PATHS = {
    "standalone": r"/?|/(?P<db>\d+)",
    "sentinel": r"/(?P<name>[^/]+)(?:/?|/(?P<db>\d+))",
    "cluster": r"/?|/0",
    "unix": r"(?P<name>/.+)",
}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_check_hostname")
_COMMON_OPTIONS = ("timeout", "maxmemory_policy")
_OWN_OPTIONS = {"sentinel": ("sentinel_username", "sentinel_password"), "unix": ("db",)}


class RedisUrl:
    """`kind` is standalone, sentinel, cluster or unix. `location` is the part safe to show.

    `name` is the Sentinels' name for the primary, or the path of a Unix socket. `policy` is the
    eviction policy of a server that reports none. `tls`, `login` and `sentinel_login` are
    arguments for redis-py.
    """

    def __init__(self, url: str) -> None:
        parts = _matched(_URL, url)
        self.kind = "unix" if parts["scheme"] == "unix" else parts.get("kind", "standalone")
        path = _matched(_PATHS[self.kind], parts["path"])
        secure = parts["scheme"] == "rediss"
        known = (*_COMMON_OPTIONS, *_OWN_OPTIONS.get(self.kind, ()), *_TLS_OPTIONS * secure)
        options = _options(parts.get("query", ""), known)
        hosts = [] if self.kind == "unix" else parts["hosts"].split(",")
        if self.kind == "standalone" and len(hosts) > 1:
            raise ValueError("several hosts")
        self.location = f"{url.partition('://')[0]}://{parts['hosts']}{parts['path']}"
        default_port = 26379 if self.kind == "sentinel" else 6379
        self.addresses = [_address(host, default_port) for host in hosts]
        self.name = unquote(path.get("name", ""))
        self.db = int(path.get("db") or options.get("db", 0))
        self.timeout = _seconds(options["timeout"]) if "timeout" in options else None
        self.policy = options.get("maxmemory_policy", "")
        self.tls = _tls(options) if secure else {}
        keys = ("username", "password")
        self.login: dict[str, Any] = {key: unquote(parts.get(key, "")) or None for key in keys}
        self.sentinel_login: dict[str, Any] = {key: options.get(f"sentinel_{key}") for key in keys}


def parse_url(url: str) -> RedisUrl:
    try:
        return RedisUrl(url.strip())
    except ValueError:
        # No part of the URL is quoted: in a malformed one, any part may be the password.
        raise InputError(
            "use redis://[user:password@]host[:port][/db], redis+sentinel://…host,host/name[/db]"
            " or redis+cluster://…host,host, with rediss for TLS; percent-encode a password",
            field="store",
        ) from None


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
    return files | {
        "ssl": True,
        "ssl_check_hostname": options.get("ssl_check_hostname") != "false",
        # Python 3.13 turned both flags on by default, so they are set here for every version.
        # The strict one refuses certificates that hosted services issue, such as Memorystore's.
        "ssl_include_verify_flags": [ssl.VERIFY_X509_PARTIAL_CHAIN],
        "ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT],
    }
