"""Enforcement and its allocator inside the test's process, on `machines.SMALL`, against the stand-in runtime."""

import contextlib

from numaward.daemon.allocator.allocator import Allocator
from numaward.daemon.enforcer.loop import Keeper
from numaward.daemon.enforcer.settings import EnforcementSettings
from numaward.daemon.metrics.own import AgentMetrics
from numaward.host.root import DirectoryRoot
from numaward.model.allocation import Owner
from numaward.model.idset import IdSet
from tests.support.agent import wait_until
from tests.support.allocating import machine
from tests.support.machines import machine_tree, write_tree
from tests.support.nri import running_runtime

ALL = IdSet.parse("0-15")
NODES = IdSet.parse("0-3,8-11"), IdSet.parse("4-7,12-15")  # the default policy reserves CPU 0


def cpus(container):
    return container.cgroup.cpus or ALL


class Node:
    def __init__(self, runtime, state_dir):
        self.runtime = runtime
        self.state_dir = state_dir
        self.machine = machine()
        self.allocator = self.keeper = None

    def start(self, policy=None, kubelet_config=(), wait=True, **settings):
        root, before = DirectoryRoot(self.runtime.root), self.runtime.synchronizations
        self.metrics = AgentMetrics()
        self.allocator = Allocator(root, self.machine, self.state_dir, Owner.AGENT, policy, kubelet_config)
        wanted = EnforcementSettings(self.runtime.socket, **settings)
        self.keeper = Keeper(root, lambda: self.machine, self.allocator, wanted, self.metrics)
        self.allocator.start()
        self.keeper.start()
        if wait:
            self.runtime.wait_synchronized(after=before)
        return self

    def stop(self):
        if self.keeper:
            self.keeper.stop()
            self.allocator.stop()
            wait_until(lambda: not self.runtime.connected)

    def restart(self, **options):
        self.stop()
        self.start(**options)

    @property
    def held(self):
        """CPUs in the ledger, by pod name."""
        return {each.pod.name: each.placed.cpus for each in self.allocator.state.allocations if each.pod}

    def metric(self, name):
        (found,) = (each for each in self.keeper.series() if each.family.name == f"numaward_{name}")
        return dict(zip(found.labels, found.values, strict=True))

    def warning(self, words):
        return wait_until(lambda: next((each for each in self.allocator.state.warnings if words in each), None))


@contextlib.contextmanager
def prepared_node(folder, **options):
    with running_runtime(write_tree(folder / "root", *machine_tree()), **options) as runtime:
        node = Node(runtime, folder / "state")
        try:
            yield node
        finally:
            node.stop()
