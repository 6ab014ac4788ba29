import itertools
import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from support.clicks import write_clicks
from support.processes import redis_server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_namespaces = (f"test-{number}" for number in itertools.count())


def pytest_runtest_setup(item):
    # Ask the driver and not our own code, whose failure must not pass for a missing GPU.
    if item.get_closest_marker("gpu") and not (
        shutil.which("nvidia-smi")
        and subprocess.run(["nvidia-smi", "-L"], check=False).returncode == 0
    ):
        pytest.skip("there is no NVIDIA GPU")


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The synthetic shop's files: users u1 to u600 and items p1 to p240."""
    return write_clicks(tmp_path_factory.mktemp("shop"), users=600)


@pytest.fixture(scope="session")
def shop_bundle(shop, tmp_path_factory):
    from support.training import train

    out = tmp_path_factory.mktemp("bundles") / "shop"
    return train(out, shop.clicks, items=shop.items, dim=32, order=True)


@pytest.fixture(scope="session")
def other_bundle(shop, tmp_path_factory):
    """The same shop with another seed, so with other scores."""
    from support.training import train

    out = tmp_path_factory.mktemp("bundles") / "other"
    return train(out, shop.clicks, items=shop.items, dim=32, order=True, seed=1)


@pytest.fixture(scope="session")
def ranker_bundle(tmp_path_factory):
    """It is trained on the first 4,000 visits of `support.impressions`."""
    from support.impressions import impressions, train_ranker

    return train_ranker(tmp_path_factory.mktemp("ranker"), impressions(4000))


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with redis_server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def new_store(shared_redis, tmp_path_factory):
    """Makes the (url, namespace) of an empty store of the kind named."""

    def make(kind):
        if kind == "redis":
            return shared_redis.url, next(_namespaces)
        return f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db", "default"

    return make


@pytest.fixture
def own_redis(tmp_path):
    """A Redis that the test may fill, flush or stop."""
    with redis_server(tmp_path) as server:
        yield server
