"""Who pins on a node, and what to. This is the one maker of `PlacementFacts`, for commands and the agent alike."""

import functools
from collections.abc import Mapping
from dataclasses import replace

from numaward.model.allocation import NRI, Owner
from numaward.model.cgroups import CGROUP_TOP
from numaward.model.decision import ContainerPlacement, PluginDevice
from numaward.model.gaps import Unknown
from numaward.model.idset import EMPTY, IdSet
from numaward.model.kubelet import CPU_CHECKPOINT, DEVICE_CHECKPOINT, SOCKET
from numaward.model.machine import Machine
from numaward.model.observation import PlacementFacts
from numaward.model.pod import Qos
from numaward.model.samples import ContainerKey, NodeSample
from numaward.placement.gates import QUOTA_GATE, gate_is_on
from numaward.placement.policy import CpuOption
from numaward.placement.releases import release_of
from numaward.placement.state import NodeState
from numaward.state.decisions import DeviceOffer
from numaward.state.kubelet.changes import kubelet_lines
from numaward.state.kubelet.node import KubeletState
from numaward.state.published import AllocatorState


def placement_facts(state: AllocatorState, sample: NodeSample) -> PlacementFacts:
    """What the kubelet has pinned, and what has been pinned through NRI. A caller's allocation is only advice."""
    facts = _of_kubelet(sample.machine, state.kubelet, state.kubelet_version)
    if state.kubelet and state.kubelet_version:
        release = release_of(state.kubelet_version)
        on = gate_is_on(QUOTA_GATE, state.kubelet.settings, release)
        facts = replace(facts, has_quota_gate=QUOTA_GATE in release.gates, quota_gate_on=on)
    if state.static_kubelet or facts.static_cpus:
        return facts
    recorded = _recorded_pins(state, sample)
    pins = _visible_pins(sample) | recorded if facts.static_cpus is False else recorded
    if not (pins or state.enforcement.active):
        return facts
    assignments = dict(facts.assignments or {})
    for key, cpus in pins.items():
        known = assignments.get(key, ContainerPlacement(key[2]))  # with the devices, which stay the kubelet's
        assignments[key] = replace(known, cpus=cpus, numa_nodes=sample.machine.nodes_of(cpus))
    own = state.node.setup if state.node and state.owner is Owner.AGENT and (recorded or not pins) else None
    return replace(
        facts,
        static_cpus=True,
        topology_policy=own.settings.topology_policy if own else None,
        full_cores=CpuOption.FULL_CORES in own.policy.cpu_options if own else None,
        assignments=assignments,
        by_nri=True,
        source="the agent's ledger" if recorded or not pins else f"/{CGROUP_TOP}",
    )


def _recorded_pins(state: AllocatorState, sample: NodeSample) -> dict[ContainerKey, IdSet]:
    """The ledger's pins of containers that exist. Those of stopped ones are lent to the shared pool."""
    rows = {each.pod.uid: each for each in state.allocations if each.pod and each.holder == NRI}
    return {
        (pod.ref.namespace, pod.ref.name, entry.name): entry.cpus
        for pod in sample.pods
        if (row := rows.get(pod.ref.uid))
        for entry in row.containers
        if entry.cpus and any(each.name == entry.name for each in pod.containers)
    }


def _visible_pins(sample: NodeSample) -> dict[ContainerKey, IdSet]:
    """The pins that show without a ledger: a Guaranteed container's quota is lifted, and its pod's covers its CPUs."""
    return {
        (pod.ref.namespace, pod.ref.name, each.name): cpus
        for pod in sample.pods
        if pod.qos is Qos.GUARANTEED and pod.cgroup and pod.cgroup.quota
        for each in pod.containers
        if each.cgroup.unlimited and (cpus := each.cgroup.cpus) and cpus != sample.machine.online_cpus
        if len(cpus) <= pod.cgroup.quota.cores
    }


def _of_kubelet(machine: Machine, kubelet: KubeletState | None, version: str | None) -> PlacementFacts:
    if kubelet is None:
        return PlacementFacts(static_cpus=False, static_memory=False, assignments={})
    node, lines = kubelet.node, functools.cache(functools.partial(kubelet_lines, kubelet))
    # A kubelet that tells nothing is taken to be static, which is safe for placement but is no fact.
    if not isinstance(node, NodeState) or (node.setup.policy.static_cpus and not kubelet.complete):
        return PlacementFacts(kubelet_version=version, kubelet_lines=lines)
    policy, asked = node.setup.policy, kubelet.devices is DeviceOffer.KUBELET
    named = all(ref.namespace or not pod.containers for ref, pod in node.pods.items())
    assignments = _assignments(machine, node)
    for device, nodes in kubelet.claimed.items():
        key = device.pod.namespace, device.pod.name, device.container
        held = assignments.get(key, ContainerPlacement(device.container))
        assignments[key] = replace(held, devices=(*held.devices, PluginDevice(device.driver, device.name, nodes)))
    return PlacementFacts(
        static_cpus=policy.static_cpus,
        static_memory=policy.static_memory,
        topology_policy=None if Unknown.TOPOLOGY_POLICY in kubelet.unknowns else kubelet.settings.topology_policy,
        full_cores=CpuOption.FULL_CORES in policy.cpu_options,
        kubelet_version=version,
        assignments=assignments if named or asked or any(each.cpus for each in assignments.values()) else None,
        shared_cpus=node.shared_cpus if policy.static_cpus else None,
        reserved_cpus=node.setup.reserved_cpus,
        kubelet_lines=lines,
        devices_known=asked or (named and bool(node.held_devices)),
        claim_drivers=frozenset(device.driver for device in kubelet.claimed),
        source="/" + (SOCKET if asked else CPU_CHECKPOINT if policy.static_cpus else DEVICE_CHECKPOINT),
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
    """The container with its devices' NUMA nodes. A share of a time-sliced GPU has the id `UUID::NUMBER`."""
    if all(device.numa_nodes for device in container.devices):
        return container
    devices = (
        replace(device, numa_nodes=device.numa_nodes or homes.get(device.id.partition("::")[0].lower(), EMPTY))
        for device in container.devices
    )
    return replace(container, devices=tuple(devices))
