"""The cpuset and quota that each container should have, and whether its spec or its cgroup says otherwise."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from numaward.enforcement.containers import TrackedContainer, Unaligned
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Machine
from numaward.model.runtime import CpuUpdate
from numaward.state.published import AllocatorState

Booking = ContainerPlacement | Unaligned | None  # None: the container belongs in the shared pool


@dataclass(frozen=True, slots=True)
class InForce:
    """What a container's cgroup says, and its pod's. Limits are in millicores, and None is absent or unknown."""

    cpus: IdSet
    limit: int | None = None
    unlimited: bool = False  # known to have no quota
    pod_cpus: IdSet | None = None
    pod_limit: int | None = None


def shared_pool(ledger: AllocatorState, machine: Machine, containers: Iterable[TrackedContainer]) -> IdSet:
    """Every CPU that no pinned container and no `exec` process is using. It is never empty."""
    pins = IdSet.union(each.pin for each in containers)
    processes = IdSet.union(each.placed.cpus for each in ledger.allocations if each.holder.process)
    online = machine.online_cpus
    offered = ledger.node.setup.pool_cpus & online if ledger.node else online
    return offered - pins - processes or online - pins - processes or online


def with_booking(
    tracked: TrackedContainer, booking: Booking, machine: Machine, *, bind_memory: bool = False
) -> TrackedContainer:
    """The container with its new CPUs and memory nodes. `--bind-memory` never moves memory: it is set free instead."""
    placed = booking if isinstance(booking, ContainerPlacement) else ContainerPlacement(tracked.container.name)
    pin, mems = placed.cpus or EMPTY, tracked.mems
    if placed.mems:  # the Static memory policy
        mems = placed.mems
    elif bind_memory and not tracked.container.resources.mems:
        mems = machine.nodes_of(pin) & memory_nodes(machine)
    elif mems and not machine.nodes_of(pin) & mems:
        mems = memory_nodes(machine)
    return replace(tracked, pin=pin, mems=mems, unaligned=booking if isinstance(booking, Unaligned) else None)


def target(tracked: TrackedContainer, pool: IdSet) -> CpuUpdate:
    if tracked.pin:
        return CpuUpdate(tracked.id, tracked.pin, tracked.mems, lift_quota=True)
    return CpuUpdate(tracked.id, pool, tracked.mems, quota=tracked.unpinned_quota)


def spec_differs(tracked: TrackedContainer, wanted: CpuUpdate, machine: Machine) -> bool:
    spec = tracked.container.resources
    if (spec.cpus or machine.online_cpus) != wanted.cpus or (wanted.mems and wanted.mems != spec.mems):
        return True
    return (spec.quota or 0) > 0 if wanted.lift_quota else wanted.quota not in (None, spec.quota)


def cgroup_differs(wanted: CpuUpdate, found: InForce) -> bool:
    if wanted.lift_quota:
        return found.cpus != wanted.cpus or found.limit is not None
    reachable = wanted.cpus
    if found.pod_cpus:  # the kernel keeps a cpuset within its parent's, and takes all of that if none is left
        reachable = wanted.cpus & found.pod_cpus or found.pod_cpus
    return found.cpus != reachable or bool(wanted.quota and found.unlimited)


def memory_nodes(machine: Machine) -> IdSet:
    return IdSet(node.id for node in machine.numa_nodes.values() if node.memory_bytes != 0)
