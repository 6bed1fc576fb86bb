"""A machine as its kernel describes it, with the kernel's own ids."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from numaward.model.idset import IdSet


@dataclass(frozen=True)
class NumaNode:
    id: int
    cpus: IdSet  # online ones
    memory_bytes: int | None
    huge_pages: Mapping[int, int]  # page size in bytes -> pages
    distances: Mapping[int, int] | None  # by node id


class DeviceKind(StrEnum):
    GPU = "gpu"
    NIC = "nic"


@dataclass(frozen=True)
class Device:
    address: str  # PCI address, as sysfs spells it
    kind: DeviceKind
    numa_node: int | None
    vendor_id: int | None = None
    uuid: str | None = None  # from NVML


@dataclass(frozen=True)
class Machine:
    online_cpus: IdSet
    offline_cpus: IdSet
    isolated_cpus: IdSet
    sockets: tuple[IdSet, ...]
    cores: tuple[IdSet, ...]
    l3_caches: tuple[IdSet, ...]
    numa_nodes: Mapping[int, NumaNode]  # a machine without a node directory is one node 0
    devices: tuple[Device, ...]

    def nodes_of(self, cpus: IdSet) -> IdSet:
        return IdSet(node.id for node in self.numa_nodes.values() if node.cpus & cpus)
