"""Runs inside a built image, and fails if it is not what its target promises."""

import os
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions

target = sys.argv[1]
installed = {package.name.lower() for package in distributions()}

if os.getuid() == 0 or os.access(sysconfig.get_path("purelib"), os.W_OK):
    sys.exit("the image runs as a user who can change its code")
if {"onnxruntime", "onnxruntime-gpu"} <= installed:
    sys.exit("the image holds both builds of ONNX Runtime, which overwrite each other")
heavy = sorted(
    name for name in installed if name.startswith(("torch", "nvidia", "cuda", "onnxruntime-gpu"))
)
if target == "cpu" and heavy:
    sys.exit(f"the CPU image holds {', '.join(heavy)}")
libraries = os.environ.get("LD_LIBRARY_PATH", "").split(":")
# An empty entry would load libraries from the working folder, which is /tmp.
if "/usr/local/nvidia/lib64" not in libraries or "" in libraries:
    sys.exit(f"LD_LIBRARY_PATH is {libraries}; it needs GKE's driver folder and no empty entry")
if target == "train":
    # Triton builds its extension in this way.
    include = sysconfig.get_path("include")
    compiler = ["gcc", "-x", "c", "-", "-shared", "-fPIC", f"-I{include}", "-o", "/tmp/check.so"]
    subprocess.run(compiler, input=b"#include <Python.h>", check=True)
