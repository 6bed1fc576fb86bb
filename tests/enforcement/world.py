"""A kubelet, a runtime and a kernel in memory, around enforcement's pure step. It checks every step."""

import itertools
from collections import Counter
from dataclasses import dataclass, field, replace

from numaward.enforcement.containers import Phase
from numaward.enforcement.reconciling import Synchronize
from numaward.enforcement.targets import InForce
from numaward.enforcement.tracker import (
    CgroupsRead,
    Inputs,
    Options,
    PodsEnded,
    Signal,
    Sync,
    Tracker,
    needs_synchronize,
    step,
)
from numaward.model.idset import EMPTY
from numaward.model.kubelet import KubeletFacts
from numaward.model.pod import PodRef, Qos
from numaward.model.runtime import (
    Call,
    ContainerState,
    Reply,
    RuntimeContainer,
    RuntimeEvent,
    RuntimePod,
    RuntimeResources,
)
from numaward.model.settings import DEFAULT_POLICY
from numaward.state.published import build_state
from tests.support.allocating import machine

CREATED, RUNNING, STOPPED = ContainerState.CREATED, ContainerState.RUNNING, ContainerState.STOPPED


def resources(millicores, limited=True):
    """As the kubelet converts them."""
    shares = min(max(2, millicores * 1024 // 1000), 262_144)
    return RuntimeResources(shares, millicores * 100 if limited and millicores else None, 100_000, 1 << 20)


def overlaid(old, update):
    quota = -1 if update.lift_quota else update.quota or old.quota
    return replace(
        old, cpus=update.cpus or old.cpus, mems=update.mems or old.mems, quota=quota, shares=update.shares or old.shares
    )


@dataclass(eq=False)
class Pod:
    sandbox: RuntimePod
    apps: dict  # millicores by name
    init: int
    initialised: bool = False
    misbooked: bool = False  # the ledger missed a stopped container's resize, and may take another for an init one
    forgotten: bool = False  # containerd reports nothing of the end of a pod from before its restart

    @property
    def total(self):
        return max(self.init, sum(self.apps.values()))


@dataclass(eq=False)
class Container:
    id: str
    pod: Pod
    name: str
    spec: RuntimeResources
    cgroup: RuntimeResources = None
    first_spec: RuntimeResources = None
    state: ContainerState = CREATED
    resized: bool = False

    @property
    def described(self):
        return RuntimeContainer(self.id, self.pod.sandbox.id, self.name, self.state, self.spec)

    @property
    def pin(self):
        return self.cgroup.cpus if self.cgroup.quota == -1 else EMPTY


@dataclass
class World:
    machine: object = field(default_factory=machine)
    options: Options = field(default_factory=Options)
    limited: bool = True  # the kubelet sets CFS quotas

    def __post_init__(self):
        self.ledger = self._ledger(())
        self.tracker, self.now, self.connected = Tracker(), 0.0, False
        self.pods, self.containers, self.late_calls = [], [], []
        self.ledger_fault = None
        self.reply_is_late = False
        self.kept = {}  # the CPUs that the ledger owes each app container, by pod and name
        self._ids = map(str, itertools.count())
        self.connect()

    def run_pod(self, apps, init=0, qos=Qos.GUARANTEED):
        id = next(self._ids)
        totals = resources(max(init, sum(apps.values())), self.limited and qos is Qos.GUARANTEED)
        self.pods.append(
            pod := Pod(RuntimePod(id, PodRef("shop", f"pod-{id}", f"uid-{id}"), {}, qos, totals), apps, init)
        )
        self.call(Call.RunPodSandbox, pod)
        return pod

    def create(self, pod, name, millicores):
        limited = self.limited and pod.sandbox.qos is Qos.GUARANTEED
        new = Container(next(self._ids), pod, name, resources(millicores, limited))
        if adjustment := self.call(Call.CreateContainer, pod, new).adjustment:
            new.spec = overlaid(new.spec, adjustment)
        new.cgroup = new.first_spec = new.spec
        self.containers.append(new)
        return new

    def start(self, container, reported=True):
        container.state = RUNNING
        if reported:
            self.call(Call.PostStartContainer, container.pod, container)
        return container

    def resize(self, container, millicores):
        container.pod.apps[container.name] = millicores
        container.resized = True
        self.kept.pop((container.pod, container.name), None)
        wanted = resources(millicores, self.limited)
        changes = {"shares": wanted.shares} | ({"quota": wanted.quota} if self.limited else {})
        container.spec, container.cgroup = replace(container.spec, **changes), replace(container.cgroup, **changes)
        self.call(Call.UpdateContainer, container.pod, container, wanted)

    def stop(self, container, reported=True):
        container.state = STOPPED
        self.containers.remove(container)
        if container.resized and (container.pod, container.name) not in self.kept:
            container.pod.misbooked = True
            self.kept = {key: cpus for key, cpus in self.kept.items() if key[0] is not container.pod}
        if reported:
            self.call(Call.StopContainer, container.pod, container)
        self.late_calls.append((Call.RemoveContainer, container.pod, container))

    def end_pod(self, pod):
        for container in [each for each in self.containers if each.pod is pod]:
            self.stop(container)
        self.pods.remove(pod)
        self.kept = {key: cpus for key, cpus in self.kept.items() if key[0] is not pod}
        if not pod.forgotten:
            heard = self.connected and not self.ledger_fault
            self.call(Call.StopPodSandbox, pod)
            holders = {row.pod.uid for row in self.ledger.allocations}
            assert not heard or pod.sandbox.ref.uid not in holders, "an allocation outlasted its pod"
            self.late_calls.append((Call.RemovePodSandbox, pod))

    def restart_runtime(self, reload_specs):
        """CRI-O reloads each spec as it was at creation, and containerd forgets to report its pods' ends."""
        self.disconnect()
        for container in self.containers if reload_specs else ():
            container.spec = container.first_spec
        for pod in () if reload_specs else self.pods:
            pod.forgotten = True

    def restart_agent(self):
        self.tracker, self.connected, self.ledger = Tracker(), False, self._ledger(self.ledger.allocations)

    def disconnect(self):
        self.connected = False
        self._step(Signal.DISCONNECTED)

    def connect(self):
        self.connected = True
        folders = {pod.sandbox.ref.uid: ["/"] for pod in self.pods}
        listed = [each.described for each in self.containers]
        self._answer(Synchronize([pod.sandbox for pod in self.pods], listed, self._cgroups(), folders))

    def tick(self, seconds):
        """What the reconcile loop does."""
        self.now += seconds
        if self.connected:
            self._step(PodsEnded(self.tracker.inherited.keys() - {pod.sandbox.ref.uid for pod in self.pods}))
            if self.now >= self.tracker.drift.read_at:
                self._step(CgroupsRead(self._cgroups(), self.tracker.pool_changes))
        if not self.connected or needs_synchronize(self.tracker, self._inputs()):
            self.disconnect()
            self.connect()

    def call(self, call, pod, container=None, wanted=None):
        if not self.connected:
            return Reply()
        described = container.described if container else RuntimeContainer("", "", "")
        event = RuntimeEvent(call, pod.sandbox, described, wanted or RuntimeResources())
        if call is Call.CreateContainer and self.tracker.may_have_ended(self.tracker.arriving(event)) - set(
            self._cgroups()
        ):
            self._step(Signal.EVENT_MISSED)
        return self._answer(event)

    def _answer(self, event):
        reply = self._step(event)
        if self.reply_is_late:
            self.reply_is_late = False
            self.disconnect()
            return Reply()
        by_id = {each.id: each for each in self.containers}
        for update in reply.updates:
            if container := by_id.get(update.container_id):
                container.spec = overlaid(container.spec, update)
                if container.state is RUNNING:  # one that has not started loses it
                    owed = self.kept.get((container.pod, container.name))
                    was_pinned, container.cgroup = container.pin == owed, overlaid(container.cgroup, update)
                    assert not was_pinned or container.pin == owed or self.options.undo, (
                        "a running container lost its pin"
                    )
        return reply

    def _step(self, event):
        before, ledger = self.tracker, self.ledger
        result = step(before, event, self._inputs())
        assert (self.tracker, self.ledger) == (before, ledger)
        if self.ledger_fault and result.ledger.allocations != ledger.allocations:
            result = step(before, event, self._inputs(self.ledger_fault))
        self.tracker, self.ledger = result.tracker, result.ledger
        self._check(result.reply)
        return result.reply

    def _check(self, reply):
        tracker, rows = self.tracker, self.ledger.allocations
        booked = {(row.pod.uid, each.name): each.cpus for row in rows for each in row.containers}
        for holders in ([row.placed.cpus for row in rows], [each.pin for each in tracker.active]):
            assert max(Counter(cpu for cpus in holders for cpu in cpus).values(), default=1) == 1, "a CPU is held twice"
        if tracker.sync is Sync.NONE:
            assert reply == Reply()
        if tracker.sync is Sync.CURRENT:
            assert all(each.pin == booked[each.slot] for each in tracker.active if each.pin)
            assert tracker.pool and not any(each.pin & tracker.pool for each in tracker.active)
        for update in reply.updates:
            tracked = tracker.containers[update.container_id]
            assert tracked.updatable and tracked.needs_resend == (tracked.phase is Phase.CREATED)
        for (pod, name), cpus in self.kept.items():
            assert booked.get((pod.sandbox.ref.uid, name)) == cpus or self.options.undo, "an app's CPUs were given away"
        for pod in () if self.options.undo else self.pods:
            for name, millicores in pod.apps.items():
                cpus = booked.get((pod.sandbox.ref.uid, name))
                seen = any(
                    each.slot == (pod.sandbox.ref.uid, name) and each.request == millicores for each in tracker.active
                )
                if cpus and seen and not pod.misbooked and 1000 * len(cpus) == millicores:
                    self.kept[pod, name] = cpus

    def _cgroups(self):
        def in_force(container):
            quota, pod = container.cgroup.quota or -1, container.pod
            limit = quota // 100 if quota > 0 else None
            cpus = container.cgroup.cpus or self.machine.online_cpus
            return InForce(cpus, limit, limit is None, None, pod.total if pod.sandbox.totals.quota else None)

        return {each.id: in_force(each) for each in self.containers if each.state is RUNNING}

    def _inputs(self, fault=None):
        return Inputs(self.options, self.machine, self.ledger, self.now, self.now, lambda: next(self._ids), fault)

    def _ledger(self, allocations):
        return build_state(self.machine, DEFAULT_POLICY, KubeletFacts(present=False), None, allocations)
