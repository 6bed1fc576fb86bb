"""A node as placement knows it: what is fixed when the kubelet starts, and what changes with each pod."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from numaward.model.allocation import Owner
from numaward.model.decision import ContainerPlacement, MemoryBlock, PlacedPod, PluginDevice
from numaward.model.gaps import Gap
from numaward.model.idset import IdSet
from numaward.model.pod import Amounts, ContainerKind, Pod, PodRef
from numaward.model.settings import KubeletSettings
from numaward.placement.cpu_packing import CpuPacker
from numaward.placement.memory_pools import MemoryPools
from numaward.placement.policy import Policy
from numaward.placement.releases import KubeletRelease
from numaward.placement.search import Budget, Distances
from numaward.placement.view import KubeletView


@dataclass(frozen=True)
class NodeSetup:
    view: KubeletView
    settings: KubeletSettings
    policy: Policy
    packer: CpuPacker = field(compare=False)
    reserved_cpus: IdSet
    pool_cpus: IdSet  # the shared pool of the empty node; empty under CPU policy `none`
    devices: Mapping[str, tuple[PluginDevice, ...]]  # by resource, in the plugin's order of preference
    allocatable: Amounts
    distances: Distances | None  # only under prefer-closest-numa-nodes
    release: KubeletRelease  # whose rules and faults apply
    owner: Owner  # who places the pods, and so whose restart a change of settings takes

    @cached_property
    def all_nodes(self) -> IdSet:
        return IdSet(self.view.nodes)

    @cached_property
    def node_cpus(self) -> Mapping[int, IdSet]:
        return {node_id: node.cpus for node_id, node in self.view.nodes.items() if node.cpus}

    def nodes_of(self, cpus: IdSet) -> IdSet:
        return IdSet(node for node, members in self.node_cpus.items() if members.bits & cpus.bits)


@dataclass(frozen=True)
class NodeState:
    setup: NodeSetup
    shared_cpus: IdSet
    memory: MemoryPools
    pods: Mapping[PodRef, PlacedPod] = field(default_factory=dict)
    unchecked: tuple[Gap, ...] = ()  # what is not known of this node; every decision repeats it

    @property
    def free_cpus(self) -> IdSet:
        """The CPUs that can still be given exclusively."""
        return self.shared_cpus - self.setup.reserved_cpus

    def free_cpus_by_node(self) -> dict[int, int]:
        free = self.free_cpus
        return {node_id: len(node.cpus & free) for node_id, node in self.setup.view.nodes.items()}

    @cached_property
    def held_devices(self) -> frozenset[tuple[str, str]]:
        return frozenset(
            (device.resource, device.id)
            for pod in self.pods.values()
            for container in pod.containers
            for device in container.devices
        )

    def free_devices(self, resource: str) -> list[PluginDevice]:
        return [each for each in self.setup.devices.get(resource, ()) if (resource, each.id) not in self.held_devices]

    def emptied(self) -> NodeState:
        pools = MemoryPools(self.memory.allocatable, self.memory.allocatable)
        return NodeState(self.setup, self.setup.pool_cpus, pools, unchecked=self.unchecked)

    def with_pod(self, pod: PlacedPod) -> NodeState:
        """Count a pod whose placement is already settled: one from the ledger, or one that the kubelet reports."""
        state = self.without_pod(pod.ref)
        return replace(
            state,
            pods={**state.pods, pod.ref: pod},
            shared_cpus=state.shared_cpus - pod.cpus,
            memory=state.memory.taking(lasting_memory(pod.containers)),
        )

    def without_pod(self, ref: PodRef) -> NodeState:
        pod = self.pods.get(ref)
        if pod is None:
            return self
        # A reserved CPU that the kubelet gave out by mistake joins its pool, even under strict-cpu-reservation.
        returned = (
            pod.cpus if self.setup.release.faults.returns_reserved_cpus_to_pool else pod.cpus & self.setup.pool_cpus
        )
        return replace(
            self,
            pods={other: placed for other, placed in self.pods.items() if other != ref},
            shared_cpus=self.shared_cpus | returned,
            memory=self.memory.returning(lasting_memory(pod.containers)),
        )


@dataclass(frozen=True)
class Draft:
    """A pod part-way through admission."""

    before: NodeState
    pod: Pod
    pinnable: bool  # Guaranteed, and without pod-level resources
    budget: Budget
    shared_cpus: IdSet
    memory: MemoryPools
    placed: tuple[ContainerPlacement, ...] = ()

    @property
    def setup(self) -> NodeSetup:
        return self.before.setup


def lasting_memory(containers: tuple[ContainerPlacement, ...]) -> Iterator[MemoryBlock]:
    """The memory blocks that outlast init containers. Their CPUs and devices return only when the pod ends."""
    return (block for each in containers if each.kind is not ContainerKind.INIT for block in each.memory)
