"""A machine as its kernel describes it, with the kernel's own ids."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from numaward.model.idset import EMPTY, IdSet


@dataclass(frozen=True)
class Cache:
    level: int
    id: int | None
    cpus: IdSet  # as listed, so perhaps offline ones too


@dataclass(frozen=True)
class Cpu:
    """The raw ids of one `cpuN` folder. They may repeat, be sparse or be -1; only the kubelet's view relies on them."""

    id: int
    package_id: int | None
    core_id: int | None
    outer_caches: tuple[Cache, ...] = ()  # level 3 and beyond, in the kernel's order
    caches_complete: bool = False  # it has a cache folder, and every cache has an id, a level, a type and a mask


class NumaNodeKind(StrEnum):
    CPUS = "cpus"  # all the others have none
    GPU_MEMORY = "gpu_memory"
    CXL = "cxl"
    PERSISTENT_MEMORY = "persistent_memory"
    MEMORY_TIER = "memory_tier"  # the kernel ranks it below the CPUs' own memory
    MEMORY_ONLY = "memory_only"  # nothing says more
    EMPTY = "empty"


@dataclass(frozen=True)
class NumaNode:
    id: int
    cpus: IdSet  # online ones
    memory_bytes: int | None
    huge_pages: Mapping[int, int]  # page size in bytes -> pages
    distances: Mapping[int, int] | None  # by node id
    distance_row: tuple[int, ...] | None = None  # the `distance` file as written
    linked_cpus: IdSet = EMPTY  # those whose topology can be reached through the node's own `cpuN` links
    memory_kind: NumaNodeKind | None = None  # what sysfs or NVML says of a node without CPUs

    @property
    def kind(self) -> NumaNodeKind:
        if self.cpus:
            return NumaNodeKind.CPUS
        return NumaNodeKind.EMPTY if self.memory_bytes == 0 else self.memory_kind or NumaNodeKind.MEMORY_ONLY


class DeviceKind(StrEnum):
    GPU = "gpu"
    NIC = "nic"


class LocalitySource(StrEnum):
    """Who said which NUMA node a device is on."""

    SYSFS = "sysfs"
    NVML = "nvml"


@dataclass(frozen=True)
class Device:
    address: str  # PCI address, as sysfs spells it
    kind: DeviceKind
    numa_node: int | None
    vendor_id: int | None = None
    uuid: str | None = None  # from NVML
    numa_source: LocalitySource | None = None  # None exactly when the node is unknown
    near_cpus: IdSet | None = None
    interfaces: tuple[str, ...] = ()  # a NIC's network and InfiniBand names
    physical_function: str | None = None  # the address of an SR-IOV virtual function's parent
    # The rest is from NVML, like the UUID.
    model: str | None = None
    memory_node: int | None = None  # the NUMA node that the GPU's own memory is, as on Grace
    nvlink_peers: tuple[str, ...] = ()  # addresses of the GPUs that it is wired to directly
    nvswitch_links: int = 0
    mig_uuids: tuple[str, ...] = ()  # the MIG devices whose parent it is


@dataclass(frozen=True)
class Machine:
    online_cpus: IdSet
    offline_cpus: IdSet
    isolated_cpus: IdSet
    sockets: tuple[IdSet, ...]  # like cores and caches: of online CPUs, ordered by the lowest
    cores: tuple[IdSet, ...]
    l3_caches: tuple[IdSet, ...]
    numa_nodes: Mapping[int, NumaNode]  # a machine without a node directory is one node 0
    devices: tuple[Device, ...]
    memory_bytes: int | None = None
    huge_pages: Mapping[int, int] = field(default_factory=dict)  # page size in bytes -> pages
    cpu_model: str | None = None
    # Raw facts, from which the kubelet's view follows.
    cpus: Mapping[int, Cpu] = field(default_factory=dict)  # offline ones too
    online_list: IdSet | None = None  # `cpu/online`, where there is one
    has_node_directory: bool = True
    cpuinfo_socket_count: int = 0  # distinct `physical id` lines in /proc/cpuinfo

    def nodes_of(self, cpus: IdSet) -> IdSet:
        return IdSet(node.id for node in self.numa_nodes.values() if node.cpus & cpus)
