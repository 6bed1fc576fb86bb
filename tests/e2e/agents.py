"""Runs this checkout's agent on the cluster's node, with the node's own Python, and asks it for dry runs."""

import importlib.metadata
import io
import json
import shlex
import subprocess
import sys
import tarfile
from contextlib import contextmanager

from tests.e2e.cluster import PATIENCE_SECONDS, eventually
from tests.support.needs import REPOSITORY

HOME = "/opt/numaward-test"
# One sees the whole node. The other sees what a DaemonSet would: the kubelet's socket, but no checkpoint.
ROOTS = {"whole": "/", "confined": f"{HOME}/host"}

_CONFINED = ("sys", "proc", "var/log/containers", "var/lib/kubelet/pod-resources", "var/lib/kubelet/config.yaml")
_PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_28_x86_64")
# One process asks every question, since an emulated node is slow to start Python.
_ASK = f"""
import json, pathlib, sys, time
from numaward.wire.decisions import decode_decision
from numaward.report.decisions import decision_json
from numaward.client import Client, Unreachable
from numaward.host.root import DirectoryRoot
from numaward.kubernetes.kubelet.search import find_kubelet_version
def ask(name, pod, running):
    deadline = time.monotonic() + {PATIENCE_SECONDS}
    while True:
        try:
            with Client(f"{HOME}/{{name}}/main/agent.sock", timeout={PATIENCE_SECONDS}) as agent:
                return decision_json(decode_decision(agent.allocate(pod, dry_run=True, running=running)))
        except Unreachable as error:  # the socket is there before the agent serves, and the node can stall
            print(error, file=sys.stderr)
            if time.monotonic() > deadline:
                raise
            time.sleep(2)
print(find_kubelet_version(DirectoryRoot(pathlib.Path("/"))), flush=True)
for line in sys.stdin:
    print(json.dumps({{name: ask(name, *json.loads(line)) for name in {list(ROOTS)}}}), flush=True)
"""


class Agents:
    def __init__(self, asker):
        self._asker = asker
        self.kubelet_version = asker.stdout.readline().strip()  # as numaward learns it on the node

    def dry_runs(self, pod, running):
        """Each agent's decision, as `allocate -o json` prints it."""
        print(json.dumps([pod, running]), file=self._asker.stdin, flush=True)
        return json.loads(self._asker.stdout.readline())


@contextmanager
def agents_on(cluster, scratch):
    units = " ".join(f"numaward-test-{name}" for name in ROOTS)
    try:
        install(cluster, scratch)
        for name, root in ROOTS.items():
            cluster.on_node(
                f"systemd-run --collect --unit numaward-test-{name} -E PYTHONPATH={HOME}/lib python3 -m numaward serve"
                f" --root {root} --socket {HOME}/{name}/main/agent.sock --query-socket {HOME}/{name}/query/agent.sock"
                f" --state-dir {HOME}/{name}/state --metrics-address 127.0.0.1:0"
            )
        listening = f"ls {HOME}/*/query/agent.sock 2>/dev/null | wc -l"
        eventually(lambda: int(cluster.on_node(listening)) == len(ROOTS), "the agents to start")
        with cluster.started_on_node(f"PYTHONPATH={HOME}/lib python3 -c {shlex.quote(_ASK)}") as asker:
            yield Agents(asker)
    finally:
        cluster.on_node(f"systemctl stop {units}; rm -rf {HOME}")


def install(cluster, scratch):
    version = cluster.on_node("python3 -c 'import sys; print(*sys.version_info[:2], sep=\".\")'").strip()
    needed = [each for each in importlib.metadata.requires("numaward") if "extra ==" not in each]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-compile", "--only-binary=:all:", "--target", scratch]
    platforms = [f"--platform={name}" for name in _PLATFORMS]
    subprocess.run([*pip, "--python-version", version, *platforms, *needed], check=True, capture_output=True)
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        archive.add(scratch, "lib")
        archive.add(
            REPOSITORY / "agent/numaward", "lib/numaward", filter=lambda f: None if "__pycache__" in f.name else f
        )
    links = "; ".join(f"ln -s /{path} host/{path}" for path in _CONFINED)
    script = f"set -e; mkdir -p {HOME}/host/var/log {HOME}/host/var/lib/kubelet; cd {HOME}; tar x; {links}"
    cluster.on_node(script, packed.getvalue())
