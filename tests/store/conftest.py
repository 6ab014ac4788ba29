from contextlib import ExitStack, closing

import pytest

from kni.store.backends.connect import connect
from kni.store.store import Store
from support import redis_groups

_GROUPS = {
    "standalone": redis_groups.standalone,
    "sentinel": redis_groups.sentinels,
    "cluster": redis_groups.cluster,
}


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return redis_groups.make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def group_of(tmp_path_factory, certificate):
    """Servers that tests share, by a name such as "cluster" or "cluster+tls"."""
    groups = {}
    with ExitStack() as stack:

        def start(name):
            kind, _, tls = name.partition("+")
            if name not in groups:
                servers = _GROUPS[kind](tmp_path_factory.mktemp(kind), certificate if tls else None)
                groups[name] = stack.enter_context(servers)
            return groups[name]

        yield start


@pytest.fixture(scope="session")
def place_for(new_store, group_of):
    """Makes the (url, namespace) of an empty store: "sqlite", or one of `group_of`."""

    def make(kind):
        if kind == "sqlite":
            return new_store(kind)
        for server in group_of(kind).servers:
            server.client.flushall()
        return group_of(kind).url, "shop"

    return make


@pytest.fixture(params=["sqlite", "standalone", "cluster"])
def place(request, place_for):
    return place_for(request.param)


@pytest.fixture
def store(place):
    with Store(*place) as opened:
        yield opened


@pytest.fixture
def backend(place):
    with closing(connect(*place)) as opened:
        yield opened
