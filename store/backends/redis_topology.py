"""Which server gets a command: the only one, the Sentinels' primary, or a Cluster's shard."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Protocol

from redis.backoff import NoBackoff
from redis.cluster import ClusterNode, RedisCluster
from redis.crc import key_slot
from redis.exceptions import AskError, TryAgainError
from redis.retry import Retry
from redis.sentinel import MasterNotFoundError, Sentinel

from .redis_node import Command, Node, socket_options
from .redis_url import Address, RedisUrl


class Topology(Protocol):
    """Connects on first use."""

    def together(self, keys: list[str]) -> list[list[str]]:
        """The keys, in groups that one command may name."""
        ...

    def run(self, commands: Sequence[Command]) -> list[Any]:
        """As `Node.run`, with each command sent to the server that has its keys."""
        ...

    def primaries(self) -> list[Node]: ...

    def reset(self) -> None:
        """Close the connections, and find the servers anew on the next use."""
        ...


def topology_of(url: RedisUrl, timeout: float) -> Topology:
    kinds = {"sentinel": _Sentinels, "cluster": _Cluster}
    return kinds.get(url.kind, _Standalone)(url, timeout)


def _discovery_options(url: RedisUrl, timeout: float) -> dict[str, Any]:
    """The URL's hosts are asked in turn, so they share the time-out."""
    options = socket_options(url, timeout / len(url.addresses))
    return options | {"ssl": bool(url.tls), "retry": Retry(NoBackoff(), 0)}


class _Standalone:
    def __init__(self, url: RedisUrl, timeout: float) -> None:
        self._node = Node(url, next(iter(url.addresses), None), timeout)

    def together(self, keys: list[str]) -> list[list[str]]:
        return [keys]

    def run(self, commands: Sequence[Command]) -> list[Any]:
        return self._node.run(commands)

    def primaries(self) -> list[Node]:
        return [self._node]

    def reset(self) -> None:
        self._node.disconnect()


class _Sentinels:
    def __init__(self, url: RedisUrl, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        options = _discovery_options(url, timeout) | url.sentinel_login
        self._sentinels: Any = Sentinel(url.addresses, sentinel_kwargs=options)
        self._primary: Node | None = None
        self._outdated = False

    def together(self, keys: list[str]) -> list[list[str]]:
        return [keys]

    def run(self, commands: Sequence[Command]) -> list[Any]:
        primary = self._primary
        if primary is None or self._outdated:
            [primary] = self.primaries()
        return primary.run(commands)

    def primaries(self) -> list[Node]:
        """Always asks: after a planned failover the old primary takes writes, and loses them."""
        self._outdated = False
        try:
            address = self._sentinels.discover_master(self._url.name)
        except MasterNotFoundError:
            if self._primary is None:
                raise
            return [self._primary]  # It may well outlive its Sentinels.
        if self._primary is None or self._primary.address != address:
            former, self._primary = self._primary, Node(self._url, address, self._timeout)
            if former:
                former.disconnect()
        return [self._primary]

    def reset(self) -> None:
        self._outdated = True
        if self._primary:
            self._primary.disconnect()
        for sentinel in self._sentinels.sentinels:
            sentinel.connection_pool.disconnect(inuse_connections=False)


class _Cluster:
    """redis-py's client keeps the map of the slots, and follows a slot that moves."""

    def __init__(self, url: RedisUrl, timeout: float) -> None:
        self._url = url
        self._timeout = timeout
        self._nodes: dict[Address, Node] = {}
        self._lock = threading.Lock()
        self._client: Any = None
        self._outdated = True

    def together(self, keys: list[str]) -> list[list[str]]:
        by_slot: dict[int, list[str]] = defaultdict(list)
        for key in keys:
            by_slot[key_slot(key.encode())].append(key)
        return list(by_slot.values())

    def run(self, commands: Sequence[Command]) -> list[Any]:
        client = self._mapped()
        shares: dict[Node, list[int]] = defaultdict(list)
        for number, command in enumerate(commands):
            first_key = command[3 if command[0] == "EVAL" else 1]
            shares[self._node(client.get_node_from_key(first_key))].append(number)
        # Every shard has its commands before any reply is awaited, so they work at the same time.
        sent = [node.send([commands[number] for number in own]) for node, own in shares.items()]
        replies: dict[int, Any] = {}
        for (node, own), connection in zip(shares.items(), sent, strict=True):
            replies.update(zip(own, node.receive(connection, len(own)), strict=True))
        return [
            self._redirected(command)
            if isinstance(replies[number], AskError | TryAgainError)
            else replies[number]
            for number, command in enumerate(commands)
        ]

    def primaries(self) -> list[Node]:
        return [self._node(primary) for primary in self._mapped().get_primaries()]

    def reset(self) -> None:
        self._outdated = True
        for node in list(self._nodes.values()):
            node.disconnect()

    def _redirected(self, command: Command) -> Any:
        if command[0] == "MGET":
            # A slot that is half moved refuses a read of several keys unless all of them exist.
            return [self._client.get(key) for key in command[1:]]
        return self._client.execute_command(*command)

    def _node(self, member: ClusterNode) -> Node:
        address = member.host, member.port
        if address not in self._nodes:
            self._nodes[address] = Node(self._url, address, self._timeout)
        return self._nodes[address]

    def _mapped(self) -> Any:
        if self._outdated:
            with self._lock:
                if self._client is None:
                    self._client = RedisCluster(
                        startup_nodes=[ClusterNode(*address) for address in self._url.addresses],
                        # The URL's host names outlive the addresses that the members announce.
                        dynamic_startup_nodes=False,
                        **_discovery_options(self._url, self._timeout) | self._url.login,
                    )
                elif self._outdated:
                    self._client.nodes_manager.initialize()
                self._outdated = False
        return self._client
