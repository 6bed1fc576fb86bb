"""A cluster for `kubectl numaward`: real agents on the example snapshots, behind a stand-in for kubectl."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.agent import running_agent
from tests.support.needs import REPOSITORY

SICK, CALM = (REPOSITORY / f"examples/{name}-node.tar.xz" for name in ("sick", "calm"))
PLUGIN = [sys.executable, "-c", "from numaward.cli.plugin.main import main; main()"]
RUNNING = {"phase": "Running"}


def forwardable_agent(root):
    return running_agent("--query-address", "127.0.0.1:0", root=root)


def query_port(agent):
    return int(re.search(r"query port +127.0.0.1:([0-9]+)", agent.output)[1])


class StandInCluster:
    def __init__(self, folder):
        self.folder = folder
        self.objects = []
        self.forbidden = []  # resources, and "portforward"
        self.silent = []  # agents' pods for which the forwarding never starts, and nodes whose pods are never listed
        standin = Path(__file__).with_name("kubectl_standin.py")
        command = shlex.join([sys.executable, "-I", "-S", str(standin), str(folder)])
        (folder / "kubectl").write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        (folder / "kubectl").chmod(0o755)

    def add(self, kind, name, namespace=None, labels=None, spec=None, status=None):
        metadata = {"name": name, "labels": labels or {}} | ({"namespace": namespace} if namespace else {})
        self.objects.append({"kind": kind, "metadata": metadata, "spec": spec or {}, "status": status or {}})

    def node(self, name, agent=None, *, with_port=True, labels=None, spec=None):
        room = {"cpu": "62", "memory": "200Gi", "pods": "110", "nvidia.com/gpu": "4"}
        status = {"allocatable": room, "capacity": room, "nodeInfo": {"kubeletVersion": "v1.34.3"}}
        self.add("Node", name, labels=labels, spec=spec, status=status)
        if agent:
            ports = [{"name": "query", "containerPort": query_port(agent)}] if with_port else []
            spec = {"nodeName": name, "containers": [{"name": "agent", "ports": ports}]}
            self.add("Pod", f"agent-{name}", "numaward", {"app.kubernetes.io/name": "numaward"}, spec, RUNNING)

    def deployment(self, name, pods, status=RUNNING, **limits):
        """`pods` are pairs of a pod's name and its node."""
        labels, spec = {"app": name}, {"containers": [{"name": "server", "resources": {"limits": limits}}]}
        template = {"metadata": {"labels": labels}, "spec": spec}
        self.add("Deployment", name, "shop", spec={"selector": {"matchLabels": labels}, "template": template})
        for pod, node in pods:
            self.add("Pod", pod, "shop", labels, spec | ({"nodeName": node} if node else {}), status)

    def metadata(self, name):
        return next(each["metadata"] for each in reversed(self.objects) if each["metadata"]["name"] == name)

    def own(self, pod, kind, name):
        self.metadata(pod)["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]

    def start(self, *arguments, command=PLUGIN):
        state = {"objects": self.objects, "forbidden": self.forbidden, "silent": self.silent}
        (self.folder / "cluster.json").write_text(json.dumps(state))
        env = os.environ | {"PATH": f"{self.folder}:{os.environ['PATH']}", "COLUMNS": "200"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([*command, *map(str, arguments)], env=env, text=True, **pipes)

    def ask(self, *arguments, status=0, **options):
        """Standard output, or for a refusal standard error."""
        with self.start(*arguments, **options) as process:
            output, errors = process.communicate(timeout=120)
        assert process.returncode == status, output + errors
        assert self.children() == []
        return errors if status == 2 else output

    def ask_json(self, *arguments, status=0):
        return json.loads(self.ask(*arguments, "-o", "json", status=status))

    def calls(self):
        """Each is a process id, and then the arguments."""
        file = self.folder / "calls"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def children(self):
        return [pid for pid, *_ in self.calls() if Path(f"/proc/{pid}").exists()]
