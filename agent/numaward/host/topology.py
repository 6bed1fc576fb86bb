"""Reads a machine's CPUs, caches and NUMA nodes from sysfs.

https://docs.kernel.org/admin-guide/cputopology.html
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace

from numaward.host.memory_nodes import with_memory_kinds
from numaward.host.numastat import parse_meminfo
from numaward.host.parse import numbered, read_list, read_number, read_set
from numaward.host.pci import read_devices
from numaward.host.root import Root
from numaward.model.errors import InputError
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import Cache, Cpu, Machine, NumaNode

CPU_FOLDER = "sys/devices/system/cpu"
NODE_FOLDER = "sys/devices/system/node"

_CACHE_FILES = {"id", "level", "type", "shared_cpu_map"}
_PAGE_SIZE = re.compile(r"hugepages-([1-9][0-9]{0,19})kB")
_PHYSICAL_ID = re.compile(r"^physical id\s*:\s*[0-9]+$", re.MULTILINE)
_MODEL_NAME = re.compile(r"^model name\s*: *(\S.*)$", re.MULTILINE)


def read_machine(root: Root) -> Machine:
    """The machine as its files describe it. NVML's answers are added by `host.nvml.facts.with_gpus`."""
    present = numbered(root, CPU_FOLDER, "cpu")
    online_list = read_list(root, f"{CPU_FOLDER}/online")
    online = online_list or IdSet(cpu for cpu in present if read_number(root, f"{CPU_FOLDER}/cpu{cpu}/online") != 0)
    if not online:
        raise InputError(f"{root.name}: {CPU_FOLDER} lists no online CPU; give a Linux machine's whole sys/")

    cpus = {cpu: _read_cpu(root, cpu) for cpu in present}
    nodes = _read_nodes(root, online)
    memory, _ = parse_meminfo(root.read("proc/meminfo"))
    memory = memory or sum(node.memory_bytes or 0 for node in nodes.values()) or None
    huge_pages = _huge_pages(root, "sys/kernel/mm/hugepages")
    caches = (cache.cpus for cpu in cpus.values() for cache in cpu.outer_caches if cache.level == 3)
    cpuinfo = root.read("proc/cpuinfo") or ""
    model = _MODEL_NAME.search(cpuinfo)
    return Machine(
        online_cpus=online,
        offline_cpus=present - online,
        isolated_cpus=read_list(root, f"{CPU_FOLDER}/isolated") or EMPTY,
        sockets=_disjoint((_socket_of(root, cpu, cpus, online) for cpu in online), online),
        cores=_disjoint((_core_of(root, cpu) for cpu in online), online),
        l3_caches=_disjoint(caches, online),
        numa_nodes=with_memory_kinds(root, nodes) or {0: NumaNode(0, online, memory, huge_pages, distances=None)},
        devices=read_devices(root, online, nodes),
        memory_bytes=memory,
        huge_pages=huge_pages,
        cpu_model=" ".join(model[1].split()) if model else None,
        cpus=cpus,
        online_list=online_list,
        has_node_directory=bool(nodes),
        cpuinfo_socket_count=len(set(_PHYSICAL_ID.findall(cpuinfo))),
    )


def _read_cpu(root: Root, cpu: int) -> Cpu:
    folder = f"{CPU_FOLDER}/cpu{cpu}"
    complete = root.exists(f"{folder}/cache")
    outer_caches = []
    for index in numbered(root, f"{folder}/cache", "index"):
        cache = f"{folder}/cache/index{index}"
        complete = complete and _CACHE_FILES.issubset(root.names(cache))
        level = read_number(root, f"{cache}/level") or 0
        if level >= 3:
            sharers = read_set(root, f"{cache}/shared_cpu_list", f"{cache}/shared_cpu_map") or EMPTY
            outer_caches.append(Cache(level, read_number(root, f"{cache}/id"), sharers))
    return Cpu(
        id=cpu,
        package_id=read_number(root, f"{folder}/topology/physical_package_id"),
        core_id=read_number(root, f"{folder}/topology/core_id"),
        outer_caches=tuple(outer_caches),
        caches_complete=complete,
    )


def _core_of(root: Root, cpu: int) -> IdSet:
    """The CPUs of this CPU's core. Core ids are no guide: they repeat, or differ between siblings."""
    return _siblings(root, cpu, "thread_siblings", "core_cpus") | IdSet([cpu])


def _socket_of(root: Root, cpu: int, cpus: Mapping[int, Cpu], online: IdSet) -> IdSet:
    if siblings := _siblings(root, cpu, "core_siblings", "package_cpus"):
        return siblings | IdSet([cpu])
    if cpu not in cpus:
        return online - IdSet(cpus)
    return IdSet(other.id for other in cpus.values() if other.package_id == cpus[cpu].package_id)


def _siblings(root: Root, cpu: int, *names: str) -> IdSet:
    for name in names:
        path = f"{CPU_FOLDER}/cpu{cpu}/topology/{name}"
        if siblings := read_set(root, f"{path}_list", path):
            return siblings
    return EMPTY


def _disjoint(groups: Iterable[IdSet], online: IdSet) -> tuple[IdSet, ...]:
    """The groups without overlaps. Each online CPU stays in the first group that names it."""
    kept, left = [], online
    for group in groups:
        if members := group & left:
            kept.append(members)
            left -= members
    return tuple(sorted(kept, key=lambda members: members.lowest))


def _read_nodes(root: Root, online: IdSet) -> dict[int, NumaNode]:
    ids = numbered(root, NODE_FOLDER, "node")
    nodes, unclaimed = {}, online
    for node_id in ids:
        node = _read_node(root, node_id, ids)
        # Faulty firmware can put a CPU in several nodes. The lowest keeps it, so that it is never counted twice.
        nodes[node_id] = replace(node, cpus=node.cpus & unclaimed)
        unclaimed -= node.cpus
    return nodes


def _read_node(root: Root, node_id: int, all_ids: IdSet) -> NumaNode:
    folder = f"{NODE_FOLDER}/node{node_id}"
    listed = read_set(root, f"{folder}/cpulist", f"{folder}/cpumap")
    links = numbered(root, folder, "cpu")
    reachable = IdSet(cpu for cpu in links if root.exists(f"{folder}/cpu{cpu}/topology"))
    row = _distance_row(root, f"{folder}/distance")
    return NumaNode(
        id=node_id,
        cpus=links if listed is None else listed,
        memory_bytes=parse_meminfo(root.read(f"{folder}/meminfo"))[0],
        huge_pages=_huge_pages(root, f"{folder}/hugepages"),
        distances=dict(zip(all_ids, row, strict=True)) if row and len(row) == len(all_ids) else None,
        distance_row=row,
        linked_cpus=reachable if links else listed or EMPTY,  # a capture may have dropped the links
    )


def _distance_row(root: Root, path: str) -> tuple[int, ...] | None:
    try:
        return tuple(map(int, (root.read(path) or "").split())) or None
    except ValueError:
        return None


def _huge_pages(root: Root, folder: str) -> dict[int, int]:
    pages = {}
    for match in filter(None, map(_PAGE_SIZE.fullmatch, root.names(folder))):
        count = read_number(root, f"{folder}/{match[0]}/nr_hugepages")
        if count is not None:
            pages[int(match[1]) << 10] = count
    return dict(sorted(pages.items()))
