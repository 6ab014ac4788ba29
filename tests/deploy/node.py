"""Runs containers' own commands and environment as local processes, much as a kubelet would.

Only places change: a mount becomes a folder, a port a free one, and every address loopback.
"""

import base64
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import httpx
from deploy.tools import containers_of, pod_of

from support.processes import eventually, free_port, running

ENTRYPOINT = ["kni"]


@dataclass
class Process:
    handle: subprocess.Popen
    log: Path

    def finish(self, ok=True):
        assert (self.handle.wait(300) == 0) == ok, self.log.read_text()
        return self.log.read_text()

    def until(self, check):
        def alive_and_true():
            assert self.handle.poll() is None, self.log.read_text()
            return check()

        return eventually(alive_and_true, 120, ignoring=httpx.TransportError)


class Machine(ExitStack):
    """Starts processes, and stops them at the end."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.ports = defaultdict(free_port)
        self.addresses = {}

    def spawn(self, command, env, mounts, port=None):
        """`mounts` maps the container's paths to folders, and `port` is the one it listens on."""
        swaps = {"--host=::": "--host=127.0.0.1", "0.0.0.0": "127.0.0.1"} | self.addresses | mounts
        if port:
            swaps[str(port)] = self.ports[port]
        whole_words = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, swaps))})(?![\w.-])")

        def local(text):
            return whole_words.sub(lambda found: str(swaps[found[0]]), text)

        command = list(map(local, command))
        if command[0] == "redis-server":
            command += ["--bind", "127.0.0.1"]
        env = {name: local(value) for name, value in env.items()}
        env["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env["CUDA_VISIBLE_DEVICES"] = ""
        # The root is read-only, so kni, which the shell scripts run too, must be given a /tmp.
        scratch = mounts["/tmp"] if command[0] in ("kni", "sh") else self.folder
        env["TMPDIR"] = env["HOME"] = str(scratch)
        log = self.new_folder() / "log"
        return Process(self.enter_context(running(command, log, env=env, cwd=scratch)), log)

    def new_folder(self):
        return Path(tempfile.mkdtemp(dir=self.folder))

    def volume(self, name):
        (self.folder / name).mkdir(exist_ok=True)
        return self.folder / name

    def client(self, address, key=None):
        headers = {"Host": address} | ({"Authorization": f"Bearer {key}"} if key else {})
        url = f"http://{self.addresses[address]}"
        return self.enter_context(
            httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)
        )


class FakeKubelet(Machine):
    """A machine for a chart's pods. `secrets` are those that the operator would have made."""

    def __init__(self, folder, manifests, **secrets):
        super().__init__(folder)
        self.manifests = manifests
        self.secrets = secrets | {
            secret["metadata"]["name"]: {
                key: base64.b64decode(value).decode() for key, value in secret["data"].items()
            }
            for secret in manifests.all("Secret")
        }
        for service in manifests.all("Service"):
            [pod], [port] = (
                manifests.selected(service["spec"]["selector"]),
                service["spec"]["ports"],
            )
            target = self._port(pod["spec"]["containers"][0], port["targetPort"])
            self.addresses[f"{service['metadata']['name']}:{port['port']}"] = f"127.0.0.1:{target}"

    def start(self, kind):
        """Runs the init containers of the one workload of this kind, and starts its container."""
        pod = self._pod(kind)
        *first, main = containers_of(pod)
        for container in first:
            self._spawn(pod, container).finish()
        return self._spawn(pod, main)

    def probe(self, kind, name):
        pod = self._pod(kind)
        [container] = pod["spec"]["containers"]
        probe = container[f"{name}Probe"]
        if "exec" in probe:
            return self._spawn(pod, container, probe["exec"]["command"]).handle.wait(60) == 0
        port, path = self._port(container, probe["httpGet"]["port"]), probe["httpGet"]["path"]
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False).is_success

    def _pod(self, kind):
        return pod_of(self.manifests.one(kind))

    def _port(self, container, name):
        [number] = (port["containerPort"] for port in container["ports"] if port["name"] == name)
        return self.ports[number]

    def _spawn(self, pod, container, command=None):
        env = self._environment(pod, container)
        command = command or container.get("command", ENTRYPOINT) + container.get("args", [])
        volumes = {volume["name"]: volume for volume in pod["spec"].get("volumes", [])}
        # A name that is not among the pod's volumes is a claim of its StatefulSet.
        mounts = {
            mount["mountPath"]: self._mount(volumes.get(mount["name"], {}))
            for mount in container.get("volumeMounts", [])
        }
        port = container["ports"][0]["containerPort"] if "ports" in container else None
        return self.spawn([_expand(word, env) for word in command], env, mounts, port)

    def _mount(self, volume):
        if "emptyDir" in volume:
            return self.new_folder()
        if "secret" in volume:
            folder = self.new_folder()
            for name, text in self.secrets[volume["secret"]["secretName"]].items():
                (folder / name).write_text(text)
            return folder
        return self.volume(volume.get("persistentVolumeClaim", {}).get("claimName", "redis"))

    def _environment(self, pod, container):
        env = {}
        if pod["spec"].get("enableServiceLinks", True):
            for address in self.addresses:
                env[f"{address.split(':')[0].upper().replace('-', '_')}_PORT"] = f"tcp://{address}"
        for source in container.get("envFrom", []):
            env |= self.secrets[source["secretRef"]["name"]]
        for entry in container.get("env", []):
            match entry:
                case {"value": value}:
                    env[entry["name"]] = _expand(value, env)
                case {"valueFrom": {"secretKeyRef": reference}}:
                    secret = self.secrets[reference["name"]]
                    if reference["key"] in secret or not reference.get("optional"):
                        env[entry["name"]] = secret[reference["key"]]
                case _:
                    raise NotImplementedError(entry)
        return env


def _expand(text, env):
    """Kubernetes's own expansion: `$(NAME)` if it is defined by then, and `$$` for `$`."""
    return re.sub(
        r"\$\$|\$\((\w+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text
    )
