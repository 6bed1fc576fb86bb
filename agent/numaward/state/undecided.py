"""Finds out whether what is unknown of a node could change a verdict. If so, the verdict is "cannot tell".

The pod is tried on the node as it might really be: at its strictest if the pod was admitted, and at its most
lenient if it was rejected. A verdict that holds there too stands, with the gap as a mere caveat.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product

from numaward.model.decision import UNDECIDED, Decision
from numaward.model.gaps import Gap, Unknown
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import CPU, MEMORY, Container, Pod
from numaward.model.quantity import Quantity
from numaward.placement.admission import admit
from numaward.placement.capacity import node_memory
from numaward.placement.explain.trials import under_settings
from numaward.placement.memory_pools import MemoryPools
from numaward.placement.policy import CpuOption, Policy, TopologyPolicy
from numaward.placement.search import BudgetExceeded
from numaward.placement.state import NodeState

# Above what GKE, EKS, AKS and OpenShift reserve by default.
_MOST_RESERVED_CPU_SHARE = 1 / 8
_MOST_RESERVED_MEMORY_SHARE = 1 / 4

_Variant = tuple[NodeState, str]  # and how it differs from what was assumed
_Variants = Callable[[NodeState], Iterator[_Variant]]


def settled(decision: Decision, node: NodeState, pod: Pod) -> Decision:
    """The decision, or `undecided` if it could be the opposite on the real node."""
    unmodelled = [gap for gap in decision.unchecked if gap.code == "pod_level_managers"]
    if unmodelled and pod.resources and decision.admitted:
        as_one = Pod(pod.ref, (Container("pod", pod.resources),), overhead=pod.overhead)
        if not (whole := admit(node, as_one).decision).admitted:
            risk = f"it may be admitted, but is rejected ({whole.reason}) if its whole budget is aligned"
            return _undecided(decision, risk, unmodelled, node.shared_cpus)
    gaps = [gap for gap in decision.unchecked if gap.unknowns]
    # Each gap is tried alone first, so that the message names only what matters.
    for blamed in [*([gap] for gap in gaps), *([gaps] if gaps[1:] else [])]:
        if doubt := _doubt(decision, node, pod, {unknown for gap in blamed for unknown in gap.unknowns}):
            return _undecided(decision, doubt, blamed, node.shared_cpus)
    return decision


def stricter_nodes(node: NodeState) -> Iterator[_Variant]:
    """The node as it might be for all that its gaps leave unknown, with the smallest differences first."""
    return _variants(node, {unknown for gap in node.unchecked for unknown in gap.unknowns}, _STRICTER)


def _doubt(decision: Decision, node: NodeState, pod: Pod, unknowns: Collection[Unknown]) -> str | None:
    for variant, difference in _variants(node, unknowns, _STRICTER if decision.admitted else _MORE_LENIENT):
        with suppress(BudgetExceeded):
            other = admit(variant, pod).decision
            if other.admitted == decision.admitted:
                continue
            if decision.admitted:
                return f"it may be admitted, but is rejected ({other.reason}) if {difference}"
            return f"it may be rejected ({decision.reason}), but is admitted if {difference}"
        return f"it is too costly to work out what happens if {difference}"
    return None


def _undecided(decision: Decision, doubt: str, blamed: list[Gap], shared_cpus: IdSet) -> Decision:
    missing = " ".join(f"{gap} {gap.cure}".strip() for gap in blamed)
    message = f"{doubt}. Not known: {missing.removesuffix('.')}"
    return Decision(False, shared_cpus, reason=UNDECIDED, message=message, unchecked=decision.unchecked)


def _variants(node: NodeState, unknowns: Collection[Unknown], table: dict[Unknown, _Variants]) -> Iterator[_Variant]:
    """The node with each unknown changed alone, and then with all of them changed together."""
    makers = [make for unknown, make in table.items() if unknown in unknowns]
    for make in makers:
        yield from make(node)
    together: list[_Variant] = [(node, "")]
    for make in makers if makers[1:] else ():
        together = [
            (variant, " and ".join(filter(None, (before, difference))))
            for base, before in together
            for variant, difference in list(make(base)) or [(base, "")]
        ]
    yield from (each for each in together if each[1])


def _with_policy(node: NodeState, policy: Policy) -> NodeState:
    return replace(node, setup=replace(node.setup, policy=policy))


def _strict_topologies(node: NodeState) -> Iterator[_Variant]:
    """The strict policies and options, but for those under which the pods that run here would have been refused."""
    setup, policy = node.setup, node.setup.policy
    pins = [each.cpus for pod in node.pods.values() for each in pod.containers if each.cpus]
    topologies = [TopologyPolicy.RESTRICTED]
    if all(len(setup.nodes_of(cpus)) == 1 for cpus in pins):
        topologies.insert(0, TopologyPolicy.SINGLE_NUMA_NODE)
    threads = setup.view.cpu_count // len(setup.view.cores)
    whole_cores = [False, True] if threads > 1 and all(len(cpus) % threads == 0 for cpus in pins) else [False]
    for full, pod_scope, topology in product(whole_cores, (False, True), [policy.topology, *topologies]):
        options = policy.cpu_options | {CpuOption.FULL_CORES} if full else policy.cpu_options
        changed = replace(policy, topology=topology, pod_scope=pod_scope, cpu_options=options)
        differences = {
            f"the topology policy is {topology}": topology is not policy.topology,
            f"its scope is {'pod' if pod_scope else 'container'}": pod_scope != policy.pod_scope,
            f"{CpuOption.FULL_CORES} is on": options != policy.cpu_options,
        }
        if changed != policy:
            yield _with_policy(node, changed), " and ".join(text for text, differs in differences.items() if differs)


def _no_topology(node: NodeState) -> Iterator[_Variant]:
    policy = node.setup.policy
    lenient = replace(policy, topology=TopologyPolicy.NONE, cpu_options=policy.cpu_options - {CpuOption.FULL_CORES})
    yield _with_policy(node, lenient), "the topology policy is none"


def _no_cpu_policy(node: NodeState) -> Iterator[_Variant]:
    yield _with_policy(node, replace(node.setup.policy, static_cpus=False)), "the CPU policy is none"


def _static_memory(node: NodeState) -> Iterator[_Variant]:
    pools: dict[str, dict[int, int]] = {}
    for node_id, numa_node in node.setup.view.nodes.items():
        for resource, size in node_memory(numa_node).items():
            pools.setdefault(resource, {})[node_id] = size
    bound = _with_policy(node, replace(node.setup.policy, static_memory=True))
    yield replace(bound, memory=MemoryPools(pools, pools)), "the memory policy is Static"


def _reserving(node: NodeState, cpus: Quantity, memory: int, difference: str) -> Iterator[_Variant]:
    settings = replace(node.setup.settings, kube_reserved={CPU: cpus, MEMORY: Quantity.of(memory)})
    if node.setup.policy.static_cpus and CpuOption.STRICT_RESERVATION not in node.setup.policy.cpu_options:
        settings = replace(settings, reserved_cpus=EMPTY)  # a list would outweigh the amount
    if restarted := under_settings(node, settings):
        yield restarted, difference


def _large_reservations(node: NodeState) -> Iterator[_Variant]:
    view = node.setup.view
    cpus = Quantity.of(max(1, int(view.cpu_count * _MOST_RESERVED_CPU_SHARE)))
    memory = 0 if node.setup.policy.static_memory else int(view.memory_bytes * _MOST_RESERVED_MEMORY_SHARE)
    return _reserving(node, cpus, memory, "the kubelet reserves much")


def _small_reservations(node: NodeState) -> Iterator[_Variant]:
    return _reserving(node, Quantity(1), 0, "the kubelet reserves little")


def _cpus_taken(node: NodeState) -> Iterator[_Variant]:
    yield replace(node, shared_cpus=node.shared_cpus - node.free_cpus), "other pods hold the CPUs"


def _memory_taken(node: NodeState) -> Iterator[_Variant]:
    free = {resource: dict.fromkeys(pool, 0) for resource, pool in node.memory.free.items()}
    yield replace(node, memory=replace(node.memory, free=free)), "other pods hold the memory"


def _devices_taken(node: NodeState) -> Iterator[_Variant]:
    devices = dict.fromkeys(node.setup.devices, ())
    yield replace(node, setup=replace(node.setup, devices=devices)), "other pods hold the devices"


def _rearranged(node: NodeState, choose: Callable[..., IdSet], difference: str) -> Iterator[_Variant]:
    """The node with as many CPUs held as now, each taken from the NUMA node that `choose` picks by its free CPUs."""
    setup = node.setup
    free = setup.pool_cpus - setup.reserved_cpus
    for _ in range(len(free) - len(node.free_cpus)):
        cpus = choose(
            (part for members in setup.node_cpus.values() if (part := members & free)), key=len, default=EMPTY
        )
        free -= IdSet(list(cpus)[-1:])
    yield replace(node, shared_cpus=(node.shared_cpus - node.free_cpus) | free), difference


# In this order: a change of reservations starts the node afresh, which would undo the others.
_STRICTER: dict[Unknown, _Variants] = {
    Unknown.RESERVATIONS: _large_reservations,
    Unknown.MEMORY_POLICY: _static_memory,
    Unknown.TOPOLOGY_POLICY: _strict_topologies,
    Unknown.POSITIONS: lambda node: _rearranged(node, max, "the other pods are spread over the NUMA nodes"),
    Unknown.HELD_CPUS: _cpus_taken,
    Unknown.HELD_MEMORY: _memory_taken,
    Unknown.HELD_DEVICES: _devices_taken,
}
_MORE_LENIENT: dict[Unknown, _Variants] = {
    Unknown.RESERVATIONS: _small_reservations,
    Unknown.CPU_POLICY: _no_cpu_policy,
    Unknown.TOPOLOGY_POLICY: _no_topology,
    Unknown.POSITIONS: lambda node: _rearranged(node, min, "the other pods are packed together"),
}
