"""The kubelet's picture of a machine, from cAdvisor's `GetNodesInfo` and the CPU manager's `topology.Discover`.

On odd hardware it is not the kernel's: cAdvisor goes by raw ids where the kernel offers sibling lists, and walks
folders in the order of their names (`cpu10` before `cpu2`).
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Cpu, Machine, NumaNode

ASSUMED_MEMORY_BYTES = 64 << 30  # for a capture that gives no memory size at all


@dataclass(frozen=True)
class NodeView:
    cpus: IdSet
    memory_bytes: int  # huge pages included; 0 where the capture does not say
    huge_pages: Mapping[int, int]  # page size in bytes -> pages
    distances: tuple[int, ...] | None  # the `distance` file as written: by position, not by node id


@dataclass(frozen=True)
class KubeletView:
    nodes: Mapping[int, NodeView]  # every node, those without CPUs too; all groups ascend by id
    sockets: Mapping[int, IdSet]
    uncore_caches: Mapping[int, IdSet]
    cores: Mapping[int, IdSet]  # a core's id is its lowest CPU
    # The kubelet's own counts, which can exceed what the groups above hold.
    cpu_count: int
    core_count: int
    socket_count: int
    memory_bytes: int
    huge_pages: Mapping[int, int]  # of the whole machine


@dataclass(frozen=True)
class _Core:
    cpus: IdSet
    node: int
    socket: int
    uncore_cache: int


def kubelet_view(machine: Machine) -> KubeletView:
    nodes = machine.numa_nodes if machine.has_node_directory else _packages_as_nodes(machine)
    cores = [core for node in sorted(nodes, key=str) for core in _cores_of(nodes[node], machine)]
    core_of = {cpu: core for core in cores for cpu in core.cpus}  # a CPU that several nodes claim goes to the last
    node_cpus = _grouped((core.node, cpu) for cpu, core in core_of.items())
    return KubeletView(
        nodes={
            node.id: NodeView(node_cpus.get(node.id, EMPTY), node.memory_bytes or 0, node.huge_pages, node.distance_row)
            for node in nodes.values()
        },
        sockets=_grouped((core.socket, cpu) for cpu, core in core_of.items()),
        uncore_caches=_grouped((core.uncore_cache, cpu) for cpu, core in core_of.items()),
        cores=_grouped((core.cpus.lowest, cpu) for cpu, core in core_of.items()),
        cpu_count=sum(len(core.cpus) for core in cores) if machine.has_node_directory else len(machine.cpus),
        core_count=len(cores),
        socket_count=machine.cpuinfo_socket_count or _package_count(machine),
        memory_bytes=machine.memory_bytes or ASSUMED_MEMORY_BYTES,
        huge_pages=machine.huge_pages,
    )


def _packages_as_nodes(machine: Machine) -> dict[int, NumaNode]:
    """A node for each package, with its id (even -1) and no memory, for a machine without a node directory."""
    packages = _grouped((cpu.package_id, cpu.id) for cpu in machine.cpus.values() if cpu.package_id is not None)
    return {
        package: NumaNode(package, cpus, memory_bytes=None, huge_pages={}, distances=None, linked_cpus=cpus)
        for package, cpus in packages.items()
    }


def _cores_of(node: NumaNode, machine: Machine) -> Iterator[_Core]:
    """The node's cores: groups of its CPUs with the same package id and core id, as in cAdvisor's `getCoresInfo`."""
    threads_of: dict[tuple[int, int], list[Cpu]] = defaultdict(list)
    for cpu_id in sorted(node.linked_cpus & _taken_for_online(machine), key=str):
        cpu = machine.cpus[cpu_id]
        if cpu.package_id is not None and cpu.core_id is not None:
            threads_of[cpu.package_id, cpu.core_id].append(cpu)

    caches_known = True
    for (socket, _), threads in threads_of.items():
        # The first core with a gap in its cache files ends the reading of caches for the whole node.
        caches_known = caches_known and threads[0].caches_complete
        uncore = _uncore_cache(threads[0], node_size=len(threads_of) * len(threads)) if caches_known else None
        yield _Core(IdSet(cpu.id for cpu in threads), node.id, socket, socket if uncore is None else uncore)


def _uncore_cache(cpu: Cpu, node_size: int) -> int | None:
    """The id of the CPU's uncore cache, as in `addCacheInfo`. A cache as large as the node counts as the node's."""
    return next((cache.id for cache in cpu.outer_caches if len(cache.cpus) != node_size), None)


def _package_count(machine: Machine) -> int:
    return len({machine.cpus[cpu].package_id or 0 for cpu in _taken_for_online(machine)})


def _taken_for_online(machine: Machine) -> IdSet:
    present = IdSet(machine.cpus)
    return present if machine.online_list is None else present & machine.online_list


def _grouped(pairs: Iterable[tuple[int, int]]) -> dict[int, IdSet]:
    groups = defaultdict(list)
    for key, cpu in pairs:
        groups[key].append(cpu)
    return {key: IdSet(groups[key]) for key in sorted(groups)}
