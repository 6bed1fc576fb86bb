"""What every container should have, and whether its spec or its cgroup says otherwise. Pure."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

from numaward.enforcement.containers import Live, Unaligned
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.runtime import CpuUpdate
from numaward.state.published import AllocatorState


@dataclass(frozen=True, slots=True)
class InForce:
    """What a container's cgroup says."""

    cpus: IdSet
    pod_cpus: IdSet | None  # the most that it can have
    unlimited: bool | None


def shared_pool(state: AllocatorState, machine: Machine, live: Iterable[Live]) -> IdSet:
    """All but what is in use: by a pinned container that exists, or a process. Never empty."""
    pins = IdSet.union([each.pin for each in live if each.pin.bits])
    processes = IdSet.union(each.placed.cpus for each in state.allocations if each.holder.process)
    online = machine.online_cpus
    offered = state.node.setup.pool_cpus & online if state.node else online
    return offered - pins - processes or online - pins - processes or online


def settled(live: Live, outcome: IdSet | Unaligned, machine: Machine, *, bind_memory: bool = False) -> Live:
    """The container with its new CPUs. Memory that was bound to its old ones is set free, never moved."""
    pin, unaligned = (EMPTY, outcome) if isinstance(outcome, Unaligned) else (outcome, None)
    mems = live.mems
    if bind_memory and not live.container.resources.mems:
        mems = machine.nodes_of(pin) & memory_nodes(machine)
    elif mems and not machine.nodes_of(pin) & mems:
        mems = memory_nodes(machine)
    return replace(live, pin=pin, mems=mems, unaligned=unaligned)


def target(live: Live, pool: IdSet) -> CpuUpdate:
    if live.pin:
        return CpuUpdate(live.container.id, live.pin, live.mems, lift_quota=True)
    return CpuUpdate(live.container.id, pool, live.mems, quota=live.own_quota)


def spec_differs(live: Live, wanted: CpuUpdate, machine: Machine) -> bool:
    spec = live.container.resources
    if (spec.cpus or machine.online_cpus) != wanted.cpus or (wanted.mems and wanted.mems != spec.mems):
        return True
    return (spec.quota or 0) > 0 if wanted.lift_quota else wanted.quota not in (None, spec.quota)


def drifted(wanted: CpuUpdate, found: InForce) -> bool:
    if wanted.lift_quota:
        return found.cpus != wanted.cpus or found.unlimited is False
    reachable = (wanted.cpus & found.pod_cpus or found.pod_cpus) if found.pod_cpus else wanted.cpus
    return found.cpus != reachable or bool(wanted.quota and found.unlimited)


def memory_nodes(machine: Machine) -> IdSet:
    return IdSet(node.id for node in machine.numa_nodes.values() if node.memory_bytes != 0)
