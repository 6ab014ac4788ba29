"""The Redis backend, for one server, a primary under Sentinel, or a Cluster."""

import re
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, TypeVar

import redis
from hiredis import pack_command
from redis.crc import key_slot
from redis.exceptions import ClusterDownError, MovedError, RedisClusterException
from redis.sentinel import MasterNotFoundError

from ...common.errors import UnavailableError
from ...common.iterables import paged
from .base import FULL_WARNING, Capacity, Change, in_batches
from .redis_clients import Command, open_client, primaries, run
from .redis_clock import Clock
from .redis_replicas import Replicas
from .redis_url import parse_url

_T = TypeVar("_T")

_KEYS_PER_SCAN = 2000
# After a time-out, calls fail at once for this long, so that queued requests do not each wait too.
_FAIL_FAST_SECONDS = 0.25

# KEYS[1] is the guard and ARGV[1] is what it must hold. The other pairs are the writes.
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
        self._url = parse_url(url)
        self.location = self._url.location
        self._prefix = prefix
        self._timeout = self._url.timeout or timeout
        self._client: Any = None
        self._readers: list[Any] = []
        self._clock = Clock()
        self._replicas = Replicas(self._timeout)
        self._outage: str | None = None
        self._fail_fast_until = 0.0
        self._probe = threading.Lock()

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        wanted = [self._prefix + key for key in keys]
        if wanted and self._url.kind != "cluster":
            return self._call(lambda client: self._read(client, ("MGET", *wanted)))
        groups = self._by_slot(wanted)
        replies = self._run([("MGET", *group) for group in groups])
        found = dict(zip(chain(*groups), chain(*replies), strict=True))
        return [found[key] for key in wanted]

    def put(self, entries: Iterable[tuple[str, bytes]]) -> None:
        for batch in in_batches((self._prefix + key, value) for key, value in entries):
            groups = [[(key, batch[key]) for key in group] for group in self._by_slot(batch)]
            self._run([("MSET", *chain(*pairs)) for pairs in groups])

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        commands = list(map(self._commit_command, changes))
        if any(change.replicated for change in changes):
            return list(map(bool, self._call(lambda client: self._replicas.run(client, commands))))
        return list(map(bool, self._run(commands)))

    def keys(self, prefix: str) -> Iterator[list[str]]:
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", self._prefix + prefix) + "*"
        for primary in self._call(primaries):
            pages = paged(primary.scan_iter(pattern, _KEYS_PER_SCAN), _KEYS_PER_SCAN)
            while page := self._call(lambda _, pages=pages: next(pages, None)):
                yield [key.decode().removeprefix(self._prefix) for key in page]

    def delete(self, keys: Sequence[str]) -> None:
        groups = self._by_slot(self._prefix + key for key in keys)
        self._run([("UNLINK", *group) for group in groups])

    def capacity(self) -> Capacity:
        shards = self._call(self._infos)
        policies = (shard.get("maxmemory_policy", self._url.policy) for shard in shards)
        # The volatile policies evict only keys that expire, and none of these keys does.
        safe = all(re.fullmatch(r"noeviction|volatile-\w+", policy) for policy in policies)
        limited = [shard for shard in shards if shard.get("maxmemory")]
        free = [shard["maxmemory"] - shard["used_memory"] for shard in limited]
        # Keys spread evenly, so the fullest shard sets the limit.
        return Capacity(min(free) * len(shards) if free else None, evicts=not safe)

    def now(self) -> float:
        if self._clock.is_due:
            try:
                self._call(self._infos)
            except UnavailableError:
                if not self._clock.is_set:
                    raise
        return self._clock.now()

    def close(self) -> None:
        """Close the idle connections. The next call finds the servers again."""
        client, self._readers = self._client, []
        if isinstance(client, redis.RedisCluster):
            self._client = None
            servers = [node.redis_connection for node in client.get_nodes()]
        else:
            servers = [client]
        for server in filter(None, servers):
            server.connection_pool.disconnect(inuse_connections=False)

    def _read(self, client: Any, command: Command) -> Any:
        # redis-py's client and pool would slow a lone top-10 by 9%, from 0.44 ms to 0.48 ms, so
        # reads use its connections directly.
        pool, idle = client.connection_pool, self._readers
        with suppress(IndexError, redis.ConnectionError):  # None is idle, or Redis has closed it.
            if pool.owns_connection(connection := idle.pop()):  # A failover disowns it.
                connection.send_packed_command([pack_command(command)])
                reply = connection.read_response()
                idle.append(connection)
                return reply
        (connection := pool.make_connection()).connect()
        idle.append(connection)
        return client.execute_command(*command)

    def _by_slot(self, keys: Iterable[str]) -> list[list[str]]:
        """Group keys so that one command may name a group. Only a Cluster needs several."""
        groups: dict[int, list[str]] = defaultdict(list)
        for key in keys:
            groups[key_slot(key.encode()) if self._url.kind == "cluster" else 0].append(key)
        return list(groups.values())

    def _infos(self, client: Any) -> list[dict[str, Any]]:
        """Read each primary's INFO, which also tells the time and lists the replicas."""
        servers, asked = primaries(client), time.monotonic()
        infos = [server.info() for server in servers]
        self._clock.observe(infos, asked)
        for info in infos:
            self._replicas.observe(info)
        return infos

    def _commit_command(self, change: Change) -> Command:
        pairs = [(change.guard, change.expected), *change.writes.items()]
        if change.replicated and all(value is None for value in change.writes.values()):
            # This may write nothing, as in a retry. WAIT needs a write to wait for, and a replica
            # that has that one has all the earlier ones too.
            pairs[1:1] = [(change.guard, b""), pairs[0]]
        if change.even_if_full and len(pairs) > 1:
            # A full Redis lets a script go on to its end if its first write is a deletion.
            pairs.insert(1, (pairs[1][0], None))
        keys = [self._prefix + key for key, _ in pairs]
        # The "=" tells an empty value from an absent one, since an argument cannot be nil.
        values = [b"" if value is None else b"=" + value for _, value in pairs]
        return ("EVAL", _COMMIT, len(keys), *keys, *values)

    def _run(self, commands: Sequence[Command]) -> list[Any]:
        return self._call(lambda client: run(client, commands)) if commands else []

    def _call(self, action: Callable[[Any], _T]) -> _T:
        """Pass the client to `action`. In an outage one caller waits, and the rest fail at once."""
        outage = self._outage
        if outage and (time.monotonic() < self._fail_fast_until or not self._probe.acquire(False)):
            raise UnavailableError(outage)
        try:
            if (client := self._client) is None:
                client = self._client = open_client(self._url, self._timeout)
            result = action(client)
        except (redis.RedisError, RedisClusterException) as raised:
            error = _unwrapped(raised)
            message = _explained(error)
            if isinstance(error, redis.TimeoutError):
                self._fail_fast_until = time.monotonic() + _FAIL_FAST_SECONDS
            self._outage = message if _is_outage(error) else None
            if self._outage or isinstance(error, redis.ReadOnlyError):
                self.close()
            # The cause is dropped, because it may quote the arguments of a command such as AUTH.
            raise UnavailableError(message) from None
        else:
            self._outage = None
            return result
        finally:
            if outage:
                self._probe.release()


def _unwrapped(error: Exception) -> Exception:
    """Redis 6 reports a refusal inside a script as a generic error that quotes the refusal."""
    if inner := re.match(r"Error running script .* -(READONLY|OOM) (.*)", str(error)):
        return (redis.OutOfMemoryError if inner[1] == "OOM" else redis.ReadOnlyError)(inner[2])
    return error


def _is_outage(error: Exception) -> bool:
    """Tell a store that cannot be reached from one that answers and refuses a command."""
    return isinstance(error, ClusterDownError) or not isinstance(error, redis.ResponseError)


def _explained(error: Exception) -> str:
    for kind, explanation in _EXPLANATIONS.items():
        if isinstance(error, kind) or isinstance(error.__cause__, kind):
            return explanation
    cause = str(error).partition(", with args beginning with")[0].rstrip(".")
    return f"Redis failed ({cause}); check that it runs, and the store's URL"
