"""Chooses CPUs for one container, by the agent's policy, without seeing the rest of its pod."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from numaward.enforcement.containers import Obstacle, TrackedContainer, Unaligned
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import CPU, MEMORY, Container, Pod, PodRef, Resources
from numaward.model.quantity import Quantity
from numaward.placement.admission import Admitted, admit
from numaward.placement.policy import CpuOption, TopologyPolicy
from numaward.placement.search import Budget, BudgetExceeded
from numaward.placement.state import NodeState

_STEPS = 10_000  # every container operation on the node waits for the search


@dataclass(frozen=True)
class Affinity:
    """What ties a container to a place."""

    reusable: IdSet = EMPTY  # CPUs that its pod already had
    pod_nodes: IdSet = EMPTY  # where its pod's other CPUs are
    gpu_nodes: IdSet = EMPTY
    pod_cpus: int = 0  # how many exclusive CPUs its pod may come to need
    promised: Iterable[tuple[IdSet, int]] = ()  # nodes, and CPUs that other pods still expect there


def choose(node: NodeState, tracked: TrackedContainer, affinity: Affinity) -> ContainerPlacement | Unaligned:
    setup = node.setup
    node = replace(node, pods={})  # the kubelet has admitted it, so the OutOf checks are past
    if affinity.gpu_nodes:
        node = _within(node, _cpus_of(node, affinity.gpu_nodes))
    if affinity.reusable and isinstance(reused := _take(_within(node, affinity.reusable), tracked), ContainerPlacement):
        return reused
    if not setup.policy.pod_scope or setup.policy.topology is TopologyPolicy.NONE:
        return _take(node, tracked)
    nodes = affinity.pod_nodes
    if not nodes or (affinity.gpu_nodes and not affinity.gpu_nodes & nodes):
        step = setup.packer.threads_per_core if CpuOption.FULL_CORES in setup.policy.cpu_options else 1
        count = max(tracked.exclusive_count, 0 if nodes else affinity.pod_cpus // step * step)
        unpromised = _after_promises(node, affinity.promised)
        whole = _admit(unpromised, tracked, count, tracked.pod.totals.memory_limit)
        if isinstance(whole, Unaligned) and unpromised.shared_cpus != node.shared_cpus:
            # A promise is a guess: the pod's total may be that of an init container, which has finished.
            whole = _admit(node, tracked, count, tracked.pod.totals.memory_limit)
        alone = (count, tracked.pod.totals.memory_limit) == (
            tracked.exclusive_count,
            tracked.container.resources.memory_limit,
        )
        if alone or isinstance(whole, Unaligned):
            return whole
        nodes = whole.numa_nodes or EMPTY
    near = _take(_within(node, _cpus_of(node, nodes)), tracked)
    may_span = setup.policy.topology is not TopologyPolicy.SINGLE_NUMA_NODE
    return _take(node, tracked) if may_span and isinstance(near, Unaligned) else near


def as_pod(ref: PodRef, name: str, cpu: Quantity, memory_bytes: int | None) -> Pod:
    amounts = {CPU: cpu, MEMORY: Quantity.of(max(1, memory_bytes or 0))}
    return Pod(ref, (Container(name, Resources(amounts, amounts)),))


def _take(node: NodeState, tracked: TrackedContainer) -> ContainerPlacement | Unaligned:
    return _admit(node, tracked, tracked.exclusive_count, tracked.container.resources.memory_limit)


def _admit(
    node: NodeState, tracked: TrackedContainer, count: int, memory_bytes: int | None
) -> ContainerPlacement | Unaligned:
    try:
        outcome = admit(
            node, as_pod(tracked.pod.ref, tracked.container.name, Quantity.of(count), memory_bytes), Budget(_STEPS)
        )
    except BudgetExceeded:
        return Unaligned(Obstacle.AGENT_FAULT, "the search for its NUMA nodes would take too long")
    if isinstance(outcome, Admitted):
        return outcome.pod.containers[0]
    return Unaligned(Obstacle.NO_ROOM, str(outcome.decision.message))


def _after_promises(node: NodeState, promised: Iterable[tuple[IdSet, int]]) -> NodeState:
    for nodes, count in promised:
        kept = IdSet(list(node.free_cpus & _cpus_of(node, nodes))[-count:])
        node = replace(node, shared_cpus=node.shared_cpus - kept)
    return node


def _within(node: NodeState, cpus: IdSet) -> NodeState:
    return replace(node, shared_cpus=node.shared_cpus & cpus)


def _cpus_of(node: NodeState, nodes: IdSet) -> IdSet:
    return IdSet.union(node.setup.node_cpus.get(each, EMPTY) for each in nodes)
