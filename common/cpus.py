"""How many CPUs this process may use. Libraries count the host's, even inside a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def available_cpus() -> int:
    """The CPUs that the process may run on, or its container's CPU limit if that is lower."""
    return min([_visible_cpus(), *_cgroup_limits()])


def limit_library_threads() -> None:
    """Make PyTorch, BLAS and Arrow follow a CPU limit. Call it before they are imported."""
    # Without a limit their own default is better, since it leaves out hyper-threads.
    if (cpus := available_cpus()) < _visible_cpus():
        os.environ.setdefault("OMP_NUM_THREADS", str(cpus))


def _visible_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _cgroup_limits() -> Iterator[int]:
    """The limits of the process's cgroup and of its ancestors, rounded up to whole CPUs."""
    try:
        lines = Path("/proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if not controllers:  # This is cgroup v2.
            mount, files = _CGROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = _CGROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may have its own cgroup as the mount's root, so the path need not exist.
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            with suppress(OSError, ValueError):  # No limit is "max" in v2, and -1 in v1.
                text = " ".join((mount / folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)
