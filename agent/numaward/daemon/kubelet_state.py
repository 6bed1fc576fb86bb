"""The kubelet's live state, rebuilt from what it tells. What it does not tell goes into `unchecked`. Pure."""

from __future__ import annotations

from dataclasses import replace

from numaward.daemon.ownership import KubeletFacts
from numaward.model.machine import Machine
from numaward.model.podresources import Allocatable
from numaward.model.settings import DEFAULT_POLICY, KubeletSettings
from numaward.placement.startup import StartupRefusal, start_node
from numaward.placement.state import NodeState

_ASSUMED = KubeletSettings(cpu_policy="static", kube_reserved=DEFAULT_POLICY.kube_reserved)


def kubelet_state(machine: Machine, kubelet: KubeletFacts) -> tuple[KubeletSettings, NodeState | StartupRefusal]:
    """The settings taken to be in force, and the node under them."""
    unchecked: list[str] = []
    settings = kubelet.settings or _ASSUMED
    if not kubelet.settings:
        unchecked.append(
            f"The kubelet's topology policy, CPU options, memory policy and reservations: {kubelet.settings_problem}."
        )
    resources = kubelet.resources
    devices = resources.allocatable.devices if resources else ()
    node = start_node(machine, settings, devices)

    if not resources:
        unchecked.append(
            "The CPUs, memory and devices that running pods hold, and the kubelet's devices: "
            f"{kubelet.resources_problem}. The node is taken to be empty."
        )
    elif isinstance(node, StartupRefusal) or node.free_cpus != resources.allocatable.cpus:
        if kubelet.settings:
            unchecked.append(
                "The kubelet's settings: it offers other CPUs than its configuration says, so that may have been "
                "edited since it started."
            )
        settings = _offering(machine, settings, resources.allocatable)
        node = start_node(machine, settings, devices)
    if isinstance(node, StartupRefusal):
        return settings, node

    if resources and resources.pods:
        for pod in resources.pods:
            node = node.with_pod(pod)
        unchecked += [
            "The requests of the pods that run here, which the kubelet's OutOf checks add up: it does not tell them.",
            "CPUs, memory and devices that finished init containers still hold: the kubelet does not list them.",
        ]
    return settings, replace(node, unchecked=(*unchecked, *node.unchecked))


def _offering(machine: Machine, settings: KubeletSettings, allocatable: Allocatable) -> KubeletSettings:
    """The settings, corrected to offer exactly the CPUs that the kubelet does."""
    if not allocatable.cpus:
        return replace(settings, cpu_policy="none", cpu_options={})
    return replace(
        settings,
        cpu_policy="static",
        reserved_cpus=machine.online_cpus - allocatable.cpus,
        kube_reserved_cgroup="",  # the kubelet allows neither beside a list of reserved CPUs
        system_reserved_cgroup="",
    )
