"""The managers' policies and options, checked as the kubelet checks them before it looks at the machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import StrEnum
from typing import TypeVar

from numaward.model.settings import KubeletSettings
from numaward.placement.gates import gate_is_on
from numaward.placement.releases import KubeletRelease, Stage, introduced_in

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


class PodLevel(StrEnum):
    """What the kubelet makes of a pod's `spec.resources` (KEP-2837)."""

    IGNORED = "ignored"
    REFUSED = "refused"
    SETS_QOS = "sets_qos"  # it decides the class and the pod's request, and containers are pinned all the same
    UNPINS = "unpins"  # the same, but the CPU and memory managers pass over the pod


class CpuOption(StrEnum):
    FULL_CORES = "full-pcpus-only"
    ACROSS_NUMA = "distribute-cpus-across-numa"
    ACROSS_CORES = "distribute-cpus-across-cores"
    BY_SOCKET = "align-by-socket"
    BY_UNCORE_CACHE = "prefer-align-cpus-by-uncorecache"
    STRICT_RESERVATION = "strict-cpu-reservation"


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
    pod_level: PodLevel
    empty_pod_level_counts: bool  # `spec.resources: {}` makes a pod BestEffort
    pod_level_managers: bool  # the managers align a pod's whole budget (KEP-5526), which is not modelled
    sidecars: bool


def read_policy(settings: KubeletSettings, release: KubeletRelease) -> Policy:
    """The policy, checked as in `NewStaticPolicyOptions` and `NewPolicyOptions`. Raises `StartupRefusal`."""
    _check_gates(settings, release)
    topology = _choose("topologyManagerPolicy", settings.topology_policy, {p.value: p for p in TopologyPolicy})
    static_cpus = _choose("cpuManagerPolicy", settings.cpu_policy, {"none": False, "static": True})
    # Without a topology policy the kubelet does not look at its options.
    options = {} if topology is TopologyPolicy.NONE else settings.topology_options
    _check_options("Topology", options, release.topology_options, settings, release)
    # Nor does it look at the memory policy while that manager's gate is off.
    memory = settings.memory_policy if gate_is_on("MemoryManager", settings, release) else "None"
    return Policy(
        static_cpus=static_cpus,
        static_memory=_choose("memoryManagerPolicy", memory, {"None": False, "Static": True}),
        topology=topology,
        pod_scope=_choose("topologyManagerScope", settings.topology_scope, {"container": False, "pod": True}),
        cpu_options=_cpu_options(settings, release, topology),
        prefer_closest=_is_on(PREFER_CLOSEST, options.get(PREFER_CLOSEST, "false")),
        max_numa_nodes=_max_numa_nodes(options.get(MAX_NUMA_NODES, str(DEFAULT_MAX_NUMA_NODES))),
        pod_level=_pod_level(settings, release),
        empty_pod_level_counts=not gate_is_on("PodLevelResourcesFixKubeletQOSClass", settings, release),
        pod_level_managers=gate_is_on("PodLevelResourceManagers", settings, release),
        sidecars=gate_is_on("SidecarContainers", settings, release),
    )


def with_inferred_option(settings: KubeletSettings, option: CpuOption, release: KubeletRelease) -> KubeletSettings:
    """Fits an option that was inferred from a running kubelet to its release: with its gate, or not at all."""
    if option not in settings.cpu_options:
        return settings
    if option not in release.cpu_options:
        return replace(settings, cpu_options={name: on for name, on in settings.cpu_options.items() if name != option})
    if release.cpu_options[option] is Stage.ALPHA:
        return replace(settings, feature_gates={**settings.feature_gates, "CPUManagerPolicyAlphaOptions": True})
    return settings


def _pod_level(settings: KubeletSettings, release: KubeletRelease) -> PodLevel:
    if gate_is_on("PodLevelResources", settings, release):
        return PodLevel.UNPINS if release.passes_over_pod_level else PodLevel.SETS_QOS
    return PodLevel.REFUSED if release.refuses_gated_pod_level else PodLevel.IGNORED


def _check_gates(settings: KubeletSettings, release: KubeletRelease) -> None:
    """Refuses a gate that is unknown, locked or without one that it needs, and options whose gate is off."""
    for gate, on in settings.feature_gates.items():
        if gate not in release.gates and (since := introduced_in(gate)):
            problem = f"kubelet {release.version} does not have the feature gate {gate}, which comes with {since}"
            raise StartupRefusal("bad_feature_gate", problem, "remove it")
        if release.gates.get(gate) is Stage.REMOVED:
            problem = f"kubelet {release.version} no longer has the feature gate {gate}"
            raise StartupRefusal("bad_feature_gate", problem, "remove it; the feature is always on")
        if release.gates.get(gate) is Stage.GA and not on:
            raise StartupRefusal("bad_feature_gate", f"the feature gate {gate} cannot be turned off", "remove it")
    for gate, needed in release.gate_needs.items():
        if gate_is_on(gate, settings, release) and not gate_is_on(needed, settings, release):
            problem = f"the feature gate {gate} is on, and needs {needed}"
            raise StartupRefusal("bad_feature_gate", problem, f"leave {needed} on, or set featureGates.{gate}: false")
    for manager, options in (("CPU", settings.cpu_options), ("Topology", settings.topology_options)):
        if options and not gate_is_on(gate := f"{manager}ManagerPolicyOptions", settings, release):
            problem = f"{manager.lower()}ManagerPolicyOptions need a feature gate"
            raise StartupRefusal("option_needs_gate", problem, f"set featureGates.{gate}: true")


def _cpu_options(settings: KubeletSettings, release: KubeletRelease, topology: TopologyPolicy) -> frozenset[CpuOption]:
    if settings.cpu_options and settings.cpu_policy != "static":
        problem = "cpuManagerPolicyOptions are set, but cpuManagerPolicy is none"
        raise StartupRefusal("options_without_static", problem, "set the policy to static, or remove the options")
    _check_options("CPU", settings.cpu_options, release.cpu_options, settings, release)
    options = frozenset(CpuOption(name) for name, value in settings.cpu_options.items() if _is_on(name, value))
    for first, second in _CONFLICTS:
        if {first, second} <= options:
            raise StartupRefusal("conflicting_options", f"{first} and {second} exclude each other", "remove one")
    if CpuOption.BY_SOCKET in options and topology is TopologyPolicy.SINGLE_NUMA_NODE:
        problem = f"{CpuOption.BY_SOCKET} does not go with {topology}"
        raise StartupRefusal("conflicting_options", problem, "remove the option, or use restricted")
    return options


def _check_options(
    manager: str,
    options: Mapping[str, str],
    known: Mapping[str, Stage],
    settings: KubeletSettings,
    release: KubeletRelease,
) -> None:
    """Refuses an option that is unknown or gated off, as `CheckPolicyOptionAvailable` does in both managers."""
    for name in options:
        if name not in known:
            problem = f'{manager.lower()}ManagerPolicyOptions has the unknown option "{name}"'
            raise StartupRefusal("unknown_option", problem, _instead_of(name, known, release))
        gate = f"{manager}ManagerPolicy{known[name]}Options"
        if known[name] is not Stage.GA and not gate_is_on(gate, settings, release):
            raise StartupRefusal("option_needs_gate", f"{name} needs a feature gate", f"set featureGates.{gate}: true")


def _instead_of(option: str, known: Mapping[str, Stage], release: KubeletRelease) -> str:
    if (since := introduced_in(option)) and since > release.version:
        return f"remove it, or upgrade the kubelet from {release.version} to {since} or later"
    near = get_close_matches(option, list(known), n=1)
    return f"did you mean {near[0]}?" if near else f"kubelet {release.version} has {', '.join(known)}"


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
