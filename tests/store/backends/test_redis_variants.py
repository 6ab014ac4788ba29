"""Servers that differ from a recent Redis: Redis 6, hosted services and Dragonfly."""

import re
import ssl
import subprocess
from contextlib import closing
from socket import create_connection

import pytest

from kni.common.errors import InputError, UnavailableError
from kni.store.backends.base import Change
from kni.store.backends.connect import connect
from kni.store.store import Store
from support import redis_groups
from support.processes import eventually
from support.redis_groups import command
from support.redis_proxy import RedisProxy

VERSIONS = ["redis-server", "redis-server-6"]


@pytest.mark.parametrize("program", VERSIONS)
def test_writes_recover_from_a_failover_behind_one_endpoint(program, tmp_path):
    with (
        redis_groups.standalone(tmp_path, replica=True, program=program) as group,
        closing(RedisProxy(group)) as proxy,
        closing(connect(proxy.url)) as backend,
    ):
        old, new = group.servers
        assert backend.commit([Change("key", None, {"key": b"1"})]) == [True]
        eventually(lambda: new.client.info("keyspace"))
        command(new, "REPLICAOF NO ONE")
        command(old, f"REPLICAOF 127.0.0.1 {new.port}")
        # As when a DNS name moves, open connections stay with the old primary.
        proxy.targets = dict.fromkeys(proxy.targets, new.port)

        change = Change("key", b"1", {"key": b"2"})
        with pytest.raises(UnavailableError, match="read only replica"):
            backend.commit([change])
        assert backend.commit([change]) == [True]


@pytest.mark.parametrize("program", VERSIONS)
def test_a_full_redis_is_named_and_can_be_emptied(program, tmp_path):
    with (
        redis_groups.standalone(tmp_path, program=program) as group,
        closing(connect(group.url)) as backend,
    ):
        group.servers[0].client.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="the store is full"):
            backend.commit([Change("key", None, {"key": b"1"})])
        for expected, writes in [(None, {"key": b"1"}), (b"1", {}), (b"1", {"key": None})]:
            change = Change("key", expected, writes, even_if_full=True, replicated=True)
            assert backend.commit([change]) == [True]
        assert backend.get(["key"]) == [None]


def with_memory_lines(lines):
    """Reword INFO so that it has these lines in place of those about maxmemory."""

    def reword(reply):
        if b"# Memory" not in reply:
            return reply
        text = re.sub(rb"(?m)^maxmemory.*\n", b"", reply.partition(b"\r\n")[2][:-2])
        text += "".join(f"{line}\r\n" for line in lines.split()).encode()
        return b"$%d\r\n%s\r\n" % (len(text), text)

    return reword


@pytest.mark.parametrize(
    ("lines", "option", "evicts"),
    [
        ("maxmemory:999999999 maxmemory_policy:noeviction", "", False),
        ("maxmemory:999999999 maxmemory_policy:volatile-lru", "", False),
        ("maxmemory:999999999 maxmemory_policy:allkeys-lfu", "", True),
        ("maxmemory:999999999 maxmemory_policy:eviction", "", True),  # Dragonfly as a cache.
        ("maxmemory:999999999", "", True),  # Older versions of it.
        ("maxmemory:0 maxmemory_policy:allkeys-lru", "", True),
        ("maxmemory_policy:allkeys-lru", "", True),  # Redis Cloud reports no limit.
        ("maxmemory_policy:volatile-lru", "", False),
        ("", "", True),
        ("", "&maxmemory_policy=noeviction", False),
        ("maxmemory_policy:allkeys-lru", "&maxmemory_policy=noeviction", True),
    ],
)
def test_only_a_policy_known_to_be_safe_passes(group_of, lines, option, evicts):
    with closing(RedisProxy(group_of("standalone"))) as proxy:
        proxy.reword = with_memory_lines(lines)
        with closing(connect(proxy.url + option)) as backend:
            assert backend.capacity().evicts == evicts


def test_publishing_to_a_cache_that_reports_no_limit_is_refused(group_of, shop_bundle):
    with closing(RedisProxy(group_of("standalone"))) as proxy, Store(proxy.url) as store:
        proxy.reword = with_memory_lines("maxmemory_policy:allkeys-lru")
        with pytest.raises(InputError, match="noeviction"):
            store.releases.publish(shop_bundle)


@pytest.fixture(scope="module")
def lax_tls(tmp_path_factory):
    """A Redis whose certificate, like Memorystore's, has no Authority Key Identifier."""
    folder = tmp_path_factory.mktemp("lax")
    authority = redis_groups.make_certificate(folder)
    (folder / "extensions").write_text("subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier=none")
    for arguments in (
        "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=leaf -keyout leaf.key "
        "-out leaf.csr",
        f"x509 -req -in leaf.csr -CA {authority.name} -extfile extensions -days 2 -out leaf.pem",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)
    with redis_groups.standalone(folder, authority) as group:
        [server] = group.servers
        server.client.config_set(
            "tls-cert-file", str(folder / "leaf.pem"), "tls-key-file", str(folder / "leaf.key")
        )
        yield group


@pytest.mark.parametrize("trusted", ["certificate.pem", "leaf.pem"])
@pytest.mark.parametrize("python_3_13", [False, True])
def test_certificates_are_checked_alike_on_every_python(lax_tls, monkeypatch, python_3_13, trusted):
    create = ssl.create_default_context

    def create_with_that_pythons_flags(*arguments, **options):
        context = create(*arguments, **options)
        flags = ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        context.verify_flags = context.verify_flags & ~flags | flags * python_3_13
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_with_that_pythons_flags)
    # A copy of its own keeps redis-py from reusing another case's context.
    copy = lax_tls.folder / f"{python_3_13}-{trusted}"
    copy.write_text((lax_tls.folder / trusted).read_text())
    url = re.sub(r"ssl_ca_certs=[^&]*", f"ssl_ca_certs={copy}", lax_tls.url)
    with closing(connect(url)) as backend:
        assert backend.get(["key"]) == [None]


def test_strict_verification_refuses_the_lax_certificate(lax_tls):
    context = ssl.create_default_context(cafile=lax_tls.certificate)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with (
        create_connection(("127.0.0.1", lax_tls.servers[0].port)) as plain,
        pytest.raises(ssl.SSLCertVerificationError, match="Missing Authority Key Identifier"),
    ):
        context.wrap_socket(plain, server_hostname="127.0.0.1")
