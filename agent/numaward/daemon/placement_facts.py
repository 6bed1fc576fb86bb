"""What diagnosis needs to know of placement, for commands and the running agent alike. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from numaward.daemon.ownership import KubeletFacts
from numaward.kubernetes.checkpoints import CPU_CHECKPOINT, DEVICE_CHECKPOINT
from numaward.kubernetes.kubelet_folder import SOCKET
from numaward.model.decision import ContainerPlacement
from numaward.model.idset import IdSet
from numaward.model.machine import Machine
from numaward.model.observation import ContainerKey, PlacementFacts
from numaward.placement.policy import CpuOption
from numaward.placement.startup import StartupRefusal
from numaward.placement.state import NodeState


def placement_facts(machine: Machine, kubelet: KubeletFacts, node: NodeState | StartupRefusal | None) -> PlacementFacts:
    """`node` is the kubelet's state. The agent's own allocations are advice until they are applied, and do not count."""
    if not kubelet.present:
        return PlacementFacts(static_cpus=False, static_memory=False, assignments={})
    if not isinstance(node, NodeState):
        return PlacementFacts(kubelet_version=kubelet.version)
    policy, settings = node.setup.policy, kubelet.settings
    told = bool(kubelet.resources or kubelet.cpu_checkpoint)
    pods_named = bool(kubelet.resources or kubelet.census)
    known = not policy.static_cpus or (told and pods_named)
    return PlacementFacts(
        static_cpus=policy.static_cpus if told or settings else None,
        static_memory=policy.static_memory if kubelet.resources or kubelet.memory_checkpoint or settings else None,
        topology_policy=settings.topology_policy if settings else None,
        full_cores=CpuOption.FULL_CORES in policy.cpu_options if settings else None,
        kubelet_version=kubelet.version,
        assignments=_assignments(machine, node) if known else None,
        devices_known=known and pods_named and bool(kubelet.resources or kubelet.device_checkpoint),
        source="/" + (SOCKET if kubelet.resources else CPU_CHECKPOINT if policy.static_cpus else DEVICE_CHECKPOINT),
    )


def _assignments(machine: Machine, node: NodeState) -> dict[ContainerKey, ContainerPlacement]:
    homes = {
        name.lower(): IdSet([device.numa_node])
        for device in machine.devices
        for name in (device.address, device.uuid, *device.mig_uuids)
        if name and device.numa_node is not None
    }
    return {
        (ref.namespace, ref.name, container.name): _located(container, homes)
        for ref, pod in node.pods.items()
        if ref.namespace
        for container in pod.containers
    }


def _located(container: ContainerPlacement, homes: Mapping[str, IdSet]) -> ContainerPlacement:
    """The id of a share of a time-sliced GPU is its UUID, `::` and a number."""
    if all(device.numa_nodes for device in container.devices):
        return container
    devices = (
        replace(device, numa_nodes=device.numa_nodes or homes.get(device.id.partition("::")[0].lower(), IdSet()))
        for device in container.devices
    )
    return replace(container, devices=tuple(devices))
