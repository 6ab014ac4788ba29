"""What the chart renders, where neither an API server nor a local process would notice."""

import re

import pytest
from deploy.tools import CHART, ROOT, SCENARIOS, containers_of, helm, pod_of, render, run, values


def component(pod):
    return pod["metadata"]["labels"]["app.kubernetes.io/component"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_container_is_confined(scenario):
    helm("lint", "--strict", CHART, *values(scenario))
    for pod in render(scenario).pods():
        assert pod["spec"]["automountServiceAccountToken"] is False
        for container in containers_of(pod):
            assert container["securityContext"]["readOnlyRootFilesystem"]
            assert container["resources"]["limits"]["memory"]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_pod_that_writes_to_an_empty_dir_requests_the_space(scenario):
    for pod in render(scenario).pods():
        if any("emptyDir" in volume for volume in pod["spec"].get("volumes", [])):
            [container] = pod["spec"]["containers"]
            assert container["resources"]["requests"]["ephemeral-storage"]
            # A limit would evict a pod whose release has grown, though the node has room.
            assert "ephemeral-storage" not in container["resources"]["limits"]


def test_a_server_requests_space_for_three_releases_as_large_as_its_memory():
    [container] = pod_of(render("default").one("Deployment"))["spec"]["containers"]
    space = container["resources"]["requests"]["ephemeral-storage"]
    memory = container["resources"]["limits"]["memory"]
    assert int(space.removesuffix("Gi")) >= 3 * int(memory.removesuffix("Gi"))


@pytest.mark.parametrize("scenario", ["demo", "gpu", "production"])
def test_nothing_is_tied_to_ipv4(scenario):
    manifests = render(scenario)
    assert "--host=::" in pod_of(manifests.one("Deployment"))["spec"]["containers"][0]["args"]
    # Redis listens on both families unless it is given --bind.
    assert not re.search(r"\b\d+\.\d+\.\d+\.\d+\b|IPv4|--bind", str(manifests))


def test_gpu_sets_the_image_the_resource_the_toleration_and_the_device():
    manifests = render("gpu", "gpu.runtimeClassName=nvidia", "training.gpu=false")
    pod = pod_of(manifests.one("Deployment"))["spec"]
    [container] = pod["containers"]
    assert container["image"].endswith("-gpu")
    assert container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "--device cuda" in " ".join(container["args"])
    assert [entry["key"] for entry in pod["tolerations"]] == ["dedicated", "nvidia.com/gpu"]
    assert pod["runtimeClassName"] == "nvidia"
    for other in ("StatefulSet", "CronJob"):
        assert "nvidia" not in str(manifests.one(other))


def test_training_takes_a_gpu_of_its_own():
    manifests = render("gpu", "gpu.enabled=false")
    pod = pod_of(manifests.one("CronJob"))["spec"]
    assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert "--device=cuda" in pod["containers"][0]["args"]
    assert [entry["key"] for entry in pod["tolerations"]] == ["nvidia.com/gpu"]
    assert "nvidia" not in str(manifests.one("Deployment"))


def test_policies_select_the_pods_that_they_are_meant_for():
    manifests = render("production")

    def selected(selector):
        return {component(pod) for pod in manifests.selected(selector["matchLabels"])}

    server = manifests.one("NetworkPolicy", "kni")["spec"]
    store = manifests.one("NetworkPolicy", "kni-redis")["spec"]
    assert selected(manifests.one("PodDisruptionBudget")["spec"]["selector"]) == {"server"}
    assert selected(server["podSelector"]) == {"server"}
    assert selected(server["ingress"][0]["from"][0]["podSelector"]) == {"test"}
    assert selected(server["egress"][1]["to"][0]["podSelector"]) == {"redis"}
    assert selected(store["podSelector"]) == {"redis"}
    assert selected(store["ingress"][0]["from"][0]["podSelector"]) >= {"server", "training"}


def test_an_upgrade_leaves_the_count_of_replicas_to_the_autoscaler():
    assert "replicas" not in render("production").one("Deployment")["spec"]


@pytest.mark.parametrize("scenario", ["demo", "production"])
def test_the_first_release_does_not_wait_for_ready_servers(scenario):
    assert "helm.sh/hook" not in str(render(scenario, "demo.enabled=true").one("Job"))


def test_each_install_gets_secrets_of_its_own():
    secrets = render("default").all("Secret") + render("default").all("Secret")
    assert len({value for secret in secrets for value in secret["data"].values()}) == 6


def test_a_digest_pins_only_its_own_target():
    digest = f"sha256:{'0' * 64}"
    manifests = render("demo", f"image.digests.cpu={digest}", "image.version=v2")
    images = [pod_of(manifests.one(kind))["spec"]["containers"] for kind in ("Deployment", "Job")]
    assert [found["image"] for [found] in images] == [f"kni:v2-cpu@{digest}", "kni:v2-train"]


def test_an_ingress_without_keys_is_warned_of_despite_a_network_policy():
    settings = values("production", "auth.trustGateway=true")
    notes = helm("install", "kni", CHART, "--dry-run=client", *settings).split("NOTES:")[1]
    assert "anyone who reaches kni.example.com" in notes
    assert "kni-now-$(date +%s)" in notes


def test_the_production_ingress_has_the_routes_that_need_a_key_and_no_others():
    manual = (ROOT / "docs/api.md").read_text()
    routes = re.findall(r"^\| (`[A-Z]+ /.*?) \|.*\| (?:read|full) \|$", manual, re.MULTILINE)
    [rule] = render("production").one("Ingress")["spec"]["rules"]
    paths = {entry["path"] for entry in rule["http"]["paths"]}
    assert paths == set(re.findall(r"[ `](/\w+)", " ".join(routes)))


def test_only_training_gets_the_role_for_the_bucket():
    manifests = render("production", "training.serviceAccount.annotations.role=reader")
    accounts = [account["metadata"] for account in manifests.all("ServiceAccount")]
    [name] = (account["name"] for account in accounts if "annotations" in account)
    for pod in manifests.pods():
        assert (pod["spec"]["serviceAccountName"] == name) == (component(pod) == "training")


def test_the_claim_of_the_log_is_read_only_at_its_source():
    volumes = pod_of(render("production").one("CronJob"))["spec"]["volumes"]
    claim = {"claimName": "logs", "readOnly": True}
    assert {"name": "data", "persistentVolumeClaim": claim} in volumes


@pytest.mark.parametrize("scenario", ["demo", "production"])
def test_each_pod_takes_labels_and_annotations_of_its_own(scenario):
    prefixes = {"server": "", "redis": "redis.", "demo": "demo.", "training": "training."}
    settings = [f"{p}podLabels.a={name},{p}podAnnotations.a={name}" for name, p in prefixes.items()]
    for pod in render(scenario, *settings).pods():
        if component(pod) != "test":
            metadata = pod["metadata"]
            assert metadata["labels"]["a"] == metadata["annotations"]["a"] == component(pod)


def test_servers_and_training_take_extra_volumes():
    extras = [
        "extraVolumes[0].name=more",
        "extraVolumeMounts[0].name=more",
        "extraVolumeMounts[0].mountPath=/data/more",
    ]
    settings = [prefix + extra for prefix in ("", "training.") for extra in extras]
    manifests = render("external", "training.files={/data/more/clicks.csv}", *settings)
    for kind in ("Deployment", "CronJob"):
        pod = pod_of(manifests.one(kind))["spec"]
        assert {"name": "more"} in pod["volumes"]
        assert {"name": "more", "mountPath": "/data/more"} in pod["containers"][0]["volumeMounts"]


def test_a_job_gives_up_on_a_store_that_keeps_refusing():
    [waiter] = pod_of(render("demo").one("Job"))["spec"]["initContainers"]
    *shell, script = waiter["command"]
    stand_ins = 'kni() { false; }; sleep() { echo "$1" >&2; }; '
    *pauses, last = run(*shell, stand_ins + script, ok=False).splitlines()
    assert 60 <= sum(map(int, pauses)) <= 300
    assert "password" in last


def test_resources_are_compared_across_units_and_may_be_absent():
    requests = "resources.requests.cpu=1000m,resources.requests.memory=1073741824"
    render("default", requests, "redis.maxmemory=64gb,redis.resources.limits=null")
    render("demo", "resources=null,redis.resources=null,redis.maxmemory=64gb")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("replicas=3", "replicas"),
        ("gpu.enable=true", "enable"),
        ("workers=0", "workers"),
        ("redis.maxmemory=1Gi", "maxmemory"),
        ("storeNamespace=a:b", "storeNamespace"),
        ("training.canaryPercent=101", "canaryPercent"),
        ("redis.enabled=false", "externalRedis.existingSecret"),
        ("externalRedis.existingSecret=store", "redis.enabled"),
        ("training.enabled=true", "training.files"),
        ("ingress.enabled=true", "ingress.hosts"),
        ("auth.trustGateway=true,auth.existingSecret=keys", "auth.trustGateway"),
        ("auth.trustGateway=true,service.type=LoadBalancer", "service.type"),
        ("auth.trustGateway=true,service.type=NodePort", "service.type"),
        ("redis.maxmemory=4gb", "redis.resources.limits.memory"),
        ("resources.requests.cpu=1500m", "resources.requests.cpu"),
        ("training.resources.limits.memory=2G", "training.resources.requests.memory"),
        ("rollingUpdate.maxSurge=0", "rollingUpdate.maxUnavailable"),
        ("autoscaling.enabled=true,autoscaling.minReplicas=11", "autoscaling.maxReplicas"),
        ("training.enabled=true,training.files={/data/clicks.csv}", "training.data"),
        (r"redis.podLabels.app\.kubernetes\.io/name=mine", "redis.podLabels"),
        ("prometheusRule.enabled=true,prometheusRule.disabled={KniSlow,KniSlw}", ": KniSlw"),
    ],
)
def test_a_mistake_in_the_values_is_named(settings, named):
    assert named in helm("template", CHART, *values("default", settings), ok=False)
