"""The managers' policies and options, checked as the kubelet checks them before it looks at the machine."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import TypeVar

from numaward.model.settings import KubeletSettings

MODELLED_VERSION = "1.34"
DEFAULT_MAX_NUMA_NODES = 8
PREFER_CLOSEST = "prefer-closest-numa-nodes"
MAX_NUMA_NODES = "max-allowable-numa-nodes"


class StartupRefusal(Exception):
    """The kubelet would not start. `start_node` returns it rather than raising it."""

    def __init__(self, code: str, problem: str, way_out: str) -> None:
        self.code = code
        self.problem = problem
        self.way_out = way_out
        self.message = f"{problem}; {way_out}"
        super().__init__(self.message)


class TopologyPolicy(StrEnum):
    NONE = "none"
    BEST_EFFORT = "best-effort"
    RESTRICTED = "restricted"
    SINGLE_NUMA_NODE = "single-numa-node"


class CpuOption(StrEnum):
    FULL_CORES = "full-pcpus-only"
    ACROSS_NUMA = "distribute-cpus-across-numa"
    ACROSS_CORES = "distribute-cpus-across-cores"
    BY_SOCKET = "align-by-socket"
    BY_UNCORE_CACHE = "prefer-align-cpus-by-uncorecache"
    STRICT_RESERVATION = "strict-cpu-reservation"


_CPU_ALPHA, _CPU_BETA = "CPUManagerPolicyAlphaOptions", "CPUManagerPolicyBetaOptions"
_CPU_OPTION_GATES: Mapping[str, str | None] = {
    CpuOption.FULL_CORES: None,
    CpuOption.ACROSS_NUMA: _CPU_BETA,
    CpuOption.ACROSS_CORES: _CPU_ALPHA,
    CpuOption.BY_SOCKET: _CPU_ALPHA,
    CpuOption.BY_UNCORE_CACHE: _CPU_BETA,
    CpuOption.STRICT_RESERVATION: _CPU_BETA,
}
_TOPOLOGY_OPTION_GATES = {PREFER_CLOSEST: None, MAX_NUMA_NODES: "TopologyManagerPolicyBetaOptions"}
# Gates that older guides to placement still name. The kubelet stops at any gate that it does not know.
_REMOVED_GATES = (
    "CPUManager",
    "TopologyManager",
    "DevicePlugins",
    "KubeletPodResources",
    "KubeletPodResourcesGetAllocatable",
)
_LOCKED_GATES = ("MemoryManager", "CPUManagerPolicyOptions", "SidecarContainers")
_TOPOLOGY_OPTIONS_GATE = "TopologyManagerPolicyOptions"
_CONFLICTS = (
    (CpuOption.FULL_CORES, CpuOption.ACROSS_CORES),
    (CpuOption.ACROSS_NUMA, CpuOption.ACROSS_CORES),
    (CpuOption.BY_UNCORE_CACHE, CpuOption.ACROSS_CORES),
    (CpuOption.BY_UNCORE_CACHE, CpuOption.ACROSS_NUMA),
)
_TRUTH = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True) | dict.fromkeys(
    ("0", "f", "F", "false", "False", "FALSE"), False
)

_Choice = TypeVar("_Choice")


@dataclass(frozen=True)
class Policy:
    static_cpus: bool
    static_memory: bool
    topology: TopologyPolicy
    pod_scope: bool
    cpu_options: frozenset[CpuOption]
    prefer_closest: bool
    max_numa_nodes: int
    pod_level_resources: bool


def read_policy(settings: KubeletSettings) -> Policy:
    """Raises `StartupRefusal`."""
    _check_gates(settings)
    topology = _choose("topologyManagerPolicy", settings.topology_policy, {p.value: p for p in TopologyPolicy})
    static_cpus = _choose("cpuManagerPolicy", settings.cpu_policy, {"none": False, "static": True})
    # Without a topology policy the kubelet does not look at its options.
    options = {} if topology is TopologyPolicy.NONE else settings.topology_options
    _check_options("topologyManagerPolicyOptions", options, _TOPOLOGY_OPTION_GATES, settings)
    return Policy(
        static_cpus=static_cpus,
        static_memory=_choose("memoryManagerPolicy", settings.memory_policy, {"None": False, "Static": True}),
        topology=topology,
        pod_scope=_choose("topologyManagerScope", settings.topology_scope, {"container": False, "pod": True}),
        cpu_options=_cpu_options(settings, static_cpus, topology),
        prefer_closest=_is_on(PREFER_CLOSEST, options.get(PREFER_CLOSEST, "false")),
        max_numa_nodes=_max_numa_nodes(options.get(MAX_NUMA_NODES, str(DEFAULT_MAX_NUMA_NODES))),
        pod_level_resources=settings.feature_gates.get("PodLevelResources", True),
    )


def _check_gates(settings: KubeletSettings) -> None:
    for gate, on in settings.feature_gates.items():
        if gate in _REMOVED_GATES:
            problem = f"kubelet {MODELLED_VERSION} no longer has the feature gate {gate}"
            raise StartupRefusal("bad_feature_gate", problem, "remove it; the feature is always on")
        if gate in _LOCKED_GATES and not on:
            raise StartupRefusal("bad_feature_gate", f"the feature gate {gate} cannot be turned off", "remove it")
        if gate == _TOPOLOGY_OPTIONS_GATE and not on and settings.topology_options:
            problem = "topologyManagerPolicyOptions need a feature gate"
            raise StartupRefusal("option_needs_gate", problem, f"set featureGates.{gate}: true")


def _cpu_options(settings: KubeletSettings, static: bool, topology: TopologyPolicy) -> frozenset[CpuOption]:
    if settings.cpu_options and not static:
        problem = "cpuManagerPolicyOptions are set, but cpuManagerPolicy is none"
        raise StartupRefusal("options_without_static", problem, "set the policy to static, or remove the options")
    _check_options("cpuManagerPolicyOptions", settings.cpu_options, _CPU_OPTION_GATES, settings)
    options = frozenset(CpuOption(name) for name, value in settings.cpu_options.items() if _is_on(name, value))
    for first, second in _CONFLICTS:
        if {first, second} <= options:
            raise StartupRefusal("conflicting_options", f"{first} and {second} exclude each other", "remove one")
    if CpuOption.BY_SOCKET in options and topology is TopologyPolicy.SINGLE_NUMA_NODE:
        problem = f"{CpuOption.BY_SOCKET} does not go with {topology}"
        raise StartupRefusal("conflicting_options", problem, "remove the option, or use restricted")
    return options


def _check_options(
    field: str, options: Mapping[str, str], gates: Mapping[str, str | None], settings: KubeletSettings
) -> None:
    for name in options:
        if name not in gates:
            near = get_close_matches(name, list(gates), n=1)
            way_out = f"did you mean {near[0]}?" if near else f"kubelet {MODELLED_VERSION} has {', '.join(gates)}"
            raise StartupRefusal("unknown_option", f'{field} has the unknown option "{name}"', way_out)
        gate = gates[name]
        if gate and not settings.feature_gates.get(gate, _gate_default(gate, settings)):
            raise StartupRefusal("option_needs_gate", f"{name} needs a feature gate", f"set featureGates.{gate}: true")


def _gate_default(gate: str, settings: KubeletSettings) -> bool:
    alpha = gate == _CPU_ALPHA
    return settings.feature_gates.get("AllAlpha" if alpha else "AllBeta", not alpha)


def _choose(field: str, value: str, choices: Mapping[str, _Choice]) -> _Choice:
    if value not in choices:
        raise StartupRefusal("unknown_policy", f'{field} is "{value}"', f"write one of {', '.join(choices)}")
    return choices[value]


def _is_on(option: str, value: str) -> bool:
    if value not in _TRUTH:
        raise StartupRefusal("bad_option_value", f'the option {option} is "{value}"', 'write "true" or "false"')
    return _TRUTH[value]


def _max_numa_nodes(value: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,18}", value) or int(value) < DEFAULT_MAX_NUMA_NODES:
        way_out = f"write a whole number of at least {DEFAULT_MAX_NUMA_NODES}"
        raise StartupRefusal("bad_option_value", f'the option {MAX_NUMA_NODES} is "{value}"', way_out)
    return int(value)
