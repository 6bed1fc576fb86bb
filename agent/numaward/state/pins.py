"""What diagnosis needs to know of placement, for commands and the running agent alike. Pure."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from numaward.model.decision import ContainerPlacement
from numaward.model.idset import EMPTY, IdSet
from numaward.model.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, SOCKET
from numaward.model.machine import Machine
from numaward.model.observation import ContainerKey, PlacementFacts
from numaward.placement.policy import CpuOption
from numaward.placement.state import NodeState
from numaward.state.decisions import DeviceOffer
from numaward.state.kubelet.node import KubeletState
from numaward.state.published import AllocatorState


def placement_facts(machine: Machine, kubelet: KubeletState | None, version: str | None) -> PlacementFacts:
    """The agent's own allocations are advice until they are applied, so only a kubelet's count."""
    if kubelet is None:
        return PlacementFacts(static_cpus=False, static_memory=False, assignments={})
    node = kubelet.node
    # A kubelet that tells nothing is taken to be static, which is safe for placement but is no fact.
    if not isinstance(node, NodeState) or (node.setup.policy.static_cpus and not kubelet.complete):
        return PlacementFacts(kubelet_version=version)
    policy, asked = node.setup.policy, kubelet.devices is DeviceOffer.KUBELET
    named = all(ref.namespace or not pod.containers for ref, pod in node.pods.items())
    assignments = _assignments(machine, node)
    return PlacementFacts(
        static_cpus=policy.static_cpus,
        static_memory=policy.static_memory,
        topology_policy=kubelet.settings.topology_policy,
        full_cores=CpuOption.FULL_CORES in policy.cpu_options,
        kubelet_version=version,
        assignments=assignments if named or asked or any(each.cpus for each in assignments.values()) else None,
        shared_cpus=node.shared_cpus if policy.static_cpus else None,
        devices_known=asked or (named and bool(node.held_devices)),
        source="/" + (SOCKET if asked else CPU_CHECKPOINT if policy.static_cpus else DEVICE_CHECKPOINT),
    )


def with_enforced(facts: PlacementFacts, state: AllocatorState, source: str) -> PlacementFacts:
    """Adds the pins that the agent has applied through NRI. The devices stay the kubelet's."""
    enforcement, node = state.enforcement, state.node
    if not (enforcement.active or enforcement.pins):
        return facts
    assignments = dict(facts.assignments or {})
    for key, pin in enforcement.pins.items():
        assignments[key] = replace(assignments.get(key, pin), cpus=pin.cpus, numa_nodes=pin.numa_nodes)
    return replace(
        facts,
        static_cpus=True,
        topology_policy=state.settings.topology_policy,
        full_cores=CpuOption.FULL_CORES in node.setup.policy.cpu_options if node else None,
        assignments=assignments,
        shared_cpus=None,  # advice that is not applied takes nothing from the pool in force
        by_nri=True,
        source=source,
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
        replace(device, numa_nodes=device.numa_nodes or homes.get(device.id.partition("::")[0].lower(), EMPTY))
        for device in container.devices
    )
    return replace(container, devices=tuple(devices))
