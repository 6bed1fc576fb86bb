"""etcd, the API server and the scheduler, in namespaces that have only loopback and that end with this process."""

from __future__ import annotations

import fcntl
import json
import os
import re
import secrets
import socket
import ssl
import struct
import subprocess
import time
from collections.abc import Callable
from http.client import HTTPSConnection
from pathlib import Path
from typing import TypeVar

from kubeletref.files import Json

UNSHARE = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler")

_HOST, _PORT = "127.0.0.1", 6443
_PODS, _NODES = "/api/v1/namespaces/default/pods", "/api/v1/nodes"
_PATIENCE_SECONDS = 300
_SCORE = re.compile(r'final score for pod".* pod="default/(\S+)" node="(\S+)" score=(\d+)')

_Found = TypeVar("_Found")


class ControlPlane:
    def __init__(self, programs: Path, folder: Path) -> None:
        _raise_private_loopback()
        self._programs, self._folder, self._token = programs, folder, secrets.token_hex()
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._certificate = folder / "apiserver.crt"
        subprocess.run(["openssl", "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
        (folder / "tokens.csv").write_text(f"{self._token},admin,1,system:masters\n")
        cluster = {"server": f"https://{_HOST}:{_PORT}", "certificate-authority": str(self._certificate)}
        self._write("kubeconfig", {
            "apiVersion": "v1", "kind": "Config", "current-context": "own",
            "clusters": [{"name": "own", "cluster": cluster}],
            "users": [{"name": "own", "user": {"token": self._token}}],
            "contexts": [{"name": "own", "context": {"cluster": "own", "user": "own"}}],
        })  # fmt: skip
        etcd, peer = f"http://{_HOST}:2379", f"http://{_HOST}:2380"
        self._start(
            "etcd", "--data-dir=etcd", f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}", f"--initial-cluster=default={peer}",
        )  # fmt: skip
        # No controller runs, to make service accounts or to lift the taint of a node that is not ready.
        self._start(
            "kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={_PORT}", f"--bind-address={_HOST}",
            f"--advertise-address={_HOST}", "--endpoint-reconciler-type=none", "--cert-dir=.",
            "--service-cluster-ip-range=10.96.0.0/24", "--token-auth-file=tokens.csv", "--service-account-issuer=own",
            "--service-account-key-file=sa.key", "--service-account-signing-key-file=sa.key",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        )  # fmt: skip
        self.version = self._until("the API server", self._version_once_ready)

    def record(self, case: Json) -> Json:
        """Each case gets a new scheduler, which reads all nodes and pods before it places the first."""
        for node in case["nodes"]:
            self._call("POST", _NODES, node)
        for pod in case["running"]:
            self._call("POST", _PODS, pod)
        fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": case["scoring"]}}}
        self._write("scheduler.json", {
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "kubeconfig"}, "leaderElection": {"leaderElect": False},
            "profiles": [{"pluginConfig": [fit]}],
        })  # fmt: skip
        self._start("kube-scheduler", "--config=scheduler.json", "--secure-port=0", "--vmodule=schedule_one=10")
        arrivals = [each | self._arrive(each["pod"]) for each in case["arrivals"]]
        scheduler = self._running.pop("kube-scheduler")
        scheduler.kill()
        scheduler.wait()
        logged = _SCORE.findall(self._log("kube-scheduler").read_text())
        for each in arrivals:
            each["scores"] = {node: int(n) for pod, node, n in sorted(logged) if pod == each["pod"]["metadata"]["name"]}
        self._call("DELETE", f"{_PODS}?gracePeriodSeconds=0")
        self._call("DELETE", _NODES)
        return case | {"version": self.version, "arrivals": arrivals}

    def _arrive(self, pod: Json) -> Json:
        path = f"{_PODS}/{pod['metadata']['name']}"

        def outcome() -> Json | None:
            stored = self._call("GET", path)
            if node := stored["spec"].get("nodeName"):
                return {"node": node, "message": None}
            refusals = [each for each in stored["status"].get("conditions", ()) if each["reason"] == "Unschedulable"]
            return {"node": None, "message": refusals[0]["message"]} if refusals else None

        self._call("POST", _PODS, pod)
        return self._until(path, outcome)

    def _version_once_ready(self) -> str | None:
        try:
            self._call("GET", "/api/v1/namespaces/default")
            return self._call("GET", "/version")["gitVersion"]
        except (OSError, RuntimeError):
            return None

    def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        trust = ssl.create_default_context(cafile=self._certificate)
        connection = HTTPSConnection(_HOST, _PORT, context=trust, timeout=_PATIENCE_SECONDS)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            connection.request(method, path, body and json.dumps(body), headers)
            response = connection.getresponse()
            answer = response.read()
        finally:
            connection.close()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {answer.decode()}")
        return json.loads(answer)

    def _until(self, what: str, look: Callable[[], _Found | None]) -> _Found:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (found := look()) is None:
            for name, process in self._running.items():
                if process.poll() is not None:
                    raise SystemExit(f"{name} ended:\n{self._log(name).read_text()[-2000:]}")
            if time.monotonic() > deadline:
                raise SystemExit(f"{what}: no answer in {_PATIENCE_SECONDS} s")
            time.sleep(0.1)
        return found

    def _start(self, name: str, *arguments: str) -> None:
        with self._log(name).open("wb") as log:
            command = [self._programs / name, *arguments]
            self._running[name] = subprocess.Popen(command, cwd=self._folder, env={}, stdout=log, stderr=log)

    def _log(self, name: str) -> Path:
        return self._folder / f"{name}.log"

    def _write(self, name: str, document: Json) -> None:
        (self._folder / name).write_text(json.dumps(document))


def _raise_private_loopback() -> None:
    if os.getpid() != 1 or Path("/proc/self/uid_map").read_text().split()[2] != "1":
        raise SystemExit("refusing to start a control plane outside its private namespaces")
    set_flags, up = 0x8914, 0x1
    with socket.socket() as handle:
        fcntl.ioctl(handle, set_flags, struct.pack("16sH22x", b"lo", up))
