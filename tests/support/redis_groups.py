"""Redis with a password and perhaps TLS, on loopback: alone, under Sentinels, or as a Cluster."""

import itertools
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from .processes import RedisServer, eventually, free_port, running

PASSWORD = "s3cret@/+word"
SENTINEL_PASSWORD = "s3cret&+watch"


def make_certificate(folder):
    """One file with a key and a certificate for 127.0.0.1, which is its own authority."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=kni-test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(
        [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    certificate.write_text(certificate.read_text() + key.read_text())
    return certificate


@contextmanager
def frozen(server):
    """The server accepts connections and says nothing."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def kill(server):
    server.process.kill()
    server.process.wait()


@dataclass
class Group:
    folder: Path
    certificate: Path | None
    stack: ExitStack
    servers: list = field(default_factory=list)
    sentinels: list = field(default_factory=list)
    url: str = ""
    program: str = "redis-server"

    def start(self, *lines, sentinel=False):
        port, password = free_port(), SENTINEL_PASSWORD if sentinel else PASSWORD
        folder = self.folder / str(port)
        folder.mkdir()
        own = ["bind 127.0.0.1", f"dir {folder}", f"requirepass {password}"]
        if not sentinel:
            own += ['save ""', f"masterauth {password}", "repl-diskless-sync-delay 0"]
        if self.certificate:
            own += ["port 0", f"tls-port {port}", "tls-replication yes", "tls-cluster yes"]
            own += [f"tls-{name}-file {self.certificate}" for name in ("cert", "key", "ca-cert")]
        else:
            own += [f"port {port}"]
        (folder / "redis.conf").write_text("\n".join([*own, *lines, ""]))
        command = [self.program, folder / "redis.conf", *["--sentinel"] * sentinel]
        process = self.stack.enter_context(running(command, folder / "redis.log"))
        options = {"password": password, "protocol": 2, "retry": Retry(NoBackoff(), 0)}
        client = redis.Redis(
            "127.0.0.1", port, ssl=bool(self.certificate), **options, **self._tls_files()
        )
        self.stack.enter_context(client)
        eventually(client.ping, ignoring=redis.RedisError)
        server = RedisServer(port, process, client)
        (self.sentinels if sentinel else self.servers).append(server)
        return server

    def start_replica(self):
        primary = self.servers[0]
        self.start(f"replicaof 127.0.0.1 {primary.port}")
        eventually(lambda: primary.client.info().get("slave0", {}).get("state") == "online")

    def set_url(self, kind, servers, path="", **options):
        scheme = ("rediss" if self.certificate else "redis") + kind
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        options = {"timeout": "30"} | options | self._tls_files()
        query = "&".join(f"{name}={quote(value)}" for name, value in options.items())
        self.url = f"{scheme}://:{quote(PASSWORD, safe='')}@{hosts}{path}?{query}"

    @property
    def impatient_url(self):
        """With a server's own time-out, which a busy test machine may overrun."""
        return self.url.replace("timeout=30", "")

    def _tls_files(self):
        names = ("ssl_ca_certs", "ssl_certfile") if self.certificate else ()
        return dict.fromkeys(names, str(self.certificate))


@contextmanager
def standalone(folder, certificate=None, *, replica=False, program="redis-server"):
    """`servers` is the primary, and then its replica."""
    with ExitStack() as stack:
        group = Group(folder, certificate, stack, program=program)
        group.set_url("", [group.start()], "/1")
        if replica:
            group.start_replica()
        yield group


@contextmanager
def sentinels(folder, certificate=None, *, count=1, replica=False, down_after_ms=600_000):
    """`servers` is the primary, and then its replica."""
    with ExitStack() as stack:
        group = Group(folder, certificate, stack)
        primary = group.start()
        if replica:
            group.start_replica()
        for _ in range(count):
            group.start(
                f"sentinel monitor shop 127.0.0.1 {primary.port} {count // 2 + 1}",
                f"sentinel auth-pass shop {PASSWORD}",
                f"sentinel down-after-milliseconds shop {down_after_ms}",
                "sentinel failover-timeout shop 5000",
                sentinel=True,
            )

        def acquainted(sentinel):
            replicas = sentinel.client.sentinel_slaves("shop")
            linked = sum(state["master-link-status"] == "ok" for state in replicas)
            peers = sentinel.client.sentinel_masters()["shop"]["num-other-sentinels"]
            return (linked, peers) == (int(replica), count - 1)

        eventually(lambda: all(map(acquainted, group.sentinels)), 60)
        group.set_url("+sentinel", group.sentinels, "/shop/1", sentinel_password=SENTINEL_PASSWORD)
        yield group


@contextmanager
def cluster(folder, certificate=None, *, replica=False):
    """`servers` is three primaries, and then a replica of the first."""
    with ExitStack() as stack:
        group = Group(folder, certificate, stack)
        for epoch in (1, 2, 3, 0)[: 3 + replica]:
            bus = free_port()
            server = group.start("cluster-enabled yes", f"cluster-port {bus}")
            command(server, f"CLUSTER SET-CONFIG-EPOCH {epoch}")
            for earlier in group.servers[:-1]:
                command(earlier, f"CLUSTER MEET 127.0.0.1 {server.port} {bus}")
        bounds = itertools.pairwise([0, 5461, 10922, 16384])
        for server, (start, end) in zip(group.servers, bounds, strict=False):
            command(server, f"CLUSTER ADDSLOTSRANGE {start} {end - 1}")
        eventually(lambda: all(b"state:ok" in command(s, "CLUSTER INFO") for s in group.servers))
        if replica:
            first, last = group.servers[0], group.servers[-1]
            follow = f"CLUSTER REPLICATE {node_id(first)}"
            eventually(lambda: command(last, follow), ignoring=redis.ResponseError)
            eventually(lambda: last.client.info().get("master_link_status") == "up")
            eventually(lambda: all(b"slave" in command(s, "CLUSTER NODES") for s in group.servers))
        group.set_url("+cluster", group.servers[:3])
        yield group


def command(server, text):
    """The reply as Redis sent it."""
    return server.client.execute_command(*text.split())


def node_id(server):
    return command(server, "CLUSTER MYID").decode()
