"""The `static` CPU manager (KEP-3570): which containers get exclusive CPUs, their hints, and the CPUs themselves."""

import math

from numaward.model.decision import CauseCode, Hint
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import CPU, Container, ContainerKind
from numaward.model.quantity import ZERO
from numaward.placement.cpu_packing import CpuPacker
from numaward.placement.cpu_spreading import spread
from numaward.placement.demand import Demand, Need, SocketRule, Stock, fewest_nodes, tie
from numaward.placement.policy import CpuOption
from numaward.placement.refusal import SMT_ALIGNMENT_ERROR, UNEXPECTED_ADMISSION_ERROR, Refused, amount
from numaward.placement.search import Budget
from numaward.placement.state import Draft, NodeSetup


def demands(draft: Draft, container: Container | None) -> list[Demand]:
    """The CPU hints of one container, or of the whole pod, as in `generateCPUTopologyHints`."""
    count = (
        exclusive_count(draft, container) if container else draft.pod.peak(lambda each: exclusive_count(draft, each))
    )
    if not count:
        return []
    setup, reusable = draft.setup, _reusable(draft)
    # Reserved CPUs count towards the preferred width, although no pod can have them.
    everything = _stock(setup, IdSet.union(setup.node_cpus.values()))
    nodes = sum(everything)
    width = fewest_nodes([Need(CPU, count, everything)], nodes, draft.budget)
    need = Need(CPU, count, _stock(setup, draft.shared_cpus - setup.reserved_cpus | reusable))
    ties = tie(CPU, _stock(setup, reusable)) if reusable else ()
    return [Demand((need,), width, nodes, ties=ties, socket_rule=_socket_rule(setup, width))]


def assign(draft: Draft, container: Container, hint: Hint) -> IdSet | None:
    """The container's CPUs, from the hinted nodes first and then from any, as in `allocateCPUs`. Raises `Refused`."""
    count = exclusive_count(draft, container)
    if not count:
        return None
    setup = draft.setup
    if CpuOption.FULL_CORES in setup.policy.cpu_options:
        _check_whole_cores(draft, count)
    free = draft.shared_cpus - setup.reserved_cpus | _reusable(draft)
    near = free & _cpus_near(setup, hint.numa_nodes or EMPTY)
    taken = take(setup.packer, near, min(count, len(near)), draft.budget)
    if count - len(taken) > len(free - taken):
        message = f"needs {amount(CPU, count)} to itself, and the whole node has {len(free)} free"
        raise Refused(UNEXPECTED_ADMISSION_ERROR, CauseCode.INSUFFICIENT, CPU, message)
    return taken | take(setup.packer, free - taken, count - len(taken), draft.budget)


def take(packer: CpuPacker, free: IdSet, count: int, budget: Budget) -> IdSet:
    """`count` of the free CPUs, spread or packed, as in `takeByTopology`."""
    if count <= 0:
        return EMPTY
    if CpuOption.ACROSS_NUMA in packer.options:
        return IdSet.from_bits(spread(packer, free.bits, count, budget))
    return IdSet.from_bits(packer.pack(free.bits, count))


def exclusive_count(draft: Draft, container: Container) -> int:
    """The number of CPUs that the container gets to itself, as in `guaranteedCPUs`."""
    request = container.resources.requests.get(CPU, ZERO)
    return request.units if draft.setup.policy.static_cpus and draft.pinnable and request.is_whole else 0


def _reusable(draft: Draft) -> IdSet:
    """The CPUs of init containers that no later container has taken over, as in `updateCPUsToReuse`."""
    cpus = EMPTY
    for placed in draft.placed:
        if placed.cpus:
            cpus = cpus | placed.cpus if placed.kind is ContainerKind.INIT else cpus - placed.cpus
    return cpus


def _check_whole_cores(draft: Draft, count: int) -> None:
    """Raises the `SMTAlignmentError` of full-pcpus-only (KEP-2625). It checks only counts, so half cores can pass."""
    packer = draft.setup.packer
    if count % packer.threads_per_core:
        message = f"asks for {amount(CPU, count)}, and full-pcpus-only wants a multiple of {packer.threads_per_core}"
        raise Refused(SMT_ALIGNMENT_ERROR, CauseCode.PARTIAL_CORE, CPU, message)
    usable = (draft.shared_cpus.bits & ~packer.whole_cores_of(draft.setup.reserved_cpus.bits)).bit_count()
    if count > usable:
        message = f"needs {amount(CPU, count)}, and {usable} are free on cores without a reserved CPU (full-pcpus-only)"
        raise Refused(SMT_ALIGNMENT_ERROR, CauseCode.NO_WHOLE_CORES, CPU, message)


def _stock(setup: NodeSetup, cpus: IdSet) -> Stock:
    return {1 << node: (members.bits & cpus.bits).bit_count() for node, members in setup.node_cpus.items()}


def _cpus_near(setup: NodeSetup, nodes: IdSet) -> IdSet:
    """The CPUs of the hinted nodes, or of their sockets under align-by-socket, as in `getAlignedCPUs`."""
    cpus = IdSet.union(setup.node_cpus.get(node, EMPTY) for node in nodes)
    if CpuOption.BY_SOCKET in setup.policy.cpu_options:
        return IdSet.union(socket for socket in setup.view.sockets.values() if socket & cpus)
    return cpus


def _socket_rule(setup: NodeSetup, width: int) -> SocketRule | None:
    if CpuOption.BY_SOCKET not in setup.policy.cpu_options:
        return None
    nodes_per_socket = len(setup.node_cpus) // setup.view.socket_count
    sockets = tuple(setup.nodes_of(cpus).bits for cpus in setup.view.sockets.values())
    return SocketRule(math.ceil(width / nodes_per_socket), sockets)
