"""Writes that count as done only once a replica has them, so that a failover keeps them."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from redis import RedisCluster, ResponseError
from redis.exceptions import AskError, TryAgainError
from redis.sentinel import SentinelConnectionPool

from ...common.errors import UnavailableError
from .redis_clients import Command, first_key, primaries, run

# A replica that has gone still counts for this long. Redis counts a silent one for as long.
_ABSENT_SECONDS = 60.0


class Replicas:
    """Knows which primaries have replicas, including replicas that are cut off just now."""

    def __init__(self, timeout: float) -> None:
        # WAIT must answer before the socket times out, and WAIT 0 would never answer.
        self._wait = ("WAIT", 1, math.ceil(timeout * 500))
        self._expected_until: dict[str | None, float] = {}

    def observe(self, info: dict[str, Any]) -> bool:
        """Take a primary's INFO, and say whether it has a replica or had one a moment ago."""
        links = (link for name, link in info.items() if re.fullmatch(r"slave\d+", name))
        # A backup by `redis-cli --rdb` is listed as a replica, but has no port.
        backups = sum(isinstance(link, dict) and link.get("port") == 0 for link in links)
        if info.get("connected_slaves", 0) > backups:
            self._expected_until[info.get("run_id")] = time.monotonic() + _ABSENT_SECONDS
        return time.monotonic() < self._expected_until.get(info.get("run_id"), -math.inf)

    def run(self, client: Any, commands: Sequence[Command]) -> list[Any]:
        """Run commit scripts, and wait until a replica of each primary has those that applied."""
        shares: dict[Any, list[int]] = defaultdict(list)
        for position, command in enumerate(commands):
            shares[_primary_of(client, first_key(command))].append(position)
        replies: dict[int, Any] = {}
        for primary, positions in shares.items():
            its_commands = [commands[position] for position in positions]
            replies.update(zip(positions, self._run_on(client, primary, its_commands), strict=True))
        return [replies[position] for position in range(len(commands))]

    def _run_on(self, client: Any, primary: Any, commands: list[Command]) -> list[Any]:
        waits = self.observe(primary.info()) or _lists_replica(client, primary, commands[0])
        try:
            # WAIT covers the writes of its own connection only, so it shares their pipeline.
            replies = run(primary, [*commands, self._wait] if waits else commands)
        except ResponseError as error:
            if isinstance(client, RedisCluster) and isinstance(error, AskError | TryAgainError):
                client.nodes_manager.initialize()
                raise UnavailableError("the data is moving to another shard; retry") from None
            if "'wait'" in str(error).lower():
                raise UnavailableError(
                    "Redis has replicas and refuses WAIT, which erasing and hiding need; allow "
                    "it with `ACL SETUSER name +wait` on every server, and retry"
                ) from None
            raise
        if waits and not replies.pop() and any(replies):
            primaries(client)  # A planned failover may be the cause, so look for a new primary.
            raise UnavailableError(
                "no Redis replica has confirmed the change, so a failover could lose it; "
                "retry, and check the replicas if this goes on"
            )
        return replies


def _primary_of(client: Any, key: str) -> Any:
    if not isinstance(client, RedisCluster):
        return client
    shard: Any = client.get_node_from_key(key)
    return client.get_redis_connection(shard)


def _lists_replica(client: Any, primary: Any, command: Command) -> bool:
    """Ask the Cluster or the Sentinels, which may promote a replica that the primary has lost."""
    if isinstance(client, RedisCluster):
        slot = client.keyslot(first_key(command))
        ranges = primary.execute_command("CLUSTER SLOTS")
        return any(first <= slot <= last and replicas for first, last, _, *replicas in ranges)
    if isinstance(client.connection_pool, SentinelConnectionPool):
        primaries(client)
        return client.connection_pool.sentinel_manager.has_replicas
    return False
