"""redis-py's clients for one server, for Sentinel and for a Cluster, with their retries off.

A write whose reply was lost may have been applied. If it were sent again, its guard would fail,
and the caller would take that for another writer's work and apply the change a second time.
"""

from collections.abc import Sequence
from typing import Any

from redis import Redis
from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, PipelineCommand, RedisCluster
from redis.exceptions import AskError, TryAgainError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel, SentinelConnectionPool

from .redis_url import Address, RedisUrl

Command = tuple[Any, ...]

_MAX_CONNECT_SECONDS = 5.0


def open_client(url: RedisUrl, timeout: float) -> Any:
    """Return a `Redis`, which connects on first use, or a `RedisCluster`, which connects now."""
    options = _options(url, timeout) | url.login
    if url.kind == "unix":
        return Redis(unix_socket_path=url.name, db=url.db, **options)
    if url.kind == "standalone":
        return Redis(*url.addresses[0], db=url.db, **options)
    # The URL's hosts are asked in turn where the data is, so they share the time-out.
    discovery = _options(url, timeout / len(url.addresses))
    if url.kind == "sentinel":
        sentinels = _Sentinels(url.addresses, sentinel_kwargs=discovery | url.sentinel_login)
        return sentinels.master_for(url.name, db=url.db, **options)
    seeds = [
        ClusterNode(*address, redis_connection=Redis(*address, **discovery | url.login))
        for address in url.addresses
    ]
    return RedisCluster(startup_nodes=seeds, **options)


def primaries(client: Any) -> list[Any]:
    """Return a client for each primary."""
    if isinstance(client, RedisCluster):
        return list(map(client.get_redis_connection, client.get_primaries()))
    if isinstance(client.connection_pool, SentinelConnectionPool):
        # Ask again, because after a planned failover the old primary still takes writes.
        client.connection_pool.get_master_address()
    return [client]


def first_key(command: Command) -> str:
    return command[3 if command[0] == "EVAL" else 1]


def run(client: Any, commands: Sequence[Command]) -> list[Any]:
    """Send each command once, all in one round trip. Raise the first error among the replies."""
    if isinstance(client, RedisCluster):
        replies = _run_on_cluster(client, commands)
    else:
        with client.pipeline(transaction=False) as pipeline:
            for command in commands:
                pipeline.execute_command(*command)
            # The pipeline's own error would quote the command, and so the data.
            replies = pipeline.execute(raise_on_error=False)
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def _run_on_cluster(client: Any, commands: Sequence[Command]) -> list[Any]:
    stack = []
    for position, command in enumerate(commands):
        shard = client.get_node_from_key(first_key(command))
        stack.append(PipelineCommand(command, {"target_nodes": shard}, position))
    # `execute` would resend the commands of a broken connection, even with retries off.
    replies = client.pipeline().send_cluster_commands(stack, False, allow_redirections=False)
    return [
        _redirected(client, command) if isinstance(reply, AskError | TryAgainError) else reply
        for command, reply in zip(commands, replies, strict=True)
    ]


def _redirected(client: Any, command: Command) -> Any:
    """Follow a slot that has moved or is moving. The first shard refused the command unrun."""
    if command[0] == "MGET":
        # A slot that is half moved refuses a read of several keys unless all of them exist.
        return [client.get(key) for key in command[1:]]
    return client.execute_command(*command)


class _Sentinels(Sentinel):
    """Remembers the primary, which may well go on serving while no Sentinel answers."""

    _primary: Address | None = None
    has_replicas = False

    def check_master_state(self, state: Any, service_name: str) -> Any:
        self.has_replicas = state["num-slaves"] > 0
        return super().check_master_state(state, service_name)

    def discover_master(self, service_name: str) -> Any:
        try:
            self._primary = super().discover_master(service_name)
        except MasterNotFoundError:
            if self._primary is None:
                raise
        return self._primary


def _options(url: RedisUrl, timeout: float) -> dict[str, Any]:
    return {
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
        "max_connections": 1 << 30,  # The default of 100 would fail the next thread.
        "socket_timeout": timeout,
        "socket_connect_timeout": min(timeout, _MAX_CONNECT_SECONDS),
        **url.tls,
    }
