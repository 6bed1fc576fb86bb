"""Feeds events to `enforcement.tracker`, one at a time, and commits each step's ledger before its reply is sent."""

import logging
import re
import threading
import time
from collections.abc import Callable, Sequence

from numaward.daemon.allocator.allocator import Allocator, new_allocation_id
from numaward.daemon.enforcer.cgroups import container_folders, ended_pods, read_in_force, without_cgroup
from numaward.enforcement.gpus import kubelet_may_know_more
from numaward.enforcement.reconciling import Synchronize
from numaward.enforcement.tracker import CgroupsRead, Event, Inputs, Options, PodsEnded, Signal, Tracker, step
from numaward.host.root import Root
from numaward.kubernetes.naming.cgroup_tree import read_cgroup_tree
from numaward.model.errors import FailedPrecondition
from numaward.model.machine import Machine
from numaward.model.pod import Qos
from numaward.model.runtime import Call, Reply, RuntimeContainer, RuntimeEvent, RuntimePod
from numaward.model.wording import some

# The runtime waits meanwhile.
LEDGER_TIMEOUT_SECONDS = 0.5
CGROUP_TIMEOUT_SECONDS = 0.2

_CONTAINERD_NAMES = ("containerd", "v2 ")  # 2.0.0 to 2.0.3 call themselves v2
_DEADLOCKS_ON_CONNECTING = re.compile(r"containerd v?1\.7\.(1[0-5]|[0-9])\b")

log = logging.getLogger(__name__)


class Enforcer:
    """An NRI `Handler`, for any thread. `tracker` is immutable, so a reader takes no lock."""

    def __init__(
        self,
        root: Root,
        machine: Callable[[], Machine],
        allocator: Allocator,
        options: Options,
        clock: Callable[[], float],
    ) -> None:
        self.tracker = Tracker()
        self._root, self._machine, self._allocator = root, machine, allocator
        self._options, self._clock = options, clock
        self._lock = threading.Lock()
        self._specs_follow_resizes = False

    def connected(self, runtime: str) -> None:
        log.info("connected to %s through NRI", runtime or "the runtime")
        self._specs_follow_resizes = runtime.startswith(_CONTAINERD_NAMES)
        if _DEADLOCKS_ON_CONNECTING.match(runtime):
            log.warning("%s can deadlock whenever a plugin connects; upgrade it to 1.7.16 or later", runtime)

    def disconnected(self) -> None:
        self.apply(Signal.DISCONNECTED)

    def synchronize(self, pods: Sequence[RuntimePod], containers: Sequence[RuntimeContainer]) -> Reply:
        tree = read_cgroup_tree(self._root)
        cgroups = read_in_force(self._root, tree, CGROUP_TIMEOUT_SECONDS)
        return self.apply(Synchronize(pods, containers, cgroups, container_folders(tree), self._specs_follow_resizes))

    def handle(self, event: RuntimeEvent) -> Reply:
        if event.call in (Call.CreateContainer, Call.UpdateContainer) and event.pod.qos is Qos.GUARANTEED:
            self.find_ended_pods()  # their CPUs may be needed now
        if event.call is Call.CreateContainer and (arriving := self.tracker.arriving(event)).in_pinnable_pod:
            if arriving.exclusive_count and kubelet_may_know_more(arriving, self._machine(), self._allocator.state):
                self._allocator.catch_up()
            if without_cgroup(self._root, self.tracker.may_have_ended(arriving)):
                self.apply(Signal.EVENT_MISSED)
        reply = self.apply(event)
        if reply.refusal:
            log.warning("refused %s of %s: %s", event.container.name, event.pod.ref, reply.refusal)
        return reply

    def find_ended_pods(self) -> None:
        if ended := ended_pods(self._root, self.tracker.inherited):
            self.apply(PodsEnded(ended))

    def check_cgroups(self) -> None:
        pool_changes = self.tracker.pool_changes
        self.apply(CgroupsRead(read_in_force(self._root, read_cgroup_tree(self._root)), pool_changes))

    def inputs(self, ledger_fault: str | None = None) -> Inputs:
        state, now = self._allocator.state, self._clock()
        return Inputs(self._options, self._machine(), state, now, time.time(), new_allocation_id, ledger_fault)

    def apply(self, event: Event) -> Reply:
        """Takes one step. Most change no allocation, and so never wait for the allocator's lock."""
        with self._lock:
            inputs = self.inputs()
            result = step(self.tracker, event, inputs)
            try:
                if result.ledger.allocations != inputs.ledger.allocations:
                    with self._allocator.amending(LEDGER_TIMEOUT_SECONDS) as commit:
                        if self._allocator.state is not inputs.ledger:
                            result = step(self.tracker, event, self.inputs())
                        commit(result.ledger)
            except FailedPrecondition as error:
                result = step(self.tracker, event, self.inputs(ledger_fault=str(error)))
            self.tracker = result.tracker
        if result.drifted:
            log.warning("the cgroups of %s are not as they should be; sending their CPUs again", some(result.drifted))
        return result.reply
