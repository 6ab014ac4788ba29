"""Runs servers on one core, and Redis and the load generator `wrk` on another, on loopback."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from kni.store.bundle.folder import Bundle
from kni.store.store import Store
from tests.support.processes import KNI, kni, kni_server, redis_server

from .generate import Shape, write_log

ROOT = Path(__file__).parent.parent
SERVER_CORE, LOAD_CORE = sorted(os.sched_getaffinity(0))[:2]
ONE_CORE = ("taskset", "-c", str(SERVER_CORE))
_DISTINCT_REQUESTS = 100_000

# The requests are made beforehand, so that wrk spends nothing on them while it measures.
_SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for line in io.lines(args[1]) do
    local method, path, body = line:match("^(%S+) (%S+) ?(.*)$")
    local headers = body ~= "" and {["Content-Type"] = "application/json"} or {}
    requests[#requests + 1] = wrk.format(method, path, headers, body ~= "" and body or nil)
  end
end
function request() turn = turn % #requests + 1; return requests[turn] end
function done(summary, latency)
  local e = summary.errors
  print(string.format("[%f, %f, %f, %d]", summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class LoadResult(NamedTuple):
    per_second: float
    median_ms: float
    p99_ms: float

    def __str__(self) -> str:
        return (
            f"{self.per_second:8,.0f}/s  median {self.median_ms:8.3f} ms  p99 {self.p99_ms:8.2f} ms"
        )


@dataclass(frozen=True)
class WrkLoad:
    url: str
    request: Callable[[], str]
    """Draws a line of the form `METHOD PATH [BODY]`."""
    connections: int = 64

    def run(self, seconds: int) -> LoadResult:
        with tempfile.TemporaryDirectory() as scratch:
            script, lines = Path(scratch, "load.lua"), Path(scratch, "requests")
            script.write_text(_SCRIPT)
            count = min(_DISTINCT_REQUESTS, 20_000_000 // len(self.request()))
            lines.write_text("\n".join(self.request() for _ in range(count)))
            options = ["-t1", f"-c{self.connections}", f"-d{seconds}s", "--timeout=60s"]
            command = ["taskset", "-c", str(LOAD_CORE), "wrk", *options, "-s", script, self.url]
            output = subprocess.check_output([*command, "--", lines], text=True)
        *numbers, errors = json.loads(output.splitlines()[-1])
        if errors:
            raise RuntimeError(f"{errors} requests failed, such as {self.request()[:100]}")
        return LoadResult(*numbers)


def alternate(loads: Mapping[str, WrkLoad], seconds: int, rounds: int) -> dict[str, LoadResult]:
    """Run the loads in turn, and give the median of each number over the rounds."""
    results: dict[str, list[LoadResult]] = {name: [] for name in loads}
    for length in [1] + [seconds] * rounds:  # The first is a warm-up.
        for name, load in loads.items():
            results[name].append(load.run(length))
            # A slow server is still answering the requests that wrk gave up on.
            subprocess.run(["curl", "-so", os.devnull, f"{load.url}/healthz"], check=True)
    return {
        name: LoadResult(*map(statistics.median, zip(*runs[1:], strict=True)))
        for name, runs in results.items()
    }


@contextmanager
def pinned_redis() -> Generator[Any]:
    with tempfile.TemporaryDirectory() as scratch, redis_server(Path(scratch)) as server:
        os.sched_setaffinity(server.process.pid, {LOAD_CORE})
        yield server


def serving(url: str, **env: str) -> Any:
    """kni with default settings, on one core."""
    return kni_server(command=(*ONE_CORE, *KNI, "serve"), KNI_STORE=url, **env)


def served(bundle: Bundle, url: str) -> Any:
    """Publishes the bundle to the store at `url`, and serves it."""
    with Store(url) as store:
        store.releases.publish(bundle, force=True)
    return serving(url)


def served_by_baseline(bundle: Path, url: str, folder: Path) -> Any:
    """Like `served`, by the package `folder/kni`. It publishes too, as store formats may differ."""
    path = str(folder.absolute())
    with tempfile.TemporaryDirectory() as empty:
        kni("publish", bundle.absolute(), "--force", cwd=empty, KNI_STORE=url, PYTHONPATH=path)
    return serving(url, PYTHONPATH=path)


def peer_environment(shape: Shape, folder: Path) -> dict[str, str]:
    inputs = write_log(shape, folder.absolute())
    return {
        "PEER_LOG": inputs.files[0],
        "PEER_ITEMS": str(inputs.items),
        "OPENBLAS_NUM_THREADS": "1",
        "PYTHONPATH": str(ROOT),
    }


def served_peer(shape: Shape, folder: Path) -> Any:
    return served_app("benchmarks.peer:create_app", **peer_environment(shape, folder))


def served_app(factory: str, **env: str) -> Any:
    """An ASGI app of this package, on one core with uvicorn's fastest settings."""
    uvicorn = [sys.executable, "-m", "uvicorn", "--factory", factory]
    options = ["--loop=uvloop", "--http=httptools", "--no-access-log", "--no-proxy-headers"]
    command = (*ONE_CORE, *uvicorn, *options, "--no-server-header", f"--app-dir={ROOT}")
    return kni_server(command=command, until="/healthz", **env)


def memory_mb(pid: int, field: str = "Rss") -> float:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="keeps data and models")
    parser.add_argument("--seconds", type=int, default=5, help="the length of each run")
    parser.add_argument("--rounds", type=int, default=3)
    return parser
