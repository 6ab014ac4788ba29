"""The alert rules and the dashboard, against promtool and against a real server's metrics."""

import json
import re
from pathlib import Path

import pytest
import yaml
from deploy.tools import CHART, ROOT, render, run
from prometheus_client.parser import text_string_to_metric_families

from kni.store.store import Store
from support.processes import eventually, kni_server, redis_server

RULE_TESTS = Path(__file__).with_name("alerts.test.yaml")
[GROUP] = yaml.safe_load((CHART / "files/alerts.yaml").read_text())["groups"]
ALERTS = {rule["alert"]: rule["expr"] for rule in GROUP["rules"]}
DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())


def test_alerts_fire_when_they_should_and_only_then():
    run("promtool", "test", "rules", RULE_TESTS)


def test_every_alert_is_tested_both_ways_and_documented():
    tests = yaml.safe_load(RULE_TESTS.read_text())["tests"]
    cases = [case for test in tests for case in test["alert_rule_test"]]
    for fires in (True, False):
        assert {c["alertname"] for c in cases if ("exp_alerts" in c) == fires} == ALERTS.keys()
    manual = (ROOT / "docs/operations.md").read_text()
    assert set(re.findall(r"`(Kni[A-Z]\w+)`", manual)) == ALERTS.keys()


def test_the_chart_ships_them_for_its_own_service(tmp_path):
    manifests = render("production", release="films")
    rules = manifests.one("PrometheusRule")["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    run("promtool", "check", "rules", tmp_path / "rules.yaml")
    assert {r["alert"]: r["expr"] for r in rules["groups"][0]["rules"]} == {
        name: query.replace('job="kni"', 'job="films-kni", namespace="shop"')
        for name, query in ALERTS.items()
        if name != "KniMostlyPopular"
    }
    wanted = manifests.one("ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    services = [service["metadata"] for service in manifests.all("Service")]
    assert [s["name"] for s in services if wanted <= s["labels"].items()] == ["films-kni"]
    assert json.loads(manifests.one("ConfigMap")["data"]["kni.json"]) == DASHBOARD


@pytest.fixture(scope="module")
def scraped(ranker_bundle, tmp_path_factory):
    """The series of a server that has been through all that the queries look for."""
    with (
        redis_server(tmp_path_factory.mktemp("redis"), "--maxmemory", "100mb") as redis,
        Store(redis.url) as store,
        kni_server(until="/healthz", KNI_STORE=redis.url) as server,
    ):
        assert server.http.get("/recommend/u1").status_code == 503
        store.releases.publish(ranker_bundle, force=True)
        store.releases.publish(ranker_bundle, canary_percent=50, force=True)
        eventually(lambda: server.http.get("/readyz").json().get("canary"))
        server.json("GET", "/recommend/stranger")
        asked = {"requests": [{"user": f"u{number}"} for number in range(120)]}
        clicks = [
            {"user": r["user"], "item": r["items"][0]["item"], "request_id": r["request_id"]}
            for r in server.json("POST", "/recommend", json=asked)["results"]
        ]
        server.json("POST", "/events", json={"events": clicks})
        eventually(lambda: "kni_canary_lift{" in server.http.get("/metrics").text)
        families = list(text_string_to_metric_families(server.http.get("/metrics").text))

    series = [{"series": 'up{job="kni"}', "values": "1x5"}]
    for family in families:
        for sample in family.samples:
            labels = sample.labels | {"job": "kni", "instance": "a"}
            pairs = ",".join(f'{name}="{value}"' for name, value in labels.items())
            # Counters go on as they began.
            step = 0 if family.type == "gauge" else sample.value
            values = f"{sample.value:f}+{step:f}x5"
            series.append({"series": f"{sample.name}{{{pairs}}}", "values": values})
    return series


def test_every_query_finds_its_series_on_a_real_server(scraped, tmp_path):
    panels = [
        target["expr"]
        .replace("$job", "kni")
        .replace("$namespace", ".*")
        .replace("$__rate_interval", "5m")
        for panel in DASHBOARD["panels"]
        for target in panel["targets"]
    ]
    text = " ".join([*panels, *ALERTS.values()])
    selectors = re.findall(r'\b(?:kni_\w+|up)\b(?:\{(?:"[^"]*"|[^}"])*\})?', text)
    grouped_by = {
        name
        for names in re.findall(r"(?:by|on) \((.*?)\)", text)
        for name in re.findall(r"\w+", names)
    }
    # Prometheus adds the namespace only in Kubernetes.
    labels = [f'count({{{name}!=""}})' for name in grouped_by - {"namespace"}]
    checks = [
        {"expr": f"absent({query})", "eval_time": "5m", "exp_samples": []}
        for query in {*panels, *selectors, *labels}
    ]
    test = {"interval": "1m", "input_series": scraped, "promql_expr_test": checks}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    run("promtool", "test", "rules", tmp_path / "test.yaml")
