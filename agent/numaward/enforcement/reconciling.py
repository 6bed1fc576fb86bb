"""Rebuilds the containers' records from the runtime's Synchronize and the ledger, without moving a pinned container.

The runtime's list is not the truth. It shows containers that will never run, and pods' totals as they were before any
resize; after its own restart, CRI-O also shows each container's resources as they were at its creation.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from numaward.enforcement.booking import BookingContext, adopt, book, booked, held_by_nri, record_total, recorded_total
from numaward.enforcement.containers import (
    Obstacle,
    Phase,
    TrackedContainer,
    Unaligned,
    limit_millicores,
    millicores,
    quota_for,
    size_is_unknown,
    with_request,
)
from numaward.enforcement.targets import Booking, InForce, memory_nodes, with_booking
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.pod import Qos
from numaward.model.runtime import ContainerState, RuntimeContainer, RuntimePod
from numaward.state.published import AllocatorState

_LEGACY = Unaligned(Obstacle.LEGACY_GPU, "it started without the agent, and an update could cut it off from its GPUs")

_Known = Mapping[str, TrackedContainer]  # the records from before, by container id


@dataclass(frozen=True)
class Synchronize:
    """The runtime's lists, and what the cgroups said just after."""

    pods: Sequence[RuntimePod]
    containers: Sequence[RuntimeContainer]
    cgroups: Mapping[str, InForce]  # by container id, as many as could be read
    pod_folders: Mapping[str, Sequence[str]]  # the containers' cgroups by pod UID; empty if the tree cannot be seen
    specs_follow_resizes: bool = False  # known of this runtime, even across its restart


def reconcile(
    ledger: AllocatorState, context: BookingContext, event: Synchronize, known: _Known, fault: Unaligned | None
) -> tuple[AllocatorState, list[TrackedContainer]]:
    """The ledger and the active containers, each with the CPUs that it should have. A `fault` allows no new pin."""
    ledger, containers = _recognise(ledger, context, event, known)
    context = replace(context, containers=containers)
    # Those with CPUs go first, and so cannot lose them to a newcomer.
    for index in sorted(range(len(containers)), key=lambda index: not containers[index].pin):
        each = containers[index]
        usable = len(each.pin) == len(each.pin & context.machine.online_cpus) == each.exclusive_count
        if not each.in_pinnable_pod or (each.pin and (not each.updatable or (fault and usable))):
            continue
        booking: Booking
        if fault or not each.updatable:
            booking = (fault or _LEGACY) if each.exclusive_count else None
        else:
            ledger, booking = book(ledger, context, each)
        containers[index] = with_booking(each, booking, context.machine)
    return ledger, containers


def hand_back(
    ledger: AllocatorState, context: BookingContext, event: Synchronize, known: _Known
) -> tuple[AllocatorState, list[TrackedContainer]]:
    """The ledger without NRI's allocations, and the active containers without their pins."""
    _, containers = _recognise(ledger, context, event, known)
    freed = [with_booking(each, None, context.machine) if each.updatable else each for each in containers]
    return ledger.without(held_by_nri(ledger)), freed


def _recognise(
    ledger: AllocatorState, context: BookingContext, event: Synchronize, known: _Known
) -> tuple[AllocatorState, list[TrackedContainer]]:
    """Tells apart the containers that are pinned, those in a shared pool, and those that are someone else's."""
    machine, ever_held = context.machine, IdSet.union(each.placed.cpus for each in ledger.allocations)
    containers = [_as_resized(each, event, booked(ledger, each)) for each in _active(event, known)]
    present = {each.pod.ref.uid for each in containers}.union(event.pod_folders)
    ledger = ledger.without({key for key, uid in held_by_nri(ledger).items() if uid not in present})
    ledger, containers = _with_current_totals(ledger, containers, event.cgroups, known)
    context = replace(context, containers=containers)
    for index, each in enumerate(containers):
        spec, entry = each.container.resources, booked(ledger, each)
        if spec.cpus == entry.cpus:
            containers[index] = _pinned(each, machine)
        if spec.mems == entry.mems:
            containers[index] = replace(containers[index], mems=spec.mems)
    users = Counter(each.container.resources.cpus for each in containers)
    for index, each in enumerate(containers):
        cpus = each.container.resources.cpus
        looks_pinned = not each.pin and cpus and len(cpus) == each.exclusive_count and users[cpus] == 1
        if looks_pinned and (adopted := adopt(ledger, context, each)):
            ledger, containers[index] = adopted, _pinned(each, machine)
    for index, each in enumerate(containers):
        spec = each.container.resources
        if each.pin or each.mems or each.foreign or not spec.cpus:
            continue
        was_pinned = spec.cpus <= ever_held or 1000 * len(spec.cpus) == each.request or booked(ledger, each).cpus
        if was_pinned:  # to CPUs that it cannot keep
            containers[index] = replace(each, mems=_pinned(each, machine).mems)
        elif each.id not in known and not _may_be_pool(spec.cpus, ledger, ever_held):
            containers[index] = replace(each, foreign=True)
        elif spec.mems == memory_nodes(machine):  # set free, by an update that may have been lost
            containers[index] = replace(each, mems=spec.mems)
    return ledger, containers


def _active(event: Synchronize, known: _Known) -> list[TrackedContainer]:
    """The listed containers that run or may yet.

    containerd tells of an exit first, and stops listing the container later. If it restarted between a container's
    creation and its start, it lists that one as created until it is removed.
    """
    pods, listed = {pod.id: pod for pod in event.pods}, []
    for each in event.containers:
        before, phase = known.get(each.id), Phase.CREATED if each.state is ContainerState.CREATED else Phase.STARTED
        ended = before and (before.phase is Phase.STOPPED or (before.phase, phase) == (Phase.REPLACED, Phase.CREATED))
        if not ended and each.state is not ContainerState.STOPPED and each.sandbox_id in pods:
            listed.append(TrackedContainer(pods[each.sandbox_id], each, phase, foreign=bool(before and before.foreign)))
    started = {each.slot for each in listed if each.phase is Phase.STARTED}

    def abandoned(each: TrackedContainer) -> bool:
        return each.slot in started or bool(event.pod_folders and each.pod.ref.uid not in event.pod_folders)

    return [each for each in listed if each.phase is Phase.STARTED or not abandoned(each)]


def _as_resized(tracked: TrackedContainer, event: Synchronize, entry: ContainerPlacement) -> TrackedContainer:
    """The container with the resources that it has now, where its spec is out of date or its shares are capped.

    Every resize brings the quota back. So a quota in the cgroup is the current limit, and a container whose quota is
    still lifted has not been resized since the ledger's entry was applied. Where specs follow resizes, a quota
    that differs from the spec is drift instead.
    """
    spec, found = tracked.container.resources, event.cgroups.get(tracked.id)
    if tracked.pod.qos is not Qos.GUARANTEED or tracked.phase is not Phase.STARTED or tracked.foreign:
        return tracked
    expected = (*_in_cgroup(tracked.request), *_in_cgroup(limit_millicores(spec) or 0))
    if found and found.limit and found.limit not in expected and not event.specs_follow_resizes:
        spec = spec if tracked.may_burst else with_request(spec, found.limit)
        return tracked.with_resources(replace(spec, quota=quota_for(found.limit, spec), cpus=found.cpus))
    lifted, pin = found.unlimited if found else spec.quota == -1, entry.cpus
    if limit_millicores(tracked.pod.totals):
        pin = pin or (spec.cpus if size_is_unknown(spec) else None)
    elif found and found.cpus != pin:  # this kubelet sets no quotas, so none came back
        lifted = False
    outdated = spec.cpus != pin and not (found and found.cpus == spec.cpus and 1000 * len(spec.cpus) == tracked.request)
    if lifted and pin and (outdated or size_is_unknown(spec)):
        spec = replace(with_request(spec, 1000 * len(pin)), cpus=pin, mems=entry.mems or spec.mems, quota=-1)
    return tracked.with_resources(spec)


def _in_cgroup(limit: int) -> tuple[int, int]:
    """The millicores that a cgroup may show for a limit: the systemd driver rounds up to a whole percent of a CPU."""
    return limit, -(-limit // 10) * 10


def _with_current_totals(
    ledger: AllocatorState, containers: Sequence[TrackedContainer], cgroups: Mapping[str, InForce], known: _Known
) -> tuple[AllocatorState, list[TrackedContainer]]:
    """The ledger and the containers, with the totals of pods that were resized since their sandboxes started."""
    by_sandbox = defaultdict(list)
    for each in containers:
        by_sandbox[each.pod.id].append(each)
    resized = {}
    for members in by_sandbox.values():
        pod = members[0].pod
        if pod.qos is not Qos.GUARANTEED:
            continue
        listed, recorded = millicores(pod.totals), recorded_total(ledger, pod.ref)
        pins = ((each, booked(ledger, each).cpus) for each in members)
        growth = sum(each.request - 1000 * len(cpus) for each, cpus in pins if cpus)
        total = next((found.pod_limit for each in members if (found := cgroups.get(each.id))), None)
        if not total or total in _in_cgroup(listed):  # the kubelet keeps the pod's quota current, but it may set none
            remembered = (millicores(known[each.id].pod.totals) for each in members if each.id in known)
            total = max(listed, recorded + growth if recorded else max(remembered, default=0))
        if total != listed:
            resized[pod.id] = members[0].with_pod_total(total).pod
        if total != recorded and (total != listed or growth):
            ledger = record_total(ledger, members[0].with_pod_total(total))
    return ledger, [replace(each, pod=resized[each.pod.id]) if each.pod.id in resized else each for each in containers]


def _may_be_pool(cpus: IdSet, ledger: AllocatorState, ever_held: IdSet) -> bool:
    """Whether a cpuset may be one of our shared pools, which has the reserved CPUs or else all that were free."""
    if ledger.node is None:
        return True
    reserved = ledger.node.setup.reserved_cpus & ledger.node.setup.pool_cpus
    return not reserved or bool(cpus & reserved) or ledger.node.free_cpus - ever_held <= cpus


def _pinned(tracked: TrackedContainer, machine: Machine) -> TrackedContainer:
    """The container with its spec's CPUs as its pin. Memory that is bound to their NUMA nodes is taken for ours."""
    spec = tracked.container.resources
    return replace(tracked, pin=spec.cpus, mems=spec.mems if spec.mems <= machine.nodes_of(spec.cpus) else EMPTY)
