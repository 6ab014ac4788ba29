"""The production store."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import redis
from redis.exceptions import ClusterDownError, MovedError, RedisClusterException
from redis.sentinel import MasterNotFoundError

from ...common.errors import UnavailableError
from .base import FULL_WARNING, Change, Room, in_batches
from .redis_node import Command
from .redis_topology import topology_of
from .redis_url import RedisUrl

_T = TypeVar("_T")

_KEYS_PER_SCAN = 2000
# After a time-out, long enough for those who queued behind it to fail without one of their own.
_REST_SECONDS = 0.25

# KEYS[1] is the guard and ARGV[1] what it must hold; the other pairs are the writes.
_COMMIT = """
local current = redis.call('GET', KEYS[1])
if (current and '=' .. current or '') ~= ARGV[1] then return 0 end
for i = 2, #KEYS do
  if ARGV[i] == '' then redis.call('DEL', KEYS[i])
  else redis.call('SET', KEYS[i], string.sub(ARGV[i], 2)) end
end
return 1
"""

_EXPLANATIONS: dict[type[Exception], str] = {
    redis.AuthenticationError: "Redis wants another user or password than the store's URL gives",
    redis.OutOfMemoryError: FULL_WARNING,
    MovedError: "this Redis is part of a Cluster; use a redis+cluster:// URL",
    MasterNotFoundError: (
        "no Sentinel names a working primary; check that they run, and the name and "
        "sentinel_password in the store's URL"
    ),
}


class RedisBackend:
    def __init__(self, url: str, prefix: str, timeout: float) -> None:
        parsed = RedisUrl.parse(url)
        parsed.require_files()
        self.location = parsed.location
        self._prefix = prefix
        self._topology = topology_of(parsed, parsed.timeout or timeout)
        self._outage: str | None = None
        self._resting_until = 0.0
        self._probe = threading.Lock()

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        if not keys:
            return []
        prefix = self._prefix
        wanted = [prefix + key for key in keys]
        groups = self._topology.together(wanted)
        replies = self._run([("MGET", *group) for group in groups])
        if len(groups) == 1:
            return replies[0]
        found = dict(zip(itertools.chain(*groups), itertools.chain(*replies), strict=True))
        return [found[key] for key in wanted]

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        for batch in in_batches((self._prefix + key, value) for key, value in entries):
            groups = self._topology.together(list(batch))
            pairs = ([part for key in group for part in (key, batch[key])] for group in groups)
            self._run([("MSET", *arguments) for arguments in pairs])

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        commands = [self._commit_command(change) for change in changes]
        return [bool(applied) for applied in self._run(commands)] if commands else []

    def keys(self, prefix: str) -> Iterator[list[str]]:
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", self._prefix + prefix) + "*"
        for node in self._attempt(self._topology.primaries):
            cursor = None
            while cursor != b"0":
                scan = ("SCAN", cursor or 0, "MATCH", pattern, "COUNT", _KEYS_PER_SCAN)
                [(cursor, found)] = self._attempt(_accepted, node.run, [scan])
                if found:
                    yield [key.decode().removeprefix(self._prefix) for key in found]

    def delete(self, keys: Sequence[str]) -> None:
        if keys:
            groups = self._topology.together([self._prefix + key for key in keys])
            self._run([("UNLINK", *group) for group in groups])

    def room(self) -> Room:
        nodes = self._attempt(self._topology.primaries)
        reports = [self._attempt(_accepted, node.run, [("INFO", "memory")]) for node in nodes]
        shards = [dict(re.findall(r"(\w+):(\S+)", report.decode())) for [report] in reports]
        limited = [shard for shard in shards if int(shard.get("maxmemory", 0))]
        if not limited:
            return Room(None)
        # Keys spread evenly, so the fullest shard sets the limit.
        least = min(int(shard["maxmemory"]) - int(shard["used_memory"]) for shard in limited)
        evicts = any(shard["maxmemory_policy"].startswith("allkeys") for shard in limited)
        return Room(least * len(shards), evicts)

    def close(self) -> None:
        self._topology.reset()

    def _commit_command(self, change: Change) -> Command:
        pairs = [(change.guard, change.expected), *change.writes.items()]
        if change.even_if_full and change.writes:
            # A full Redis lets a script go on to its end if its first write is a deletion.
            pairs.insert(1, (pairs[1][0], None))
        keys = [self._prefix + key for key, _ in pairs]
        # The mark tells an empty value from an absent one, which Lua's arguments cannot.
        values = [b"" if value is None else b"=" + value for _, value in pairs]
        return ("EVAL", _COMMIT, len(keys), *keys, *values)

    def _run(self, commands: Sequence[Command]) -> list[Any]:
        return self._attempt(_accepted, self._topology.run, commands)

    def _attempt(self, action: Callable[..., _T], *arguments: Any) -> _T:
        """During an outage one caller at a time waits for Redis, and the rest fail at once."""
        outage = self._outage
        if outage and (time.monotonic() < self._resting_until or not self._probe.acquire(False)):
            raise UnavailableError(outage)
        try:
            result = action(*arguments)
        except (redis.RedisError, RedisClusterException) as error:
            message = _explained(error)
            if isinstance(error, redis.TimeoutError):
                self._resting_until = time.monotonic() + _REST_SECONDS
            self._outage = message if _is_outage(error) else None
            if self._outage or isinstance(error, redis.ReadOnlyError):
                self._topology.reset()
            # Without its cause, whose text may quote the arguments of a command such as AUTH.
            raise UnavailableError(message) from None
        else:
            self._outage = None
            return result
        finally:
            if outage:
                self._probe.release()


def _accepted(
    run: Callable[[Sequence[Command]], list[Any]], commands: Sequence[Command]
) -> list[Any]:
    replies = run(commands)
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def _is_outage(error: Exception) -> bool:
    """As against a server that is there, and refuses one command."""
    return isinstance(error, ClusterDownError) or not isinstance(error, redis.ResponseError)


def _explained(error: Exception) -> str:
    for kind, explanation in _EXPLANATIONS.items():
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return explanation
    cause = str(error).partition(", with args beginning with")[0].rstrip(".")
    return f"Redis failed ({cause}); check that it runs, and the store's URL"
