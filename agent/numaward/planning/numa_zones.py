"""A node's NUMA nodes as zones of resources: the LeastNUMANodes score, and the request that no one zone can hold."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from numaward.model.cluster.plan import Trap
from numaward.model.cluster.queues import to_quantity
from numaward.model.pod import CPU, Amounts, Pod, Qos
from numaward.placement.capacity import node_memory
from numaward.placement.policy import DEFAULT_MAX_NUMA_NODES
from numaward.placement.refusal import spelled
from numaward.placement.search import Budget
from numaward.placement.state import NodeState
from numaward.planning.hosts import Counts, counts

Zones = dict[int, dict[str, int]]  # what is available, by NUMA node

_UNKNOWN_DISTANCE = 255


def zones_of(node: NodeState) -> Zones:
    """The available resources of each NUMA node. Only what a manager hands out is ever taken from a zone."""
    setup = node.setup
    zones: Zones = {}
    for number, view in setup.view.nodes.items():
        whole = node_memory(view) if view.memory_bytes else {}
        cpus = view.cpus & node.free_cpus if setup.policy.static_cpus else view.cpus
        zones[number] = whole | {name: pool.get(number, 0) for name, pool in node.memory.free.items()}
        zones[number][CPU] = 1000 * len(cpus)
    for resource, devices in setup.devices.items():
        for device in devices:
            for zone in (zones[number] for number in device.numa_nodes if number in zones):
                zone[resource] = zone.get(resource, 0) + ((resource, device.id) not in node.held_devices)
    return zones


def least_numa_nodes(node: NodeState | None, pod: Pod) -> int:
    """The LeastNUMANodes score, as in scheduler-plugins' least_numa.go. Raises `BudgetExceeded`."""
    if pod.qos is not Qos.GUARANTEED:
        return 100
    if node is None or not node.setup.policy.static_cpus:
        return 0
    zones, setup = zones_of(node), node.setup
    widest, closest = 0, True
    for _, request in _units(pod, setup.policy.pod_scope):
        if not (found := _narrowest(zones, request, node)):
            return 0
        chosen, is_closest = found
        widest, closest = max(widest, len(chosen)), closest and is_closest
        for name, missing in request.items():
            for number in chosen:
                part = min(missing, zones[number][name])
                zones[number][name] -= part
                missing -= part
    # The agent's own policy allows any number of NUMA nodes, which would leave no step.
    limited = setup.release.faults.limits_numa_node_count
    step = 100 // (setup.policy.max_numa_nodes if limited else max(DEFAULT_MAX_NUMA_NODES, len(zones)))
    return 100 - widest * step + step // 2 * closest


def too_large(pod: Pod, nodes: Sequence[tuple[bool, Zones]]) -> Trap | None:
    """The warning for a pod that fits no one NUMA node of its eligible `nodes`, given as (pod scope, empty zones)."""
    faults = []
    for pod_scope, zones in nodes:
        fault = next(filter(None, (_excess(*unit, zones) for unit in _units(pod, pod_scope))), None)
        if fault is None:
            return None
        faults.append(fault)
    if not faults:
        return None
    return Trap(
        "too_large_for_numa_node",
        f"{min(faults)[1]}, so it would span NUMA nodes, or be refused under single-numa-node",
    )


def _excess(subject: str, request: Counts, zones: Zones) -> tuple[float, str] | None:
    """The factor by which the request exceeds the largest zone, and a sentence; None if a zone holds it."""
    listed = {name: size for name, size in request.items() if any(zone.get(name) for zone in zones.values())}
    if any(all(size <= zone.get(name, 0) for name, size in listed.items()) for zone in zones.values()):
        return None
    largest = {name: max(zone.get(name, 0) for zone in zones.values()) for name in listed}
    name = max(listed, key=lambda each: listed[each] / largest[each])
    if listed[name] <= largest[name]:
        return 1, f"no one NUMA node has all that {subject} asks for"
    asked, most = (spelled(name, to_quantity(name, size)) for size in (listed[name], largest[name]))
    return listed[name] / largest[name], f"{subject} asks for {asked} of {name}, and no NUMA node offers over {most}"


def _units(pod: Pod, pod_scope: bool) -> Iterator[tuple[str, Counts]]:
    """The requests that are each aligned as one: the pod's, or its containers'."""
    parts: Mapping[str, Amounts] = {f"container {each.name}": each.resources.requests for each in pod.containers}
    for subject, request in ({"the pod": pod.effective_request} if pod_scope or pod.resources else parts).items():
        yield subject, {name: size for name, size in counts(request).items() if size}


def _narrowest(zones: Zones, request: Counts, node: NodeState) -> tuple[tuple[int, ...], bool] | None:
    """The closest of the smallest sets that cover the request, and whether no set of that size is closer."""
    views, budget = node.setup.view.nodes, Budget()
    rows = {number: dict(zip(views, view.distances or (), strict=False)) for number, view in views.items()}

    def distance(members: tuple[int, ...]) -> int:
        budget.spend(len(members))
        return sum(rows[one].get(other, _UNKNOWN_DISTANCE) for one in members for other in members)

    def covers(members: tuple[int, ...]) -> bool:
        budget.spend()
        return all(sum(zones[number][name] for number in members) >= size for name, size in request.items())

    listing = [number for number, zone in zones.items() if request.keys() <= zone.keys()]
    richest = {name: sorted((zones[number][name] for number in listing), reverse=True) for name in request}
    for width in range(1, len(listing) + 1):
        within_reach = all(sum(richest[name][:width]) >= size for name, size in request.items())
        if within_reach and (fitting := list(filter(covers, combinations(listing, width)))):
            chosen = min(fitting, key=distance)
            return chosen, distance(chosen) == min(map(distance, combinations(zones, width)))
    return None
