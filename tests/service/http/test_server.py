"""Starting, probes, keys, logs and metrics."""

import json
import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError

from kni.service.http.settings import Settings
from support.client import error, recommend, send
from support.processes import eventually, kni, kni_server, refusal


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def test_ready_only_once_a_release_is_published(shop_bundle, tmp_path):
    with kni_server(until="/healthz", cwd=tmp_path) as server:
        for route in ("/readyz", "/recommend/u1"):
            reply = server.http.get(route)
            assert error(reply, 503)
            assert reply.headers["Retry-After"] == "1"
        published = kni("publish", shop_bundle.path, cwd=tmp_path).stdout
        eventually(lambda: server.http.get("/readyz").is_success)
        ready = server.json("GET", "/readyz")
    assert published == f"{ready['release']} is live.\n"
    assert ready["device"] in ("cpu", "cuda")

    with kni_server(shop_bundle.path, cwd=tmp_path) as again:
        assert recommend(again, "u1")["release"] == ready["release"]


def test_serving_imports_nothing_of_training(tmp_path):
    code = (
        "import sys, kni.cli.main, kni.service.http.server, kni.service.http.app; "
        "from kni import Recommender; "
        "print(sorted({'torch', 'duckdb', 'scipy'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "[]\n"


def test_help_imports_nothing_heavy(tmp_path):
    imported = kni("train", "--help", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1").stderr
    assert "typer" in imported
    assert not [name for name in ("numpy", "fastapi", "onnxruntime") if f" {name}\n" in imported]


def test_cuda_is_refused_where_it_is_not_in_use(tmp_path):
    line = refusal("serve", "--device", "cuda", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert "CUDA is not usable" in line


def test_a_busy_port_is_one_line(still, tmp_path):
    assert "cannot listen" in refusal("serve", "--port", still.http.base_url.port, cwd=tmp_path)


def test_no_public_address_without_a_key():
    with pytest.raises(ValidationError, match="set KNI_API_KEY"):
        Settings(host="0.0.0.0")
    assert Settings(host="0.0.0.0", api_key="secret").has_key
    assert Settings(host="0.0.0.0", trust_gateway=True).trust_gateway


def test_keys_lose_their_line_breaks_and_must_differ():
    assert Settings(api_key="secret\n").api_key.get_secret_value() == "secret"
    with pytest.raises(ValidationError, match="equals KNI_API_KEY"):
        Settings(api_key="secret\n", read_key="secret")


def test_workers_stop_when_their_supervisor_is_killed(serve_shop):
    def port_is_free():
        with socket.create_server(("127.0.0.1", server.http.base_url.port)):
            return True

    with serve_shop("sqlite", KNI_WORKERS="2") as server:
        server.process.kill()
        assert eventually(port_is_free, ignoring=OSError)


def test_a_foreign_page_cannot_use_a_keyless_server(still):
    foreign = {"Origin": "http://elsewhere.example"}
    error(still.http.get("/recommend/u1", headers=foreign), 403)
    error(still.http.post("/events", json={"events": []}, headers=foreign), 403)
    error(still.http.get("/recommend/u1", headers={"Host": "rebound.example:8000"}), 403)
    own = still.http.get("/recommend/u1", headers={"Origin": still.url})
    assert own.status_code == 200
    assert "access-control-allow-origin" not in own.headers


def test_keys_and_the_log(serve_shop):
    keys = {"KNI_API_KEY": "full-secret", "KNI_READ_KEY": "read-secret", "KNI_ACCESS_LOG": "1"}
    calls = [
        ("GET", "/readyz", None),
        ("GET", "/recommend/u1", None),
        ("POST", "/score", {"pairs": []}),
        ("GET", "/users/u1", None),
        ("POST", "/events", {"events": []}),
        ("DELETE", "/users/nobody", None),
    ]
    expected = {
        "": [200, 401, 401, 401, 401, 401],
        "wrong-secret": [200, 401, 401, 401, 401, 401],
        "read-secret": [200, 200, 200, 403, 403, 403],
        "full-secret": [200] * 6,
    }
    with serve_shop("sqlite", **keys) as server:
        for key, statuses in expected.items():
            headers = {"Authorization": f"Bearer {key}"} if key else {}
            replies = [
                server.http.request(m, p, json=body, headers=headers) for m, p, body in calls
            ]
            assert [reply.status_code for reply in replies] == statuses
        request_id = replies[-1].headers["X-Request-ID"]
        log = eventually(lambda: request_id in (text := server.log.read_text()) and text)
    assert "secret" not in log
    [line] = [json.loads(line) for line in log.splitlines() if f'"{request_id}"' in line]
    assert (line["route"], line["status"]) == ("/users/{user}", 200)


def test_metrics_add_up_over_workers(live):
    names = [
        ("kni_request_seconds_count", {"route": "/recommend/{user}", "status": "200"}),
        ("kni_recommendations_total", {"source": "popular"}),
        ("kni_batch_size_sum", {}),
        ("kni_store_seconds_count", {}),
        ("kni_clicks_total", {}),
    ]
    before = [metric(live, name, **labels) for name, labels in names]
    for _ in range(20):
        reply = recommend(live, "stranger")
        send(live, {"user": "counted", "item": "p1", "request_id": reply["request_id"]})
    after = [metric(live, name, **labels) for name, labels in names]
    assert after == [value + 20 for value in before]
    assert metric(live, "kni_release_age_seconds", release=reply["release"], role="live") > 0


def test_the_api_description_has_examples(still):
    description = still.json("GET", "/openapi.json")
    for example in description["components"]["schemas"]["ScoreRequest"]["examples"]:
        assert len(still.json("POST", "/score", json=example)["scores"]) == 2
    parameters = description["paths"]["/recommend/{user}"]["get"]["parameters"]
    assert {"user", "k", "offset", "exclude", "filter"} <= {entry["name"] for entry in parameters}


def test_a_killed_servers_files_are_cleared_and_a_running_ones_are_not(tmp_path):
    def folders():
        return set(tmp_path.glob("kni-serve-*"))

    options = {"until": "/healthz", "TMPDIR": str(tmp_path)}
    with kni_server(**options):
        running = folders()
        with kni_server(**options) as doomed:
            [left] = folders() - running
            doomed.process.kill()
        with kni_server(**options):
            assert left not in folders()
            assert running < folders()
    assert not folders()


def test_exporting_from_a_mistyped_store_is_an_error(tmp_path):
    assert "check --store and --namespace" in refusal("events", "export", cwd=tmp_path)
