"""The changes to the kubelet that diagnosis may advise, each completed and tried on this node as `preflight` would."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from numaward.model.observation import KubeletChange
from numaward.model.pod import CPU, MEMORY
from numaward.model.quantity import Quantity
from numaward.model.settings import KubeletSettings, MemoryReservation
from numaward.placement.capacity import reservation
from numaward.placement.explain.trials import under_settings
from numaward.placement.policy import DEFAULT_MAX_NUMA_NODES, MAX_NUMA_NODES, CpuOption, TopologyPolicy
from numaward.placement.state import NodeState
from numaward.state.kubelet.node import KubeletState


class _Edit(NamedTuple):
    settings: KubeletSettings
    lines: list[str]  # of a KubeletConfiguration


def kubelet_lines(kubelet: KubeletState, change: KubeletChange) -> tuple[str, ...] | None:
    """The lines that make the change. None unless the kubelet would start with them and keep its pinned pods."""
    node = kubelet.node
    if not (isinstance(node, NodeState) and kubelet.source):
        return None
    edit: _Edit | None = _Edit(node.setup.settings, [])
    for step in _STEPS[change]:
        edit = edit and step(edit, node)
    return tuple(edit.lines) if edit and edit.lines and under_settings(node, edit.settings) else None


def _static_cpus(edit: _Edit, node: NodeState) -> _Edit:
    settings = edit.settings
    if node.setup.policy.static_cpus:
        return edit
    lines = ["cpuManagerPolicy: static"]
    if not reservation(node.setup.view, settings)[CPU]:
        settings = replace(settings, kube_reserved={**settings.kube_reserved, CPU: Quantity.of(1)})
        lines.append(f"kubeReserved: {_flow(settings.kube_reserved)}")
    return _Edit(replace(settings, cpu_policy="static"), edit.lines + lines)


def _aligning(edit: _Edit, node: NodeState) -> _Edit | None:
    setup, settings = node.setup, edit.settings
    if len(setup.view.nodes) == 1 or setup.policy.topology in (
        TopologyPolicy.SINGLE_NUMA_NODE,
        TopologyPolicy.RESTRICTED,
    ):
        return edit
    # A restart admits the running pods again, so the policy must allow them to be where they are.
    if any(len(setup.nodes_of(each.cpus)) > 1 for pod in node.pods.values() for each in pod.containers if each.cpus):
        return None
    lines = [f"topologyManagerPolicy: {TopologyPolicy.SINGLE_NUMA_NODE}"]
    if len(setup.view.nodes) > max(DEFAULT_MAX_NUMA_NODES, setup.policy.max_numa_nodes):
        options = {**settings.topology_options, MAX_NUMA_NODES: str(len(setup.view.nodes))}
        settings = replace(settings, topology_options=options)
        lines.append(f"topologyManagerPolicyOptions: {_flow(options)}")
    return _Edit(replace(settings, topology_policy=TopologyPolicy.SINGLE_NUMA_NODE.value), edit.lines + lines)


def _whole_cores(edit: _Edit, node: NodeState) -> _Edit | None:
    threads = node.setup.view.cpu_count // len(node.setup.view.cores)
    if any(len(each.cpus) % threads for pod in node.pods.values() for each in pod.containers if each.cpus):
        return None  # those pods would be refused for ever
    options = {**edit.settings.cpu_options, CpuOption.FULL_CORES.value: "true"}
    return _Edit(replace(edit.settings, cpu_options=options), [f"cpuManagerPolicyOptions: {_flow(options)}"])


def _static_memory(edit: _Edit, node: NodeState) -> _Edit | None:
    """The kubelet demands that `reservedMemory` adds up to all that it keeps from pods, to the byte."""
    view = node.setup.view
    kept = reservation(view, edit.settings)[MEMORY]
    home = next((number for number, each in view.nodes.items() if each.cpus and each.memory_bytes > kept.units), None)
    if home is None or node.setup.policy.static_memory:
        return None
    settings = replace(
        edit.settings, memory_policy="Static", reserved_memory=(MemoryReservation(home, {MEMORY: kept}),)
    )
    lines = ["memoryManagerPolicy: Static", f'reservedMemory: [{{numaNode: {home}, limits: {{memory: "{kept}"}}}}]']
    return _Edit(settings, lines)


def _no_static_memory(edit: _Edit, node: NodeState) -> _Edit:
    return _Edit(replace(edit.settings, memory_policy="None"), ["memoryManagerPolicy: None"])


def _flow(mapping: Mapping[str, object]) -> str:
    return "{" + ", ".join(f'{key}: "{value}"' for key, value in mapping.items()) + "}"


_STEPS: dict[KubeletChange, tuple[Callable[[_Edit, NodeState], _Edit | None], ...]] = {
    KubeletChange.PIN: (_static_cpus, _aligning),
    KubeletChange.WHOLE_CORES: (_whole_cores,),
    KubeletChange.BIND_MEMORY: (_static_memory,),
    KubeletChange.UNBIND_MEMORY: (_no_static_memory,),
}
