"""The way to a one-node cluster that the tests may disturb. By default, the emulated one of the shared test data.

NUMAWARD_TEST_KUBECTL   kubectl, as the cluster's admin
NUMAWARD_TEST_NODE      runs its one argument in a root shell on the node, as `ssh root@node` does
NUMAWARD_TEST_IMAGE     an image on the node that has `busybox`
"""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

from tests.support.needs import shared

IMAGE = os.environ.get("NUMAWARD_TEST_IMAGE", "localhost/lab/burn:1")
PATIENCE_SECONDS = 600


class Cluster:
    def __init__(self):
        self._kubectl = _command("NUMAWARD_TEST_KUBECTL", "kubectl")
        self._shell = _command("NUMAWARD_TEST_NODE", "run")
        (node,) = self.get("nodes")["items"]
        self.node_name = node["metadata"]["name"]
        self.kubelet_version = node["status"]["nodeInfo"]["kubeletVersion"]

    def kubectl(self, *arguments, stdin=b""):
        return _output([*self._kubectl, *arguments], stdin)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "-o", "json", *arguments))

    def on_node(self, script, stdin=b""):
        return _output([*self._shell, script], stdin)

    def started_on_node(self, script):
        """A process to talk to, line by line."""
        return subprocess.Popen([*self._shell, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def with_plugin(line, **variables):
    """Runs a shell's line where `kubectl` finds this checkout's plugin."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
    return subprocess.run(line, shell=True, env=env, capture_output=True, text=True, timeout=PATIENCE_SECONDS)


def eventually(probe, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, f"waited {PATIENCE_SECONDS} s for {what}"
        time.sleep(2)
    return found


def _command(variable, lab_command):
    return shlex.split(os.environ.get(variable, "")) or [shared("lab/lab"), lab_command]


def _output(command, stdin):
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=PATIENCE_SECONDS)
    assert done.returncode == 0, f"{command}: {done.stderr.decode()}"
    return done.stdout.decode()
