"""Keeps a pod's allocation in the ledger as its containers arrive one at a time.

A container that stops keeps its CPUs, for its restart. Nothing marks an init container, but the pod's total gives it
away: once a newcomer would take the pod past that, the stopped containers cannot all be coming back.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from numaward.enforcement.choosing import Affinity, as_pod, choose
from numaward.enforcement.containers import Obstacle, TrackedContainer, Unaligned, millicores, size_is_unknown
from numaward.enforcement.gpus import container_gpu_nodes, pod_gpu_nodes
from numaward.enforcement.targets import Booking
from numaward.model.allocation import NRI, Allocation, HolderKind
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.pod import CPU, ContainerKind, Pod, PodRef
from numaward.model.quantity import ZERO, Quantity
from numaward.state.allocation_rules import PLAIN_CONTAINER, held_by
from numaward.state.published import AllocatorState

PROMISE_SECONDS = 600.0  # for the rest of a pod to pull its images


@dataclass(frozen=True)
class BookingContext:
    machine: Machine
    containers: Collection[TrackedContainer]  # the active ones, perhaps with the one that is being booked
    unix_time: float
    new_id: Callable[[], str]

    def of_pod(self, pod: PodRef) -> list[TrackedContainer]:
        return [each for each in self.containers if each.pod.ref.uid == pod.uid]

    def siblings(self, tracked: TrackedContainer) -> list[TrackedContainer]:
        return [each for each in self.of_pod(tracked.pod.ref) if each.slot != tracked.slot]


def book(ledger: AllocatorState, context: BookingContext, tracked: TrackedContainer) -> tuple[AllocatorState, Booking]:
    """The ledger with this container in it, and what the container gets."""
    row = allocation_of(ledger, tracked.pod.ref)
    if row and row.holder.kind is HolderKind.CALLER and not tracked.in_pinnable_pod:
        row = None  # it stays advice
    if not row and not tracked.exclusive_count:
        return ledger, None
    row = _taken_over(row, tracked) if row else _new_allocation(context, tracked)
    name = tracked.container.name
    entries = _without_ended_init_containers(row, tracked, context.siblings(tracked))
    gpu_nodes = container_gpu_nodes(tracked, context.machine, ledger) if tracked.exclusive_count else EMPTY
    booking: Booking = entries.get(name)
    if not (isinstance(booking, ContainerPlacement) and _still_suits(booking, tracked, gpu_nodes, context.machine)):
        entries.pop(name, None)
        spare = entries.pop(PLAIN_CONTAINER, None) if _is_plain_request(row) else None
        siblings = replace(row, containers=tuple(entries.values()))
        booking = _choose(ledger, context, tracked, gpu_nodes, row, siblings) if tracked.exclusive_count else None
        entries |= _left_of(spare, booking)
    if isinstance(booking, ContainerPlacement):
        others_mems = tracked.container.resources.mems and not tracked.mems
        booking = entries[name] = replace(booking, memory=()) if others_mems else booking
    awaited = row.awaited.intersection(entries) - {name}
    return _stored(ledger, replace(row, containers=tuple(entries.values()), awaited=awaited)), booking


def adopt(ledger: AllocatorState, context: BookingContext, tracked: TrackedContainer) -> AllocatorState | None:
    """The ledger with the CPUs that a container is found pinned to. None if they are not free."""
    found = allocation_of(ledger, tracked.pod.ref)
    row = _taken_over(found, tracked) if found else _new_allocation(context, tracked)
    name, cpus = tracked.container.name, tracked.container.resources.cpus
    if ledger.node is None or not cpus <= ledger.node.without_pod(row.request.ref).free_cpus:
        return None
    if any(cpus & other.pin for other in context.containers):
        return None
    kept = [each for each in row.containers if each.name != name and not cpus & (each.cpus or EMPTY)]
    placed = ContainerPlacement(name, cpus=cpus, numa_nodes=context.machine.nodes_of(cpus))
    awaited = row.awaited & {each.name for each in kept}
    return _stored(ledger, replace(row, containers=(*kept, placed), awaited=awaited))


def record_total(ledger: AllocatorState, tracked: TrackedContainer) -> AllocatorState:
    """The ledger with the total of a pod that was resized, which the runtime would not tell after a restart."""
    row = allocation_of(ledger, tracked.pod.ref)
    if not row or row.holder != NRI:
        return ledger
    return _stored(ledger, replace(row, request=_request(tracked, row.request.ref)))


def recorded_total(ledger: AllocatorState, pod: PodRef) -> int:
    """The pod's CPU request in millicores, as far as the ledger knows it."""
    row = allocation_of(ledger, pod)
    return row.request.effective_request.get(CPU, ZERO).milli if row and row.holder == NRI else 0


def fits_total(tracked: TrackedContainer, siblings: Collection[TrackedContainer]) -> bool:
    """Whether the pod's total has room for all of these at once. If not, one has ended, or the total is out of date."""
    return sum(each.request for each in (tracked, *siblings)) <= millicores(tracked.pod.totals)


def allocation_of(ledger: AllocatorState, pod: PodRef) -> Allocation | None:
    candidates = [each for each in held_by(pod, ledger.allocations) if not each.holder.process]
    return max(candidates, key=lambda each: each.holder == NRI, default=None)


def booked(ledger: AllocatorState, tracked: TrackedContainer) -> ContainerPlacement:
    """The container's entry in the ledger, or an empty one."""
    row = allocation_of(ledger, tracked.pod.ref) if tracked.in_pinnable_pod else None
    entries = row.containers if row and row.holder == NRI else ()
    name = tracked.container.name
    return next((each for each in entries if each.name == name), ContainerPlacement(name))


def held_by_nri(ledger: AllocatorState) -> dict[str, str]:
    """Pod UIDs by allocation id."""
    return {each.id: each.pod.uid for each in ledger.allocations if each.pod and each.holder == NRI}


def _new_allocation(context: BookingContext, tracked: TrackedContainer) -> Allocation:
    key, pod = context.new_id(), tracked.pod.ref
    return Allocation(key, pod, _request(tracked, replace(pod, uid=key)), (), NRI, context.unix_time, seen=True)


def _request(tracked: TrackedContainer, ref: PodRef) -> Pod:
    """The pod's totals, as a pod of one container."""
    totals, own = tracked.pod.totals, tracked.container.resources
    cpu = Quantity(max(millicores(totals), tracked.request))
    return as_pod(ref, tracked.container.name, cpu, totals.memory_limit or own.memory_limit)


def _taken_over(row: Allocation, tracked: TrackedContainer) -> Allocation:
    """An allocation that a caller made beforehand, as NRI's from now on."""
    if row.holder == NRI:
        return row
    awaited = frozenset(each.name for each in row.containers)
    return replace(row, pod=tracked.pod.ref, holder=NRI, seen=True, expires_at=None, awaited=awaited)


def _still_suits(entry: ContainerPlacement, tracked: TrackedContainer, gpus: IdSet | None, machine: Machine) -> bool:
    cpus = entry.cpus or EMPTY
    if len(cpus) != tracked.exclusive_count or not cpus <= machine.online_cpus:
        return False
    return cpus == tracked.pin or not gpus or machine.nodes_of(cpus) <= gpus


def _is_plain_request(row: Allocation) -> bool:
    """Whether its CPUs were asked for without a manifest, and so go to the pod's containers, whatever their names."""
    return len(row.request.containers) == 1 and PLAIN_CONTAINER in row.awaited


def _left_of(spare: ContainerPlacement | None, booking: Booking) -> dict[str, ContainerPlacement]:
    """What stays of a plain request's CPUs for the pod's next container. Nothing, if this one went elsewhere."""
    offered = (spare and spare.cpus) or EMPTY
    taken = (booking.cpus or EMPTY) if isinstance(booking, ContainerPlacement) else EMPTY
    return {spare.name: replace(spare, cpus=offered - taken)} if spare and taken < offered else {}


def _without_ended_init_containers(
    row: Allocation, tracked: TrackedContainer, siblings: Collection[TrackedContainer]
) -> dict[str, ContainerPlacement]:
    """The pod's entries by name, less as many stopped containers, oldest first, as its total has no room for."""
    entries = {each.name: each for each in row.containers}
    if not fits_total(tracked, siblings):  # no stopped container can explain that excess
        return entries
    present = {each.container.name for each in (tracked, *siblings)}
    spare = PLAIN_CONTAINER if _is_plain_request(row) else None
    absent = {
        name: 1000 * len(each.cpus)
        for name, each in entries.items()
        if each.cpus and each.kind is not ContainerKind.INIT and name not in present and name != spare
    }
    excess = sum(absent.values()) + sum(each.request for each in (tracked, *siblings)) - millicores(tracked.pod.totals)
    for name, size in absent.items():
        if excess > 0 and name not in row.awaited:
            del entries[name]
            excess -= size
    return entries


def _choose(
    ledger: AllocatorState,
    context: BookingContext,
    tracked: TrackedContainer,
    gpu_nodes: IdSet | None,
    before: Allocation,
    siblings: Allocation,
) -> ContainerPlacement | Unaligned:
    """New CPUs for the container. `siblings` is what stays of the pod's allocation, which was `before`."""
    if ledger.node is None:
        return Unaligned(Obstacle.AGENT_FAULT, str(ledger.node_problem))
    if gpu_nodes is None:
        return Unaligned(Obstacle.GPU_UNKNOWN, "the NUMA node of its GPU is unknown")
    if size_is_unknown(tracked.container.resources):
        return Unaligned(Obstacle.SIZE_UNKNOWN, "it asks for 256 CPUs or more, and has no quota that tells how many")
    node = ledger.node.with_pod(siblings.placed)
    in_use = IdSet.union(each.pin for each in context.containers if each.pin and each.slot != tracked.slot)
    node = replace(node, shared_cpus=node.shared_cpus - in_use)
    affinity = Affinity(
        reusable=before.placed.cpus,
        pod_nodes=context.machine.nodes_of(before.placed.cpus),
        gpu_nodes=gpu_nodes or (EMPTY if before.placed.cpus else pod_gpu_nodes(tracked, ledger)),
        pod_cpus=(millicores(tracked.pod.totals) - _shared_millicores(context.siblings(tracked))) // 1000,
        promised=tuple(_promises(ledger, context)),
    )
    chosen = choose(node, tracked, affinity)
    if isinstance(chosen, Unaligned) and affinity.pod_nodes and not siblings.placed.cpus:
        chosen = choose(node, tracked, replace(affinity, pod_nodes=EMPTY))  # only its past ties the pod to that node
    if isinstance(chosen, ContainerPlacement) and chosen.cpus == node.shared_cpus:
        chosen = Unaligned(Obstacle.NO_ROOM, "it would leave no CPU in the shared pool")
    return replace(chosen, free_cpus=node.free_cpus) if isinstance(chosen, Unaligned) else chosen


def _shared_millicores(containers: Collection[TrackedContainer]) -> int:
    return sum(each.request for each in containers if not each.exclusive_count)


def _promises(ledger: AllocatorState, context: BookingContext) -> Iterator[tuple[IdSet, int]]:
    """The CPUs that starting pods still need, by their NUMA nodes. Without it, two could pick a node that fits one."""
    for row in ledger.allocations:
        if row.pod and row.holder == NRI and context.unix_time - row.created_at < PROMISE_SECONDS:
            cpus = row.placed.cpus
            rest = row.request.effective_request.get(CPU, ZERO).milli - 1000 * len(cpus)
            if rest >= 1000 and (count := (rest - _shared_millicores(context.of_pod(row.pod))) // 1000) > 0:
                yield context.machine.nodes_of(cpus), count


def _stored(ledger: AllocatorState, row: Allocation) -> AllocatorState:
    """The ledger with that row, or without it if it holds nothing. It is the same object if nothing changes."""
    old = next((each for each in ledger.allocations if each.id == row.id), None)
    if not row.awaited and not any(each.cpus or each.devices or each.memory for each in row.containers):
        return ledger.without([row.id]) if old else ledger
    return ledger if row == old else ledger.with_placed([row])
