"""Settings on which the kubelet starts, but which seldom do what was meant."""

from collections.abc import Iterator

from numaward.model.idset import IdSet
from numaward.model.preflight import Concern, SharedPool
from numaward.model.quantity import Quantity
from numaward.placement.policy import PREFER_CLOSEST, CpuOption, TopologyPolicy
from numaward.placement.state import NodeSetup, NodeState

# From about these sizes the real kubelet was timed at seconds a pod. Each further resource multiplies that.
_SLOW_NODE_COUNT = 16
_SLOW_COMBINATIONS = 10_000_000


def traps(node: NodeState, pool: SharedPool | None) -> Iterator[Concern]:
    """The warnings about the settings of the empty `node`."""
    setup = node.setup
    yield from _slow_admission(setup)
    yield from _split_cores(setup)
    for gap in node.unchecked:
        if gap.code == "sparse_nodes_crash":
            yield Concern("kubelet_may_crash", str(gap), f"remove {PREFER_CLOSEST}")
    if setup.policy.topology is not TopologyPolicy.NONE and not setup.policy.static_cpus:
        problem = f"{setup.policy.topology} aligns no CPUs, since cpuManagerPolicy is none"
        yield Concern("topology_without_static", problem, "set cpuManagerPolicy: static")
    if pool and (pool.requested > Quantity.of(len(pool.cpus)) or pool.cpus == pool.reserved_cpus):
        left = "only the reserved CPUs" if pool.cpus == pool.reserved_cpus else "less than they request"
        problem = f"pinned pods leave the others {left if pool.cpus else 'no CPU'}"
        yield Concern("shared_pool_small", problem, "pin fewer CPUs on this node")


def _slow_admission(setup: NodeSetup) -> Iterator[Concern]:
    policy, nodes = setup.policy, len(setup.view.nodes)
    kinds_of_memory = 1 + any(setup.view.huge_pages.values())
    resources = policy.static_cpus + policy.static_memory * kinds_of_memory + len(setup.devices)
    if policy.topology is TopologyPolicy.NONE or not resources:
        return
    if nodes >= _SLOW_NODE_COUNT:
        problem = f"the kubelet lists every set of the {nodes} NUMA nodes, which takes seconds a pod, or far longer"
        yield Concern("slow_admission", problem, "set fewer NUMA nodes in the firmware, or topologyManagerPolicy: none")
    elif policy.topology is not TopologyPolicy.SINGLE_NUMA_NODE and (2**nodes - 1) ** resources >= _SLOW_COMBINATIONS:
        problem = (
            f"under {policy.topology} on {nodes} NUMA nodes, the kubelet can take from seconds to minutes "
            f"over a pod that asks for {resources} aligned resources (CPUs, memory, huge pages, devices)"
        )
        yield Concern("slow_admission", problem, "use single-numa-node")


def _split_cores(setup: NodeSetup) -> Iterator[Concern]:
    whole = IdSet.from_bits(setup.packer.whole_cores_of(setup.reserved_cpus.bits))
    if CpuOption.FULL_CORES in setup.policy.cpu_options and (siblings := whole - setup.reserved_cpus):
        problem = (
            f"the reserved CPUs ({setup.reserved_cpus}) split cores, so {CpuOption.FULL_CORES} "
            f"does not count their siblings ({siblings}) as free"
        )
        yield Concern("reserved_cpus_split_cores", problem, f'reserve whole cores: reservedSystemCPUs: "{whole}"')
