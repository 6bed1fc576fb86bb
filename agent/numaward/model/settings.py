"""The kubelet's settings that bear on placement, as configured. `placement.startup` judges them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from numaward.model.decision import MemoryBlock, PluginDevice
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import CPU, Amounts
from numaward.model.quantity import Quantity

DEFAULT_EVICTION_HARD = {
    "memory.available": "100Mi",
    "nodefs.available": "10%",
    "nodefs.inodesFree": "5%",
    "imagefs.available": "15%",
    "imagefs.inodesFree": "5%",
}


@dataclass(frozen=True)
class MemoryReservation:
    numa_node: int
    limits: Amounts


@dataclass(frozen=True)
class KubeletSettings:
    """The settings, with the kubelet's defaults. Names of policies and options are kept as written, even wrong ones."""

    cpu_policy: str = "none"
    cpu_options: Mapping[str, str] = field(default_factory=dict)
    memory_policy: str = "None"
    topology_policy: str = "none"
    topology_scope: str = "container"
    topology_options: Mapping[str, str] = field(default_factory=dict)
    reserved_cpus: IdSet = EMPTY
    kube_reserved: Amounts = field(default_factory=dict)
    system_reserved: Amounts = field(default_factory=dict)
    reserved_memory: tuple[MemoryReservation, ...] = ()
    kube_reserved_cgroup: str = ""
    system_reserved_cgroup: str = ""
    eviction_hard: Mapping[str, str] = field(default_factory=lambda: DEFAULT_EVICTION_HARD)
    merged_evictions: frozenset[str] = frozenset()  # the signals that only mergeDefaultEvictionSettings put there
    feature_gates: Mapping[str, bool] = field(default_factory=dict)
    max_pods: int = 110
    pods_per_core: int = 0
    cpu_cfs_quota: bool = True
    fail_cgroup_v1: bool | None = None  # None: the default of the kubelet's version


# What an agent that owns the CPUs uses without --policy, and what a bare machine archive is judged by.
DEFAULT_POLICY = KubeletSettings(
    cpu_policy="static",
    topology_policy="single-numa-node",
    topology_scope="pod",
    topology_options={"max-allowable-numa-nodes": "1024"},
    kube_reserved={CPU: Quantity.of(1)},
    max_pods=4096,
)


# Among a checkpoint's containers, this stands for the CPUs of a pod's own set that none of its containers has.
POD_POOL = "(pod)"


@dataclass(frozen=True)
class CpuCheckpoint:
    """The kubelet's `cpu_manager_state`."""

    policy: str
    shared_cpus: IdSet
    entries: Mapping[str, Mapping[str, IdSet]] = field(default_factory=dict)  # pod UID -> container -> CPUs
    checksum_holds: bool = True  # as the modelled kubelet computes it; other versions may differ

    @property
    def pinned_cpus(self) -> IdSet:
        return IdSet.union(cpus for containers in self.entries.values() for cpus in containers.values())

    @property
    def has_pod_pools(self) -> bool:
        return any(POD_POOL in containers for containers in self.entries.values())


@dataclass(frozen=True)
class MemoryTable:
    """Bytes of one resource on one NUMA node."""

    total: int  # of `memory`, huge pages included
    system_reserved: int
    allocatable: int
    free: int


@dataclass(frozen=True)
class MemoryNode:
    tables: Mapping[str, MemoryTable]  # by resource
    blocks: int  # how many touch it
    group: IdSet  # the nodes that it is bound to, itself included


@dataclass(frozen=True)
class MemoryCheckpoint:
    """The kubelet's `memory_manager_state`."""

    policy: str
    nodes: Mapping[int, MemoryNode] = field(default_factory=dict)
    entries: Mapping[str, Mapping[str, tuple[MemoryBlock, ...]]] = field(default_factory=dict)  # by UID and container


@dataclass(frozen=True)
class DeviceCheckpoint:
    """The device manager's `kubelet_internal_checkpoint`. It tells the NUMA nodes only of devices that are held."""

    entries: Mapping[str, Mapping[str, tuple[PluginDevice, ...]]] = field(default_factory=dict)  # by UID and container
