"""A real `numaward serve`, as a process on sockets and a loopback port of its own.

```python
with running_agent() as agent:  # or running_agent("--owner", "agent", root=Path("/"))
    agent.client().allocate(cpus=2)
    run_json("allocations", "--socket", agent.socket)
    agent.get("/metrics")
```
"""

import contextlib
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

from numaward.client import Client
from tests.support.commands import NUMAWARD
from tests.support.machines import machine_tree, write_tree

PATIENCE = 60  # seconds; a busy CI machine is slow to start Python


def wait_until(condition, seconds=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.02)
    return value


class Agent:
    """It can be stopped or killed, and started again on the same sockets and state. `address` is then a new one."""

    def __init__(self, folder, *options, root=None, command=NUMAWARD, env=None):
        self.folder = folder
        self.root = root or write_tree(folder / "root", *machine_tree())
        self.socket = folder / "run" / "agent.sock"
        self.query_socket = folder / "run" / "agent.sock.d" / "query.sock"
        self.state_dir = folder / "state"
        self.arguments = ["serve", "--root", self.root, "--socket", self.socket, "--state-dir", self.state_dir]
        self.arguments += ["--metrics-address", "127.0.0.1:0", *options]
        self.address = None  # HOST:PORT
        self.process = None
        self._command = command
        self.env = os.environ | (env or {})
        self._clients = []

    @property
    def output(self):
        return (self.folder / "stdout").read_text()

    @property
    def log(self):
        return (self.folder / "stderr").read_text()

    def start(self):
        def announced():
            assert self.process.poll() is None, f"the agent ended with {self.process.returncode}: {self.log}"
            return re.search(r"curl -s http://(\S+)/metrics", self.output)

        with open(self.folder / "stdout", "w") as stdout, open(self.folder / "stderr", "w") as stderr:
            self.process = subprocess.Popen(
                [*map(str, [*self._command, *self.arguments])],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=self.env,
            )
        self.address = wait_until(announced)[1]
        return self

    def stop(self, how=signal.SIGTERM):
        """Its exit status."""
        self.process.send_signal(how)
        return self.process.wait(PATIENCE)

    def kill(self):
        self.stop(signal.SIGKILL)

    def client(self, query=False, **options):
        self._clients.append(Client(self.query_socket if query else self.socket, **options))
        return self._clients[-1]

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self.address}{path}", timeout=PATIENCE) as response:
            return response.read().decode()

    def close(self):
        for client in self._clients:
            client.close()
        if self.process:
            try:
                self.stop()
            finally:
                self.kill()


@contextlib.contextmanager
def prepared_agent(*options, **settings):
    """An Agent that is not started yet. Its folder is not pytest's, whose paths can be too long for a socket."""
    with (
        tempfile.TemporaryDirectory(prefix="numaward-") as folder,
        contextlib.closing(Agent(Path(folder), *options, **settings)) as agent,
    ):
        yield agent


@contextlib.contextmanager
def running_agent(*options, **settings):
    """Without a `root` it serves `machines.SMALL`. `options` are more flags, and win over the usual ones."""
    with prepared_agent(*options, **settings) as agent:
        yield agent.start()


@contextlib.contextmanager
def emptied_afterwards(agent):
    """For tests that share one agent: releases whatever the block allocated."""
    yield agent
    client = agent.client()
    for allocation in client.allocations().allocations:
        client.release(allocation.id)


def pod_manifest(name="api", namespace="shop", **limits):
    container = {"name": "app", "resources": {"limits": {"cpu": 2, "memory": "1Gi"} | limits}}
    return {"kind": "Pod", "metadata": {"namespace": namespace, "name": name}, "spec": {"containers": [container]}}
