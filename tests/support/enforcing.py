"""Enforcement and its allocator inside the test's process, on `machines.SMALL`, against the stand-in runtime.

They have the chart's defaults: the owner is learnt from a `none` kubelet's socket, and every period is as long as in
production. The clock is the test's, and the reconcile loop does something only in `tick`.
"""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path

from numaward.daemon.allocator.allocator import Allocator
from numaward.daemon.enforcer.loop import ReconcileLoop
from numaward.daemon.enforcer.settings import EnforcementSettings
from numaward.daemon.metrics.own import AgentMetrics
from numaward.host.root import DirectoryRoot
from numaward.model.allocation import AllocationRequest
from numaward.model.idset import IdSet
from numaward.model.kubelet import SOCKET
from numaward.model.machine import Device, DeviceKind
from numaward.model.pod import ContainerKind, PodRef
from tests.support.agent import wait_until
from tests.support.allocating import machine, request
from tests.support.machines import machine_tree, write_tree
from tests.support.nri import running_runtime
from tests.support.podresources import ReplayedKubelet

ALL = IdSet.parse("0-15")
NODES = IdSet.parse("0-3,8-11"), IdSet.parse("4-7,12-15")  # the default policy reserves CPU 0
GPUS = (
    Device("0000:01:00.0", DeviceKind.GPU, 0, 0x10DE, "GPU-near"),
    Device("0000:81:00.0", DeviceKind.GPU, 1, 0x10DE, "GPU-far"),
)


def cpus(container):
    return container.cgroup.cpus or ALL


def beforehand(name, *containers, **options):
    """A request for the pod shop/NAME, whose containers are (name, CPUs) or (name, CPUs, kind)."""
    parts = (
        replace(request(cpus=count).pod.containers[0], name=called, kind=ContainerKind(*kind or ["app"]))
        for called, count, *kind in containers
    )
    return AllocationRequest(replace(request().pod, ref=PodRef("shop", name), containers=tuple(parts)), **options)


class Node:
    def __init__(self, runtime, state_dir):
        self.runtime = runtime
        self.state_dir = state_dir
        self.machine = machine()
        self.now = 1000.0
        self.allocator = self.loop = None
        self.start_kubelet()

    def start_kubelet(self):
        self.kubelet = ReplayedKubelet(self.runtime.root / SOCKET, "policies-none")
        nothing = b"\xf8\x07\x01"  # an unknown field, since an empty reply would stand for the recording's
        self.kubelet.replies = {"List": nothing, "GetAllocatableResources": nothing}

    def start(self, policy=None, kubelet_config=(), wait=True, owner=None, **settings):
        root, before = DirectoryRoot(self.runtime.root), self.runtime.synchronizations
        root.live = True
        self.metrics = AgentMetrics()
        self.allocator = Allocator(root, self.machine, self.state_dir, owner, policy, kubelet_config)
        wanted = EnforcementSettings(socket=self.runtime.socket, **settings)
        self.loop = ReconcileLoop(root, lambda: self.machine, self.allocator, wanted, self.metrics, lambda: self.now)
        self.allocator.start()
        if wait:
            wait_until(lambda: not self.allocator.state.enforcement_blocker)
            self.loop.tick()
            self.runtime.wait_synchronized(after=before)
            self.tick()
        return self

    def stop(self):
        if self.loop:
            self.loop.stop()
            self.allocator.stop()
            wait_until(lambda: not self.runtime.connected)

    def restart(self, **options):
        self.stop()
        self.start(**options)

    def tick(self, seconds=0.0):
        """Lets that much time pass, and the loop do what is due. True if it reconnected."""
        self.now += seconds
        before = self.runtime.synchronizations
        if reconnects := self.loop.tick():
            self.runtime.wait_synchronized(after=before)
        return reconnects

    def eventually(self, condition):
        """The condition's first true value, while the node's time runs fast."""
        return wait_until(lambda: condition() or (self.tick(10) and None), 20)

    @property
    def held(self):
        """CPUs in the ledger, by pod name."""
        return {each.pod.name: each.placed.cpus for each in self.allocator.state.allocations if each.pod}

    def metric(self, name):
        (found,) = (each for each in self.loop.series() if each.family.name == f"numaward_{name}")
        return dict(zip(found.labels, found.values, strict=True))

    def warning(self, words):
        return self.eventually(lambda: next((each for each in self.allocator.state.warnings if words in each), None))


@contextlib.contextmanager
def prepared_node(**options):
    """Its folder is not pytest's, whose paths can be too long for a socket."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running_runtime(write_tree(Path(folder, "root"), *machine_tree()), **options) as runtime,
    ):
        node = Node(runtime, Path(folder, "state"))
        try:
            yield node
        finally:
            node.stop()
            node.kubelet.__exit__()
