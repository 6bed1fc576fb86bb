"""What placement hands out, and its answer to one request."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from numaward.model.gaps import Gap
from numaward.model.idset import EMPTY, IdSet
from numaward.model.pod import CPU, PODS, Amounts, ContainerKind, PodRef, charged

UNDECIDED = "undecided"  # the `reason` where something unknown would change the verdict


@dataclass(frozen=True)
class PluginDevice:
    """A device as a device plugin advertises it."""

    resource: str
    id: str
    numa_nodes: IdSet = EMPTY  # empty: no locality


@dataclass(frozen=True)
class MemoryBlock:
    resource: str  # "memory" or "hugepages-<size>"
    size: int  # bytes, over all of the nodes together
    numa_nodes: IdSet


@dataclass(frozen=True)
class ContainerPlacement:
    name: str
    kind: ContainerKind = ContainerKind.APP
    cpus: IdSet | None = None  # exclusive CPUs; None in the shared pool
    memory: tuple[MemoryBlock, ...] = ()
    devices: tuple[PluginDevice, ...] = ()
    numa_nodes: IdSet | None = None  # where its exclusive CPUs, memory blocks and devices lie; None without any

    @property
    def mems(self) -> IdSet | None:
        return IdSet.union(block.numa_nodes for block in self.memory) or None


@dataclass(frozen=True)
class PlacedPod:
    ref: PodRef
    containers: tuple[ContainerPlacement, ...]
    requests: Amounts | None = None  # its effective request; None where only its assignments are known

    @property
    def cpus(self) -> IdSet:
        return IdSet.union(container.cpus for container in self.containers if container.cpus)

    @cached_property
    def charges(self) -> Mapping[str, int]:
        """What it takes of the node, in thousandths. Where its requests are not known, what it visibly holds."""
        if self.requests is not None:
            return {name: charged(name, size) for name, size in self.requests.items()} | {PODS: 1000}
        held = Counter({PODS: 1, CPU: len(self.cpus)})
        held.update(device.resource for device in {device for each in self.containers for device in each.devices})
        for block in (block for each in self.containers for block in each.memory):
            held[block.resource] += block.size
        return {name: 1000 * count for name, count in held.items()}


class CauseCode(StrEnum):
    INSUFFICIENT = "insufficient"  # the whole node has too little of the resource free
    FRAGMENTED = "fragmented"  # enough is free, but not on as few NUMA nodes as the policy demands
    TOO_WIDE = "too_wide"  # single-numa-node: more than any one node has, even when empty
    NO_COMMON_NODE = "no_common_node"  # each resource fits somewhere, but not on the same nodes
    MIXED_WIDTHS = "mixed_widths"  # the resources need different numbers of nodes
    TIED_TO_INIT = "tied_to_init"  # it must include the nodes of what an init container took
    MEMORY_GROUPS = "memory_groups"  # the nodes with free memory may not be combined
    NO_MEMORY_REQUEST = "no_memory_request"  # in a pod that its pod-level resources make Guaranteed
    PARTIAL_CORE = "partial_core"  # full-pcpus-only: not a whole number of cores
    NO_WHOLE_CORES = "no_whole_cores"  # full-pcpus-only: too few untouched cores
    FRACTIONAL_BYTES = "fractional_bytes"  # the memory manager cannot take part of a byte
    FEATURE_OFF = "feature_off"  # it uses something whose feature gate is off
    INVALID = "invalid"  # the API server would refuse the pod


@dataclass(frozen=True)
class Cause:
    code: CauseCode
    resource: str | None = None
    container: str | None = None  # None where the pod was judged as a whole


@dataclass(frozen=True)
class Decision:
    """The answer as users see it, in JSON and over gRPC."""

    admitted: bool
    shared_cpus: IdSet  # the pool afterwards
    containers: tuple[ContainerPlacement, ...] = ()
    reason: str | None = None  # the kubelet's word, such as TopologyAffinityError
    message: str | None = None
    cause: Cause | None = None
    unchecked: tuple[Gap, ...] = ()
    allocation_id: str | None = None
    enforced: bool = False


def invalid_pod(message: str, shared_cpus: IdSet) -> Decision:
    return Decision(False, shared_cpus, reason="invalid", message=message, cause=Cause(CauseCode.INVALID))


@dataclass(frozen=True)
class Hint:
    """NUMA nodes on which a request could be met."""

    numa_nodes: IdSet | None  # None: anywhere
    preferred: bool


@dataclass(frozen=True)
class ResourceHints:
    container: str | None  # None in pod scope
    resource: str
    hints: tuple[Hint, ...]  # narrowest first
    truncated: bool
