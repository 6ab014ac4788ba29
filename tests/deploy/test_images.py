"""What can be told of the images and the Compose file without building them."""

import json
import os
import re
import sys
import tomllib

import pytest
from deploy.node import ENTRYPOINT, Machine
from deploy.tools import CHART, ROOT, containers_of, render, run
from packaging.requirements import Requirement

from kni.store.bundle.folder import Bundle
from kni.store.store import Store

DOCKERFILE = (ROOT / "Dockerfile").read_text()
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
TARGETS = re.findall(r"^FROM runtime AS (\w+)", DOCKERFILE, re.MULTILINE)


def libraries(target, machine):
    [flags] = re.findall(rf"AS {target}-libraries\nRUN python requirements.py (.*?) >", DOCKERFILE)
    lines = run(sys.executable, "scripts/requirements.py", *flags.split(), cwd=ROOT).splitlines()
    platform = {"sys_platform": "linux", "platform_machine": machine}
    found = map(Requirement, lines)
    return [entry for entry in found if not entry.marker or entry.marker.evaluate(platform)]


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_the_cpu_image_takes_plain_onnxruntime_and_no_torch(machine):
    names = {entry.name for entry in libraries("cpu", machine)}
    assert names & {"onnxruntime", "onnxruntime-gpu", "torch"} == {"onnxruntime"}


def test_the_gpu_image_takes_the_cuda_libraries_and_no_torch():
    found = libraries("gpu", "x86_64")
    assert any(entry.name == "onnxruntime-gpu" and "cuda" in entry.extras for entry in found)
    assert not {entry.name for entry in found} & {"onnxruntime", "torch"}


def instructions(target):
    """The text of a target's stage and of the stage that it starts from."""
    stages = dict(re.findall(r"^FROM \S+ AS (\S+)\n(.*?)(?=^FROM|\Z)", DOCKERFILE, re.M | re.S))
    return (stages["runtime"] + stages[target]).replace("\\\n", "")


def environment(target, **inherited):
    """ENV expands variables as a shell does."""
    lines = re.findall(r"^ENV (.*)", instructions(target), re.M)
    script = "".join(f"export {line}; " for line in lines) + "/usr/bin/env"
    return dict(line.split("=", 1) for line in run("/bin/sh", "-c", script, env=inherited).split())


@pytest.mark.parametrize("target", ["gpu", "train"])
def test_the_driver_that_gke_mounts_is_on_the_library_path(target):
    assert environment(target)["LD_LIBRARY_PATH"] == "/usr/local/nvidia/lib64"
    extended = environment(target, LD_LIBRARY_PATH="/base")["LD_LIBRARY_PATH"]
    assert extended == "/base:/usr/local/nvidia/lib64"


@pytest.mark.parametrize("target", TARGETS)
def test_every_image_listens_on_both_ip_families_and_is_not_root(target):
    assert environment(target)["KNI_HOST"] == "::"
    assert re.findall(r"^USER (.*)", instructions(target), re.M)[-1] == "10001:10001"


@pytest.mark.parametrize("has_headers", [True, False])
def test_the_train_image_gets_a_compiler_and_the_headers_that_its_base_lacks(has_headers, tmp_path):
    include = tmp_path / "python3.12"
    include.mkdir()
    if has_headers:
        (include / "Python.h").touch()
    [command] = (c for c in re.findall(r"^RUN (.*)", instructions("train"), re.M) if "apt-get" in c)
    # These are the only programs on PATH, so that the command can change nothing here.
    for name, body in {"python3": f"echo {include}", "apt-get": 'echo "$@"', "rm": ":"}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    words = run("/bin/sh", "-c", command, env={"PATH": str(tmp_path)}).split()
    headers = [] if has_headers else ["libpython3.12-dev"]
    assert words[words.index("gcc") :] == ["gcc", "libc6-dev", *headers]


def test_the_build_context_holds_every_package():
    packages = PYPROJECT["tool"]["setuptools"]["packages"]
    let_in = (ROOT / ".dockerignore").read_text().split()
    assert {f"!{name.split('.')[1]}" for name in packages if name != "kni"} <= set(let_in)


def test_the_chart_fits_the_dockerfile():
    assert f"ENTRYPOINT {json.dumps(ENTRYPOINT)}" in DOCKERFILE
    pods = [*render("demo", "redis.enabled=false", "externalRedis.existingSecret=store").pods()]
    pods += render("external", "gpu.enabled=true").pods()
    images = {container["image"] for pod in pods for container in containers_of(pod)}
    assert images == {f"kni:{PYPROJECT['project']['version']}-{target}" for target in TARGETS}
    for pod in pods:
        assert f"USER {pod['spec']['securityContext']['runAsUser']}:" in DOCKERFILE


def test_the_shell_scripts_are_sound():
    run("shellcheck", *ROOT.glob("scripts/*.sh"), *CHART.glob("files/*.sh"))


def compose_config(ok=True, **env):
    flags = ["--env-file", os.devnull, "--profile", "demo", "config", "--format", "json"]
    return run("docker-compose", *flags, cwd=ROOT, env={"PATH": os.environ["PATH"], **env}, ok=ok)


def test_compose_has_no_default_secrets():
    assert "KNI_API_KEY" in compose_config(ok=False, REDIS_PASSWORD="word")
    assert "REDIS_PASSWORD" in compose_config(ok=False, KNI_API_KEY="key")


def test_the_commands_of_the_compose_file_work(tmp_path, shop_bundle):
    services = json.loads(compose_config(KNI_API_KEY="key", REDIS_PASSWORD="word"))["services"]
    assert {services[name]["build"]["target"] for name in ("kni", "demo")} <= set(TARGETS)
    [published] = services["kni"]["ports"]
    assert published["host_ip"] == "127.0.0.1"
    assert "--host=::" in services["kni"]["command"]
    ports = {"kni": published["target"], "redis": 6379}

    with Machine(tmp_path) as machine:
        for name, port in ports.items():
            machine.addresses[f"{name}:{port}"] = f"127.0.0.1:{machine.ports[port]}"

        def spawn(name, command=None):
            service = services[name]
            command = command or (service.get("entrypoint") or ENTRYPOINT) + service["command"]
            mounts = {volume["target"]: machine.volume(name) for volume in service["volumes"]}
            return machine.spawn(command, service["environment"], mounts, ports.get(name))

        def healthy(name):
            return spawn(name, services[name]["healthcheck"]["test"][1:]).handle.wait(60) == 0

        spawn("redis").until(lambda: healthy("redis"))
        with Store(f"redis://:word@{machine.addresses['redis:6379']}") as store:
            release = store.releases.publish(Bundle.open(shop_bundle.path)).id
        assert f"{release} is live already" in spawn("demo").finish()
        http = machine.client("kni:8000", "key")
        spawn("kni").until(lambda: http.get("/recommend/u1").is_success)
        assert healthy("kni")
