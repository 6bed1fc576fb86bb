"""Keeps a pod's allocation as its containers come one at a time. Pure.

A container that stops keeps its CPUs in the ledger, for its restart. Nothing marks an init container, but the pod's
total gives it away: once a newcomer would take the pod past that, the stopped ones cannot all be coming back.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from numaward.enforcement.choosing import Leaning, as_pod, choose
from numaward.enforcement.containers import Live, Obstacle, Unaligned, millicores
from numaward.enforcement.gpus import container_gpu_nodes, pod_gpu_nodes
from numaward.model.allocation import Allocation, Holder, HolderKind
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.pod import CPU, ContainerKind, PodRef
from numaward.model.quantity import ZERO, Quantity
from numaward.state import allocation_rules as rules
from numaward.state.allocation_rules import PLAIN_CONTAINER
from numaward.state.published import AllocatorState

PROMISE_SECONDS = 600.0  # for the rest of a pod to pull its images

_NRI = Holder(HolderKind.NRI)
_UNKNOWN_GPU = Unaligned(Obstacle.GPU_UNKNOWN, "the NUMA node of its GPU is unknown")


@dataclass(frozen=True)
class Scene:
    machine: Machine
    live: Collection[Live]  # may include the container in question
    now: float  # Unix time
    new_id: Callable[[], str]


def book(state: AllocatorState, scene: Scene, live: Live) -> tuple[AllocatorState, IdSet | Unaligned]:
    """The state with this container in it, and the container's exclusive CPUs: none if it deserves none."""
    row = allocation_of(state, live.pod.ref)
    if row and row.holder.kind is HolderKind.CALLER and not live.in_pinnable_pod:
        row = None  # it stays advice
    if not row and not live.deserved:
        return state, EMPTY
    row = _bound(row, live) if row else _new_allocation(scene, live)
    name = live.container.name
    gpu_nodes = container_gpu_nodes(live, scene.machine, state) if live.deserved else EMPTY
    held = next((each.cpus or EMPTY for each in row.containers if each.name == name), None)
    siblings = _siblings(live, scene)
    spare = _spare(row)
    kept = _lasting([each for each in row.containers if each.name != name and each is not spare], row, live, siblings)
    if held is not None and _still_suits(held, live, gpu_nodes, scene.machine):
        # An init container may have ended unseen, or only after this one was booked.
        staying = (each for each in row.containers if each in kept or each is spare or each.name == name)
        containers = tuple(staying) if _fits_total(live, siblings) else row.containers
        return _stored(state, replace(row, containers=containers, awaited=row.awaited - {name})), held

    chosen: ContainerPlacement | Unaligned | None = None
    if live.deserved:
        leaning = Leaning(
            reusable=row.placed.cpus,
            pod_nodes=scene.machine.nodes_of(row.placed.cpus),
            gpu_nodes=gpu_nodes or (EMPTY if row.placed.cpus else pod_gpu_nodes(live, state)),
            pod_cpus=(millicores(live.pod.totals) - _fractions(siblings)) // 1000,
            promised=tuple(_promises(state, scene)),
        )
        others = replace(row, containers=tuple(kept))
        chosen = _UNKNOWN_GPU if gpu_nodes is None else _choose_beside(others, state, scene, live, leaning)
        if gpu_nodes is not None and isinstance(chosen, Unaligned) and leaning.pod_nodes and not others.placed.cpus:
            # Nothing but its past ties the pod to that node.
            chosen = _choose_beside(others, state, scene, live, replace(leaning, pod_nodes=EMPTY))
    cpus = EMPTY
    if isinstance(chosen, ContainerPlacement):
        kept.append(chosen)
        cpus = chosen.cpus or EMPTY
    awaited = row.awaited - {name}
    if spare and spare.name != name:
        left = (spare.cpus or EMPTY) - cpus
        if left and cpus <= (spare.cpus or EMPTY):
            kept.append(replace(spare, cpus=left))
        else:
            awaited -= {spare.name}
    state = _stored(state, replace(row, containers=tuple(kept), awaited=awaited))
    return state, chosen if isinstance(chosen, Unaligned) else cpus


def adopt(state: AllocatorState, scene: Scene, live: Live, cpus: IdSet) -> AllocatorState | None:
    """Record the CPUs that a container is found pinned to. None if they are not to be had."""
    found = allocation_of(state, live.pod.ref)
    row = _bound(found, live) if found else _new_allocation(scene, live)
    name = live.container.name
    if state.node is None or not cpus <= state.node.without_pod(row.request.ref).free_cpus:
        return None
    if any(cpus & other.pin for other in scene.live):
        return None
    kept = [each for each in row.containers if each.name != name and not cpus & (each.cpus or EMPTY)]
    placed = ContainerPlacement(name, cpus=cpus, numa_nodes=scene.machine.nodes_of(cpus))
    awaited = row.awaited & {each.name for each in kept}
    return _stored(state, replace(row, containers=(*kept, placed), awaited=awaited))


def crowded_out(live: Live, scene: Scene) -> set[str]:
    """The ids of its pinned siblings, if the pod's total has no room for them beside it. A resize leaves that stale."""
    siblings = _siblings(live, scene)
    crowded = live.pod.totals.shares and not _fits_total(live, siblings)
    return {each.container.id for each in siblings if crowded and each.pin}


def allocation_of(state: AllocatorState, pod: PodRef) -> Allocation | None:
    candidates = [each for each in rules.held_by(pod, state.allocations) if not each.holder.process]
    return max(candidates, key=lambda each: each.holder == _NRI, default=None)


def booked_cpus(state: AllocatorState, live: Live) -> IdSet:
    row = allocation_of(state, live.pod.ref) if live.in_pinnable_pod else None
    entries = row.containers if row and row.holder == _NRI else ()
    return next((each.cpus or EMPTY for each in entries if each.name == live.container.name), EMPTY)


def held_by_nri(state: AllocatorState) -> dict[str, str]:
    """Pod UIDs by allocation id."""
    return {each.id: each.pod.uid for each in state.allocations if each.pod and each.holder == _NRI}


def _new_allocation(scene: Scene, live: Live) -> Allocation:
    """Its request is the pod's totals, under the name of the first container to be pinned."""
    key, own, totals = scene.new_id(), live.container.resources, live.pod.totals
    cpu = Quantity(max(millicores(totals), millicores(own)))
    request = as_pod(replace(live.pod.ref, uid=key), live.container.name, cpu, totals.memory_limit or own.memory_limit)
    return Allocation(key, live.pod.ref, request, (), _NRI, scene.now, seen=True)


def _bound(row: Allocation, live: Live) -> Allocation:
    if row.holder == _NRI:
        return row
    awaited = frozenset(each.name for each in row.containers)
    return replace(row, pod=live.pod.ref, holder=_NRI, seen=True, expires_at=None, awaited=awaited)


def _still_suits(cpus: IdSet, live: Live, gpu_nodes: IdSet | None, machine: Machine) -> bool:
    if len(cpus) != live.deserved or not cpus <= machine.online_cpus:
        return False
    return cpus == live.pin or not gpu_nodes or machine.nodes_of(cpus) <= gpu_nodes


def _spare(row: Allocation) -> ContainerPlacement | None:
    """CPUs asked for without a manifest are the pod's, whatever its containers are called."""
    plain = len(row.request.containers) == 1 and PLAIN_CONTAINER in row.awaited
    return next((each for each in row.containers if plain and each.name == PLAIN_CONTAINER), None)


def _lasting(
    entries: list[ContainerPlacement], row: Allocation, live: Live, siblings: Collection[Live]
) -> list[ContainerPlacement]:
    """Without as many stopped containers, oldest first, as the pod's total has no room for."""
    counted = [each for each in entries if each.cpus and each.kind is not ContainerKind.INIT]
    load = 1000 * sum(len(each.cpus or EMPTY) for each in counted) + _fractions(siblings)
    excess = load + millicores(live.container.resources) - millicores(live.pod.totals)
    present = row.awaited | {each.container.name for each in siblings}
    for each in counted:
        if excess > 0 and each.name not in present:
            entries.remove(each)
            excess -= 1000 * len(each.cpus or EMPTY)
    return entries


def _fits_total(live: Live, siblings: Collection[Live]) -> bool:
    return sum(millicores(each.container.resources) for each in (live, *siblings)) <= millicores(live.pod.totals)


def _of_pod(pod: PodRef, scene: Scene) -> list[Live]:
    return [each for each in scene.live if each.pod.ref.uid == pod.uid]


def _siblings(live: Live, scene: Scene) -> list[Live]:
    return [each for each in _of_pod(live.pod.ref, scene) if each.container.name != live.container.name]


def _fractions(live: Collection[Live]) -> int:
    """The millicores of containers that need no CPUs of their own."""
    return sum(millicores(each.container.resources) for each in live if not each.deserved)


def _promises(state: AllocatorState, scene: Scene) -> Iterator[tuple[IdSet, int]]:
    """What pods that are still starting will need on their nodes. Without it, two could pick a node that fits one."""
    for row in state.allocations:
        if row.pod and row.holder == _NRI and scene.now - row.created_at < PROMISE_SECONDS:
            cpus = row.placed.cpus
            rest = row.request.effective_request.get(CPU, ZERO).milli - 1000 * len(cpus)
            if rest >= 1000 and (count := (rest - _fractions(_of_pod(row.pod, scene))) // 1000) > 0:
                yield scene.machine.nodes_of(cpus), count


def _choose_beside(
    others: Allocation, state: AllocatorState, scene: Scene, live: Live, leaning: Leaning
) -> ContainerPlacement | Unaligned:
    if state.node is None:
        return Unaligned(Obstacle.AGENT_FAULT, str(state.node_problem))
    node = state.node.with_pod(others.placed)
    in_use = IdSet.union(each.pin for each in scene.live if each.pin.bits and each.key != live.key)
    node = replace(node, shared_cpus=node.shared_cpus - in_use)
    chosen = choose(node, live, leaning)
    if isinstance(chosen, ContainerPlacement) and chosen.cpus == node.shared_cpus:
        return Unaligned(Obstacle.NO_ROOM, "it would leave no CPU in the shared pool")
    return chosen


def _stored(state: AllocatorState, row: Allocation) -> AllocatorState:
    if not row.awaited and not any(each.cpus or each.devices for each in row.containers):
        return state.without([row.id]) if any(each.id == row.id for each in state.allocations) else state
    return state if any(each.id == row.id and each == row for each in state.allocations) else state.with_placed([row])
