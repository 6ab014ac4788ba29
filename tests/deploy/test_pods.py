"""Each scenario's containers as local processes, so that chart and program cannot drift."""

import functools
import json
import re
import shutil
import threading
from contextlib import contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import redis
from deploy.cluster import self_signed
from deploy.node import FakeKubelet
from deploy.tools import ROOT, render

from kni.store.bundle.folder import Bundle
from kni.store.store import Store
from support.processes import free_port, redis_server

CLICK = {"events": [{"user": "newcomer", "item": "p1"}]}


def start_redis(node):
    process = node.start("StatefulSet")
    process.until(lambda: node.probe("StatefulSet", "readiness"))
    return process


def redis_url(node):
    return f"redis://:{node.secrets['kni-redis']['password']}@{node.addresses['kni-redis:6379']}"


def start_server(node):
    process = node.start("Deployment")
    process.until(lambda: node.probe("Deployment", "readiness"))
    return process


def publish(node, bundle):
    with Store(redis_url(node)) as store:
        return store.releases.publish(Bundle.open(bundle.path)).id


def test_a_first_install_waits_for_the_demo_and_then_answers(tmp_path):
    with FakeKubelet(tmp_path, render("demo")) as node:
        server = node.start("Deployment")
        server.until(lambda: node.probe("Deployment", "startup"))
        start_redis(node)
        assert node.probe("Deployment", "liveness")
        assert not node.probe("Deployment", "readiness")
        assert "is a release published" in node.start("Pod").finish(ok=False)

        node.start("Job").finish()
        server.until(lambda: node.probe("Deployment", "readiness"))
        assert "recommends p" in node.start("Pod").finish()
        reader = node.client("kni:80", node.secrets["kni"]["read-key"])
        live = reader.get("/release").json()["live"]
        assert "synthetic" in live["note"]
        assert reader.post("/events", json=CLICK).status_code == 403
        assert node.client("kni:80").get("/release").status_code == 401

        # Every upgrade runs the job again.
        assert f"{live['release']} is live already" in node.start("Job").finish()
        server.handle.terminate()
        server.finish()


def test_redis_needs_its_password_never_evicts_and_keeps_its_data(tmp_path, shop_bundle):
    with FakeKubelet(tmp_path, render("default")) as node:
        first = start_redis(node)
        release = publish(node, shop_bundle)
        first.handle.terminate()
        first.finish()

        start_redis(node)
        with Store(redis_url(node)) as store, redis.from_url(redis_url(node)) as client:
            assert store.releases.pointer().live == release
            assert store.capacity().free_bytes > 0
            assert client.config_get("maxmemory-policy") == {"maxmemory-policy": "noeviction"}
            assert "nopass" not in client.acl_getuser("default")["flags"]


def test_the_manual_backs_up_and_restores_redis(tmp_path):
    manual = (ROOT / "docs/operations.md").read_text()
    back_up, restore = re.findall(r"kni-redis-0 -- sh -c '([^']+)'", manual)
    with FakeKubelet(tmp_path, render("default")) as node:

        def in_the_pod(script, redirection):
            script = script.replace("redis-cli", "redis-cli -p 6379")
            env = {"REDISCLI_AUTH": node.secrets["kni-redis"]["password"]}
            mounts = {"/data": node.volume("redis"), "/tmp": node.volume("outside")}
            node.spawn(["sh", "-c", f"({script}) {redirection}"], env, mounts, 6379).finish()

        first = start_redis(node)
        client = node.enter_context(redis.from_url(redis_url(node)))
        client.config_set("repl-diskless-sync-delay", 0)  # Five seconds otherwise.
        client.set("state", "saved")
        in_the_pod(back_up, ">backup.rdb")
        client.set("state", "later")
        in_the_pod(restore, "<backup.rdb")
        first.finish()
        start_redis(node)
        assert client.get("state") == b"saved"


def test_the_schedule_trains_on_a_volume_and_live_events(tmp_path, shop, shop_bundle):
    with FakeKubelet(tmp_path, render("production", "training.continue=true")) as node:
        shutil.copytree(shop_bundle.path, node.volume("kni-archive") / "bundle")
        shutil.copy(shop.clicks, node.volume("logs") / "clicks.csv")
        shutil.copy(shop.items, node.volume("logs") / "items.csv")
        start_redis(node)
        live = publish(node, shop_bundle)
        assert "live already" in node.start("Job").finish()
        server = start_server(node)
        http = node.client("kni:80", node.secrets["kni"]["api-key"])
        server.until(lambda: http.post("/events", json=CLICK).is_success)
        evening = [{"user": f"u{number}", "item": "p2"} for number in range(1, 41)]
        assert http.post("/events", json={"events": evening}).is_success

        output = node.start("CronJob").finish()
        assert "Continuing from" in output
        assert "which neither model was trained on" in output
        canary = server.until(lambda: http.get("/release").json().get("canary"))
        assert http.get("/release").json()["live"]["release"] == live
        assert canary["percent"] == 10
        assert canary["counts"]["users"] == shop_bundle.manifest.counts["users"] + 1
        assert "brand" in canary["attributes"]
        assert (canary["head_to_head"]["against"], canary["head_to_head"]["users"]) == (live, 41)
        [archived] = (node.volume("kni-archive") / "events").iterdir()
        assert "newcomer" in {
            json.loads(line).get("user") for line in archived.read_text().splitlines()
        }


@contextmanager
def bucket(folder):
    """As much of S3 as reading one object takes."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {
                "AWS_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "AWS_ALLOW_HTTP": "true",
                "AWS_ACCESS_KEY_ID": "test",
                "AWS_SECRET_ACCESS_KEY": "test",
            }
        finally:
            server.shutdown()


def test_the_first_release_goes_from_a_bucket_to_an_external_redis(tmp_path, shop):
    (tmp_path / "shop").mkdir()
    shutil.copy(shop.clicks, tmp_path / "shop/clicks.csv")
    (certificate, key), port = self_signed(tmp_path), free_port()
    tls = f"--tls-port {port} --tls-auth-clients no".split()
    tls += ["--tls-cert-file", certificate, "--tls-key-file", key]
    secrets = {
        "keys": {"api-key": "mine"},
        "store": {"url": f"rediss://127.0.0.1:{port}?ssl_ca_certs=/etc/kni/redis/ca.crt"},
        "store-ca": {"ca.crt": certificate.read_text()},
    }
    # With no release to stand beside, the canary has to go live.
    manifests = render("external", "training.canaryPercent=10", "training.args={--epochs,2}")
    with (
        redis_server(tmp_path, *tls) as external,
        bucket(tmp_path) as credentials,
        FakeKubelet(tmp_path, manifests, bucket=credentials, **secrets) as node,
    ):
        node.start("Job").finish()
        start_server(node)
        assert node.client("kni:80", "mine").get("/recommend/u1").json()["source"] == "personal"
        with Store(external.url, "shop") as store:
            assert store.releases.pointer().live


def test_a_gpu_pod_without_a_gpu_fails_and_does_not_fall_back(tmp_path):
    with FakeKubelet(tmp_path, render("gpu")) as node:
        assert "CUDA is not usable" in node.start("Deployment").finish(ok=False)


def test_behind_a_gateway_no_key_is_needed(tmp_path, shop_bundle):
    with FakeKubelet(tmp_path, render("gpu", "gpu.enabled=false")) as node:
        start_redis(node)
        publish(node, shop_bundle)
        start_server(node)
        assert node.client("kni:80").post("/events", json=CLICK).is_success
        node.start("Pod").finish()
