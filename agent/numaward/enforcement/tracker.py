"""Enforcement's state machine. `step` is the only way to change a `Tracker`, and it does no I/O.

The runtime calls us for each change to a container, and we can change containers only in the replies to Synchronize,
CreateContainer, UpdateContainer and StopContainer. Calls can be lost or late, and so can our replies. Whatever no
reply has carried is sent by reconnecting, which brings a new Synchronize but can hold up the node; see
`needs_synchronize`.

Each container has one record, in one phase:

    from               on                                          to
    (no record)        CreateContainer                             CREATED
    (no record)        Synchronize lists it                        CREATED or STARTED, as listed
    CREATED            PostStartContainer                          STARTED
    CREATED            it has had a cgroup for READ_SECONDS        STARTED    the call was lost
    CREATED, STARTED   CreateContainer of its successor            REPLACED   a start that fails is never reported
    CREATED            its successor starts                        REPLACED
    REPLACED           Synchronize lists it as running             STARTED
    any                StopContainer                               STOPPED    kept, as lists and calls can be late
    STOPPED, REPLACED  Synchronize no longer lists it              (no record)
    CREATED, STARTED   its sandbox ends, or its pod gets another   (no record)
    any                RemoveContainer                             (no record)

The tracker as a whole is in one of these states:

    from               on                                          to
    any                Synchronize                                 CURRENT
    CURRENT            the ledger cannot be written                LEDGER_BEHIND
    any but NONE       a start or an end that no call reported     EVENT_MISSED
    any                Disconnected, or the kubelet may be static  NONE

Invariants, which tests/enforcement/test_tracker.py checks after every step:

1. No CPU is in the pins of two active containers, or in two pods' allocations, or in both a pin and the pool.
2. Every pin is in the ledger before the runtime hears of it. A ledger that cannot be written allows no new pin.
3. A container keeps its pin until it ends or is resized, or one of the CPUs goes offline. When it ends, the ledger
   keeps the CPUs for its successor, unless it turns out to be an init container; the pool borrows them meanwhile.
4. An allocation ends with its pod's last sandbox.
5. An update to a CREATED container can be lost, so its record has `needs_resend` until it has started, and has then
   been sent the update again or been seen to have it.
6. In the state NONE, no reply changes anything. A container that is not `updatable` is never sent an update.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from numaward.enforcement.booking import (
    BookingContext,
    book,
    booked,
    fits_total,
    held_by_nri,
    record_total,
    recorded_total,
)
from numaward.enforcement.containers import (
    MAX_SHARES,
    Obstacle,
    Phase,
    TrackedContainer,
    Unaligned,
    millicores,
)
from numaward.enforcement.drift import LONGEST_REPAIR_SECONDS, READ_SECONDS, SETTLE_SECONDS, Drift
from numaward.enforcement.reconciling import Synchronize, hand_back, reconcile
from numaward.enforcement.targets import (
    Booking,
    InForce,
    cgroup_differs,
    shared_pool,
    spec_differs,
    target,
    with_booking,
)
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.runtime import Call, CpuUpdate, Reply, RuntimeEvent, RuntimePod
from numaward.state.published import AllocatorState

# While a plugin connects, containerd holds up all containers until those that are stopping have ended. So a change that
# a reply can carry waits for one, until the node has been quiet for this long.
QUIET_SECONDS = 60.0


class Sync(Enum):
    NONE = auto()
    CURRENT = auto()
    LEDGER_BEHIND = auto()
    EVENT_MISSED = auto()


@dataclass(frozen=True)
class Tracker:
    sync: Sync = Sync.NONE
    containers: Mapping[str, TrackedContainer] = field(default_factory=dict)  # by id
    sandboxes: Mapping[str, RuntimePod] = field(default_factory=dict)  # by id
    # The cgroups of the pods that Synchronize found, by UID. After its restart, containerd never reports their end.
    inherited: Mapping[str, Sequence[str]] = field(default_factory=dict)
    online: IdSet = EMPTY  # the CPUs at the last Synchronize
    pool: IdSet = EMPTY  # the shared pool, as it was last sent
    pool_changes: int = 0  # how often it was sent; it can change, and come back to the same CPUs
    replied_at: float = 0.0  # the last reply that could carry updates
    drift: Drift = field(default_factory=Drift)

    @cached_property
    def active(self) -> list[TrackedContainer]:
        return [each for each in self.containers.values() if each.active]

    def arriving(self, event: RuntimeEvent) -> TrackedContainer:
        """The record for a container that is being created. A cpuset that it already has is someone else's."""
        pod = self.sandboxes.get(event.pod.id, event.pod)
        return TrackedContainer(pod, event.container, foreign=bool(event.container.resources.cpus))

    def may_have_ended(self, arriving: TrackedContainer) -> set[str]:
        """The ids of its pinned siblings, if the pod's total has no room for them beside it."""
        pod = arriving.pod
        siblings = [each for each in self.active if each.pod.ref.uid == pod.ref.uid and each.slot != arriving.slot]
        crowded = pod.totals.shares and not fits_total(arriving, siblings)
        return {each.id for each in siblings if crowded and each.pin}


@dataclass(frozen=True)
class Options:
    undo: bool = False  # hand all CPUs back
    bind_memory: bool = False
    refuse_unaligned: bool = False


@dataclass(frozen=True)
class Inputs:
    """All that a step knows besides the tracker and the event."""

    options: Options
    machine: Machine
    ledger: AllocatorState
    now: float  # monotonic
    unix_time: float
    new_id: Callable[[], str]
    ledger_fault: str | None = None  # why the ledger of a first attempt at this step could not be committed


class Signal(Enum):
    TICK = auto()  # the inputs may have changed
    DISCONNECTED = auto()
    EVENT_MISSED = auto()


@dataclass(frozen=True)
class PodsEnded:
    uids: Collection[str]


@dataclass(frozen=True)
class CgroupsRead:
    cgroups: Mapping[str, InForce]  # by container id
    pool_changes: int  # the tracker's, just before the reading


Event = RuntimeEvent | Synchronize | PodsEnded | CgroupsRead | Signal


@dataclass(frozen=True)
class Transition:
    tracker: Tracker
    ledger: AllocatorState  # to commit before the reply is sent
    reply: Reply
    drifted: Sequence[TrackedContainer] = ()  # those whose repair has just been decided


def step(tracker: Tracker, event: Event, inputs: Inputs) -> Transition:
    """The tracker and the ledger after an event, and the reply to it. The arguments are unchanged."""
    work = _Step(tracker, inputs)
    reply = work.handle(event) or Reply()
    return Transition(work.result(), inputs.ledger if inputs.ledger_fault else work.ledger, reply, work.drifted)


def needs_synchronize(tracker: Tracker, inputs: Inputs) -> bool:
    """Whether to reconnect: for what no reply can carry, or for what has waited long enough for one."""
    if inputs.ledger.enforcement_blocker:
        return False
    if tracker.sync in (Sync.NONE, Sync.EVENT_MISSED) or tracker.online != inputs.machine.online_cpus:
        return True
    if tracker.sync is Sync.LEDGER_BEHIND and not inputs.ledger.ledger_problem:
        return True
    return inputs.now >= tracker.replied_at + QUIET_SECONDS and bool(_Step(tracker, inputs).updates())


class _Step:
    """One step's working copy of the tracker and the ledger."""

    def __init__(self, tracker: Tracker, inputs: Inputs) -> None:
        self.tracker, self.inputs, self.ledger = tracker, inputs, inputs.ledger
        self.containers, self.sandboxes = dict(tracker.containers), dict(tracker.sandboxes)
        self.fault = Unaligned(Obstacle.AGENT_FAULT, inputs.ledger_fault) if inputs.ledger_fault else None
        self.drifted: list[TrackedContainer] = []
        if inputs.ledger.enforcement_blocker:
            self._set(sync=Sync.NONE)

    def result(self) -> Tracker:
        if self.fault and self.tracker.sync is Sync.CURRENT:
            self._set(sync=Sync.LEDGER_BEHIND)
        return replace(self.tracker, containers=self.containers, sandboxes=self.sandboxes)

    def handle(self, event: Event) -> Reply | None:
        match event:
            case RuntimeEvent(Call.CreateContainer):
                return self._create(self.tracker.arriving(event))
            case RuntimeEvent(Call.UpdateContainer):
                return self._resize(event)
            case RuntimeEvent(Call.StopContainer, pod, container):
                self.containers[container.id] = TrackedContainer(pod, container, Phase.STOPPED)
                return Reply(self.updates()) if self._acting else None
            case Synchronize() if not self.ledger.enforcement_blocker:
                return self._synchronize(event)
            case RuntimeEvent(Call.PostStartContainer, _, container):
                self._start(container.id)
            case RuntimeEvent(Call.RemoveContainer, _, container):
                self.containers.pop(container.id, None)
            case RuntimeEvent(Call.RunPodSandbox, pod):
                self._forget_pods({pod.ref.uid})  # what an earlier sandbox left
                self.sandboxes[pod.id] = pod
            case RuntimeEvent(Call.StopPodSandbox | Call.RemovePodSandbox, pod):
                self._end_sandbox(pod.id)
            case PodsEnded(uids):
                ended = self.tracker.inherited.keys() & uids  # without those that have a new sandbox by now
                self._forget_pods(ended)
                self._release(ended)
            case CgroupsRead() if self._acting:
                self._compare(event)
            case Signal.DISCONNECTED:
                self._set(sync=Sync.NONE)
            case Signal.EVENT_MISSED if self._acting:
                self._set(sync=Sync.EVENT_MISSED)
            case Signal.TICK if self.inputs.options.undo and self.ledger.static_kubelet and held_by_nri(self.ledger):
                self.ledger = self.ledger.without(held_by_nri(self.ledger))  # that kubelet sets every cpuset itself
        return None

    def updates(self, resized: str = "", creating: str = "") -> list[CpuUpdate]:
        """What a reply carries: the pool if it has changed, pins for which there is room now, and what was lost."""
        self._retry_without_room()
        pool, updates = self._pool(), []
        new_pool = pool != self.tracker.pool
        for each in self._active():
            if not each.updatable or each.id == creating:
                continue
            if each.id == resized or (each.needs_resend and each.phase is Phase.STARTED):
                updates.append(target(each, pool))
            elif new_pool and not each.pin:
                updates.append(CpuUpdate(each.id, pool))
        self._sent(updates, pool, new_pool)
        return updates

    def _synchronize(self, event: Synchronize) -> Reply:
        machine, known = self.inputs.machine, self.containers
        if self.inputs.options.undo:
            self.ledger, active = hand_back(self.ledger, self._context(), event, known)
        else:
            self.ledger, active = reconcile(self.ledger, self._context(), event, known, self.fault)
        ended = {each.id: known[each.id] for each in event.containers if each.id in known and not known[each.id].active}
        self.containers = ended | {each.id: each for each in active}
        self.sandboxes = {pod.id: pod for pod in (*event.pods, *(each.pod for each in active))}
        self._set(
            sync=Sync.LEDGER_BEHIND if self.ledger.ledger_problem else Sync.CURRENT,
            inherited=event.pod_folders,
            online=machine.online_cpus,
            drift=replace(self.tracker.drift, read_at=self.inputs.now, all_applied=False),
        )
        pool, updates = self._pool(), []
        listed_shares = {each.id: each.resources.shares or 0 for each in event.containers}
        for each in active:
            wanted, found, spec = target(each, pool), event.cgroups.get(each.id), each.container.resources
            # The spec shows what was sent, even if that was lost. Only the cgroup can spare an update.
            unproven = cgroup_differs(wanted, found) if found else bool(spec.cpus)
            if (shares := min(spec.shares or 0, MAX_SHARES)) != listed_shares[each.id]:
                wanted = wanted._replace(shares=shares)
            if each.updatable and (unproven or wanted.shares or spec_differs(each, wanted, machine)):
                # Without the cgroup, the spec's quota may be from before a resize.
                updates.append(wanted._replace(quota=None) if not found and wanted.quota == spec.quota else wanted)
        self._sent(updates, pool, new_pool=True)
        return Reply(updates)

    def _create(self, tracked: TrackedContainer) -> Reply | None:
        options = self.inputs.options
        self._replace(each for each in self._active() if each.slot == tracked.slot)
        if not self._acting or options.undo:
            return None
        if (total := recorded_total(self.ledger, tracked.pod.ref)) > millicores(tracked.pod.totals):
            tracked = tracked.with_pod_total(total)  # it was resized, and had no container at the last Synchronize
        tracked = self._place(tracked, bind_memory=options.bind_memory)
        if options.refuse_unaligned and tracked.unaligned and tracked.unaligned.obstacle is Obstacle.NO_ROOM:
            return Reply(refusal=f"numaward cannot align it on this node: {tracked.unaligned.message}")
        self.containers[tracked.id], self.sandboxes[tracked.pod.id] = tracked, tracked.pod
        updates = self.updates(creating=tracked.id)
        wanted = target(tracked, self.tracker.pool)._replace(quota=None)
        if tracked.foreign or not (tracked.pin or tracked.mems or wanted.cpus != self.tracker.online):
            return Reply(updates)
        # The spec is all that tells where a container with legacy GPUs runs, since it is never updated.
        self.containers[tracked.id] = tracked.with_resources(replace(tracked.container.resources, cpus=wanted.cpus))
        return Reply(updates, adjustment=wanted)

    def _resize(self, event: RuntimeEvent) -> Reply | None:
        before = self.containers.get(event.container.id)
        if not self._acting or not before or not before.active:
            return None
        changes = {name: value for name, value in vars(event.wanted).items() if value}
        tracked = before.with_resources(replace(before.container.resources, **changes))
        if event.wanted.cpus:  # the kubelet sends a cpuset only under its static policy
            tracked = replace(tracked, foreign=True)
        self.containers[tracked.id] = tracked
        if self.inputs.options.undo:
            return None
        if growth := tracked.request - before.request:
            self._grow_pod(tracked, growth)
        if before.updatable and tracked.exclusive_count != before.exclusive_count:
            self.containers[tracked.id] = self._place(self.containers[tracked.id])
        # Even a resize of memory alone brings the quota back.
        return Reply(self.updates(resized=tracked.id if before.pin or self.containers[tracked.id].pin else ""))

    def _grow_pod(self, resized: TrackedContainer, growth: int) -> None:
        pod = resized.with_pod_total(max(millicores(resized.pod.totals) + growth, 0)).pod
        self.sandboxes[pod.id] = pod
        self.containers |= {each.id: replace(each, pod=pod) for each in self._active() if each.pod.id == pod.id}
        self.ledger = record_total(self.ledger, self.containers[resized.id])

    def _start(self, container_id: str) -> None:
        tracked = self.containers.get(container_id)
        if tracked and tracked.active:
            self._replace(each for each in self._active() if each.slot == tracked.slot and each.phase is Phase.CREATED)
            self.containers[container_id] = replace(tracked, phase=Phase.STARTED)
            if tracked.needs_resend:
                self._set(drift=replace(self.tracker.drift, read_at=self.inputs.now))
        elif not self.inputs.options.undo and not (tracked and tracked.phase is Phase.STOPPED):
            # One that was being created during Synchronize can be in neither that nor a CreateContainer.
            self.handle(Signal.EVENT_MISSED)

    def _replace(self, predecessors: Iterable[TrackedContainer]) -> None:
        for each in predecessors:
            self.containers[each.id] = TrackedContainer(each.pod, each.container, Phase.REPLACED)

    def _end_sandbox(self, sandbox_id: str) -> None:
        """Ends the pod's allocation, unless it has another sandbox: the call can come long after that started."""
        self.containers = {
            key: each for key, each in self.containers.items() if not each.active or each.pod.id != sandbox_id
        }
        pod = self.sandboxes.pop(sandbox_id, None)
        if pod and all(other.ref.uid != pod.ref.uid for other in self.sandboxes.values()):
            self._release({pod.ref.uid})

    def _forget_pods(self, uids: Collection[str]) -> None:
        self.containers = {
            key: each for key, each in self.containers.items() if not each.active or each.pod.ref.uid not in uids
        }
        self.sandboxes = {key: pod for key, pod in self.sandboxes.items() if pod.ref.uid not in uids}
        self._set(inherited={uid: folders for uid, folders in self.tracker.inherited.items() if uid not in uids})

    def _release(self, uids: Collection[str]) -> None:
        if self._acting and (ending := [key for key, uid in held_by_nri(self.ledger).items() if uid in uids]):
            self.ledger = self.ledger.without(ending)

    def _place(self, tracked: TrackedContainer, *, bind_memory: bool = False) -> TrackedContainer:
        booking: Booking = None
        if self.fault and tracked.exclusive_count:
            entry = booked(self.ledger, tracked)
            usable = len((entry.cpus or EMPTY) & self.inputs.machine.online_cpus) == tracked.exclusive_count
            booking = entry if usable else self.fault
        elif not self.fault and (tracked.in_pinnable_pod or tracked.pin):
            self.ledger, booking = book(self.ledger, self._context(), tracked)
        return with_booking(tracked, booking, self.inputs.machine, bind_memory=bind_memory)

    def _retry_without_room(self) -> None:
        """Tries again to pin the running containers that found no room, if CPUs have become free since."""
        for each in self._active():
            waiting = each.unaligned if each.phase is Phase.STARTED and each.updatable and not self.fault else None
            node = self.ledger.node
            if waiting and waiting.obstacle is Obstacle.NO_ROOM and node and node.free_cpus - waiting.free_cpus:
                placed = self._place(each)
                self.containers[each.id] = replace(placed, needs_resend=placed.needs_resend or bool(placed.pin))

    def _sent(self, updates: Iterable[CpuUpdate], pool: IdSet, new_pool: bool) -> None:
        for update in updates:
            tracked = self.containers[update.container_id]
            if tracked.needs_resend != (may_be_lost := tracked.phase is Phase.CREATED):
                self.containers[tracked.id] = replace(tracked, needs_resend=may_be_lost)
        self._set(pool=pool, pool_changes=self.tracker.pool_changes + new_pool, replied_at=self.inputs.now)

    def _compare(self, event: CgroupsRead) -> None:
        """Compares each started container's cgroup with what it should have, and marks those to send it again."""
        drift, now, found = self.tracker.drift, self.inputs.now, event.cgroups
        created = (each.id for each in self._active() if each.phase is Phase.CREATED and each.id in found)
        starts = {key: drift.unreported_starts.get(key, now) for key in created}
        for key in [key for key, since in starts.items() if now >= since + READ_SECONDS]:
            self._start(key)
        started = [each for each in self._active() if each.updatable and each.phase is Phase.STARTED]
        wanted = {target(each, self.tracker.pool): each for each in started if each.id in found}
        wrong = {update for update, each in wanted.items() if cgroup_differs(update, found[each.id])}
        since = drift.differences(wrong, now, self.tracker.pool_changes)
        lasting = [wanted[update] for update in wrong if now >= since[update] + SETTLE_SECONDS]
        for update, each in wanted.items():
            if each.needs_resend and update not in wrong and event.pool_changes == self.tracker.pool_changes:
                self.containers[each.id] = replace(each, needs_resend=False)
        repair_at, pause = drift.repair_at, drift.repair_pause if wrong else SETTLE_SECONDS
        if now >= repair_at and (drifted := [each for each in lasting if not each.needs_resend]):
            self.containers |= {each.id: replace(each, needs_resend=True) for each in drifted}
            self.drifted, pause = drifted, min(2 * pause, LONGEST_REPAIR_SECONDS)
            repair_at = now + pause
        unsent = [each for each in self._active() if each.needs_resend]
        all_applied = not wrong and not unsent
        waiting = any(each.phase is Phase.STARTED for each in unsent)
        soon = len(lasting) < len(wrong) or waiting or (self.inputs.options.undo and not all_applied)
        read_at = now + (SETTLE_SECONDS if soon else READ_SECONDS)
        count = len(lasting) if found or not started else None
        self._set(drift=Drift(since, event.pool_changes, count, starts, read_at, all_applied, repair_at, pause))

    @property
    def _acting(self) -> bool:
        return self.tracker.sync is not Sync.NONE

    def _active(self) -> list[TrackedContainer]:
        return [each for each in self.containers.values() if each.active]

    def _context(self) -> BookingContext:
        return BookingContext(self.inputs.machine, self._active(), self.inputs.unix_time, self.inputs.new_id)

    def _pool(self) -> IdSet:
        machine = self.inputs.machine
        return machine.online_cpus if self.inputs.options.undo else shared_pool(self.ledger, machine, self._active())

    def _set(self, **changes: Any) -> None:
        self.tracker = replace(self.tracker, **changes)
