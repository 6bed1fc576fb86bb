"""Finds what the NUMA nodes without CPUs are. No one file tells, so each driver is asked about its own.

https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-bus-dax
https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-kernel-mm-memory-tiers
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from numaward.host.parse import numbered, read_list, read_number
from numaward.host.root import Root
from numaward.model.idset import EMPTY, IdSet
from numaward.model.machine import NumaNode, NumaNodeKind

_TIERS = "sys/devices/virtual/memory_tiering"
_DAX = "sys/bus/dax/devices"
_GPUS = "proc/driver/nvidia/gpus"
_GPU_NODE = re.compile(r"^Node:\s*([0-9]{1,5})$", re.MULTILINE)
# By a DAX device's real path. Firmware's `hmem` may be fast or slow, and so says nothing.
_DAX_KINDS = (
    ("/ndbus", NumaNodeKind.PERSISTENT_MEMORY),
    ("/ACPI0017", NumaNodeKind.CXL),
    ("/dax_region", NumaNodeKind.CXL),
)


def with_memory_kinds(root: Root, nodes: Mapping[int, NumaNode]) -> dict[int, NumaNode]:
    """The nodes, with what the files show of those without CPUs. NVML's word is added by `with_gpus`."""
    if all(node.cpus for node in nodes.values()):
        return dict(nodes)
    with_cpus = IdSet(node.id for node in nodes.values() if node.cpus)
    kinds = dict.fromkeys(_slower_nodes(root, with_cpus), NumaNodeKind.MEMORY_TIER)
    kinds |= dict(_dax_nodes(root)) | dict.fromkeys(_gpu_nodes(root), NumaNodeKind.GPU_MEMORY)
    return {key: node if node.cpus else replace(node, memory_kind=kinds.get(key)) for key, node in nodes.items()}


def _slower_nodes(root: Root, with_cpus: IdSet) -> IdSet:
    """The nodes in tiers below every CPU's own memory. A higher number is a slower tier."""
    numbers = numbered(root, _TIERS, "memory_tier")
    tiers = [read_list(root, f"{_TIERS}/memory_tier{number}/nodelist") or EMPTY for number in numbers]
    last = max((place for place, tier in enumerate(tiers) if tier & with_cpus), default=len(tiers))
    return IdSet.union(tiers[last + 1 :])


def _dax_nodes(root: Root) -> Iterator[tuple[int, NumaNodeKind]]:
    for name in root.names(_DAX):
        path = posixpath.normpath(posixpath.join(_DAX, root.link_target(f"{_DAX}/{name}") or name)).lstrip("/")
        kind = next((kind for mark, kind in _DAX_KINDS if mark in path), None)
        if kind and (node := read_number(root, f"{path}/target_node")) is not None:
            yield node, kind


def _gpu_nodes(root: Root) -> Iterator[int]:
    for name in root.names(_GPUS):
        yield from map(int, _GPU_NODE.findall(root.read(f"{_GPUS}/{name}/numa_status") or ""))
