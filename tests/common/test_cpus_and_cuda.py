"""What kni makes of the machine: a container's CPU limit, and the NVIDIA driver."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import onnxruntime
import pytest
import torch

from kni.common.errors import InputError
from kni.offline.read import ReadOptions
from kni.offline.read.workspace import open_workspace
from kni.offline.training.distributed import distributed_context
from kni.service.runtime import Runtime

V1 = "12:cpuset:/\n4:cpu,cpuacct:/kubepods/pod1/kni\n0::/\n"


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


def pretend(patch, cgroups, files):
    """A host of 64 CPUs with this /proc/self/cgroup, and these files in /sys/fs/cgroup."""
    texts = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    texts |= {"/proc/self/cgroup": cgroups} if cgroups else {}
    read_text = Path.read_text

    def read(path, *arguments, **named):
        if not str(path).startswith(("/sys/fs/cgroup", "/proc/self/cgroup")):
            return read_text(path, *arguments, **named)
        if str(path) not in texts:
            raise FileNotFoundError(path)
        return texts[str(path)]

    patch.setattr(Path, "read_text", read)
    patch.setattr(os, "sched_getaffinity", lambda _: set(range(64)))


@pytest.mark.parametrize(
    ("cgroups", "files", "cpus"),
    [
        pytest.param(V1, v1("cpu", 250_000), 3, id="v1, mounted at the container's group"),
        pytest.param(V1, v1("cpu", -1) | v1("cpu/kubepods/pod1/kni", 50_000), 1, id="v1, nested"),
        pytest.param(V1, v1("cpu/kubepods/pod1", 200_000), 2, id="v1, set on the pod"),
        pytest.param("1:cpu:/a.slice:cri:b\n", v1("cpu", 200_000), 2, id="v1, colons in the path"),
        pytest.param(V1, v1("cpu", -1), 64, id="v1, no limit"),
        pytest.param("0::/\n", {"cpu.max": "400000 100000\n"}, 4, id="v2"),
        pytest.param("0::/\n", {"cpu.max": "max 100000\n"}, 64, id="v2, no limit"),
        pytest.param("0::/\n", {"cpu.max": "9900000 100000\n"}, 64, id="v2, above the host"),
        pytest.param(
            "0::/a/b\n",
            {"a/cpu.max": "200000 100000\n", "a/b/cpu.max": "500000 100000\n"},
            2,
            id="v2, lower on the parent",
        ),
        pytest.param(None, {}, 64, id="no cgroups"),
    ],
)
def test_threads_follow_the_cpu_limit(cgroups, files, cpus, monkeypatch):
    pretend(monkeypatch, cgroups, files)
    assert Runtime("cpu").threads == cpus
    with open_workspace(ReadOptions()) as space:
        assert space.scalar("SELECT current_setting('threads')") == min(cpus, 8)


_COMMAND = """
import os, sys
from pathlib import Path
from kni.cli.main import main

files = {"cgroup": "1:cpu:/", "cpu.cfs_quota_us": sys.argv[1], "cpu.cfs_period_us": "100000"}
read_text = Path.read_text
Path.read_text = lambda path, **named: files.get(path.name) or read_text(path, **named)
os.sched_getaffinity = lambda _: set(range(64))
sys.argv[1:] = ["--version"]
try:
    main()
finally:
    assert not {"numpy", "torch"} & sys.modules.keys(), "they read the variable when imported"
    print(os.environ.get("OMP_NUM_THREADS"))
"""


@pytest.mark.parametrize(
    ("quota", "given", "threads"),
    [("300000", None, "3"), ("300000", "5", "5"), ("-1", None, "None")],
)
def test_every_command_passes_the_limit_on_to_pytorch_and_blas(quota, given, threads):
    env = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    env |= {"OMP_NUM_THREADS": given} if given else {}
    output = subprocess.check_output([sys.executable, "-c", _COMMAND, quota], env=env, text=True)
    assert output.split()[-1] == threads


@pytest.fixture
def driver(monkeypatch):
    """Installs a stand-in libcuda, and makes both libraries builds for a version of CUDA."""
    load = ctypes.CDLL

    def install(version, built_for="13.0", status=0):
        @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_int))
        def get_version(target):
            target[0] = version
            return 0

        def open_library(name, *arguments, **named):
            if name != "libcuda.so.1":
                return load(name, *arguments, **named)
            if version is None:
                raise OSError(name)
            return SimpleNamespace(cuInit=lambda _: status, cuDriverGetVersion=get_version)

        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
        monkeypatch.setattr(ctypes, "CDLL", open_library)
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: providers)
        monkeypatch.setattr(onnxruntime, "cuda_version", built_for)
        monkeypatch.setattr(torch.version, "cuda", built_for)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    return install


def serving_error():
    with pytest.raises(InputError) as caught:
        Runtime("cuda")
    return str(caught.value)


def training_error():
    with pytest.raises(InputError) as caught, distributed_context("cuda"):
        pass
    return str(caught.value)


def test_an_old_driver_is_named_with_both_ways_out(driver):
    driver(12040)
    for error in (serving_error(), training_error()):
        assert "supports CUDA 12.4, but this build needs CUDA 13" in error
        assert "upgrade the driver to 580 or later" in error
    assert "onnxruntime-gpu[cuda,cudnn]<1.27" in serving_error()
    assert "PyTorch for CUDA 12" in training_error()


def test_a_driver_too_old_for_any_build_can_only_be_upgraded(driver):
    driver(11080, built_for="12.8")
    assert "upgrade the driver to 525 or later;" in serving_error()


@pytest.mark.parametrize(
    ("version", "built_for"), [(13000, "13.2"), (13010, "12.8"), (12000, "12.8")]
)
def test_a_driver_that_is_new_enough_is_not_blamed(version, built_for, driver):
    driver(version, built_for)
    assert "driver" not in training_error()


@pytest.mark.parametrize(
    ("version", "status", "named"),
    [(None, 0, "libcuda.so.1"), (13000, 100, "finds no GPU"), (13000, 803, "CUDA error 803")],
)
def test_other_faults_of_the_driver_are_told_apart(version, status, named, driver):
    driver(version, status=status)
    assert named in serving_error()
    assert named in training_error()


@pytest.mark.parametrize(("version", "warned"), [(12040, True), (None, False)])
def test_auto_says_why_it_leaves_a_gpu_unused(version, warned, driver, caplog):
    driver(version)
    assert Runtime("auto").device == "cpu"
    assert ("upgrade the driver" in caplog.text, bool(caplog.text)) == (warned, warned)
