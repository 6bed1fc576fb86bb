"""The managers' policies and options, checked as the kubelet checks them before it looks at the machine."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from typing import TypeVar

from numaward.model.settings import KubeletSettings
from numaward.placement.releases import KubeletRelease, Stage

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


_TOPOLOGY_OPTIONS_GATE = "TopologyManagerPolicyOptions"
_POD_LEVEL_GATE = "PodLevelResources"
_ON = (Stage.BETA, Stage.GA)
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


def read_policy(settings: KubeletSettings, release: KubeletRelease) -> Policy:
    """The policy, checked as in `NewStaticPolicyOptions` and `NewPolicyOptions`. Raises `StartupRefusal`."""
    _check_gates(settings, release)
    topology = _choose("topologyManagerPolicy", settings.topology_policy, {p.value: p for p in TopologyPolicy})
    static_cpus = _choose("cpuManagerPolicy", settings.cpu_policy, {"none": False, "static": True})
    # Without a topology policy the kubelet does not look at its options.
    options = {} if topology is TopologyPolicy.NONE else settings.topology_options
    _check_options("Topology", options, release.topology_options, settings, release.version)
    return Policy(
        static_cpus=static_cpus,
        static_memory=_choose("memoryManagerPolicy", settings.memory_policy, {"None": False, "Static": True}),
        topology=topology,
        pod_scope=_choose("topologyManagerScope", settings.topology_scope, {"container": False, "pod": True}),
        cpu_options=_cpu_options(settings, release, topology),
        prefer_closest=_is_on(PREFER_CLOSEST, options.get(PREFER_CLOSEST, "false")),
        max_numa_nodes=_max_numa_nodes(options.get(MAX_NUMA_NODES, str(DEFAULT_MAX_NUMA_NODES))),
        pod_level_resources=settings.feature_gates.get(_POD_LEVEL_GATE, release.gates.get(_POD_LEVEL_GATE) in _ON),
    )


def _check_gates(settings: KubeletSettings, release: KubeletRelease) -> None:
    for gate, on in settings.feature_gates.items():
        if release.gates.get(gate) is Stage.REMOVED:
            problem = f"kubelet {release.version} no longer has the feature gate {gate}"
            raise StartupRefusal("bad_feature_gate", problem, "remove it; the feature is always on")
        if release.gates.get(gate) is Stage.GA and not on:
            raise StartupRefusal("bad_feature_gate", f"the feature gate {gate} cannot be turned off", "remove it")
        if gate == _TOPOLOGY_OPTIONS_GATE and not on and settings.topology_options:
            problem = "topologyManagerPolicyOptions need a feature gate"
            raise StartupRefusal("option_needs_gate", problem, f"set featureGates.{gate}: true")


def _cpu_options(settings: KubeletSettings, release: KubeletRelease, topology: TopologyPolicy) -> frozenset[CpuOption]:
    if settings.cpu_options and settings.cpu_policy != "static":
        problem = "cpuManagerPolicyOptions are set, but cpuManagerPolicy is none"
        raise StartupRefusal("options_without_static", problem, "set the policy to static, or remove the options")
    _check_options("CPU", settings.cpu_options, release.cpu_options, settings, release.version)
    options = frozenset(CpuOption(name) for name, value in settings.cpu_options.items() if _is_on(name, value))
    for first, second in _CONFLICTS:
        if {first, second} <= options:
            raise StartupRefusal("conflicting_options", f"{first} and {second} exclude each other", "remove one")
    if CpuOption.BY_SOCKET in options and topology is TopologyPolicy.SINGLE_NUMA_NODE:
        problem = f"{CpuOption.BY_SOCKET} does not go with {topology}"
        raise StartupRefusal("conflicting_options", problem, "remove the option, or use restricted")
    return options


def _check_options(
    manager: str, options: Mapping[str, str], known: Mapping[str, Stage], settings: KubeletSettings, version: str
) -> None:
    """Refuses an option that is unknown or gated off, as `CheckPolicyOptionAvailable` does in both managers."""
    for name in options:
        if name not in known:
            near = get_close_matches(name, list(known), n=1)
            way_out = f"did you mean {near[0]}?" if near else f"kubelet {version} has {', '.join(known)}"
            problem = f'{manager.lower()}ManagerPolicyOptions has the unknown option "{name}"'
            raise StartupRefusal("unknown_option", problem, way_out)
        stage = known[name]
        gate, default = f"{manager}ManagerPolicy{stage}Options", settings.feature_gates.get(f"All{stage}", stage in _ON)
        if stage is not Stage.GA and not settings.feature_gates.get(gate, default):
            raise StartupRefusal("option_needs_gate", f"{name} needs a feature gate", f"set featureGates.{gate}: true")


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
