"""The kubelet releases that placement models. A difference between two releases is a field here, and nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from enum import StrEnum

from numaward.model.gaps import Gap
from numaward.model.kubelet import minor_version


class Stage(StrEnum):
    """The maturity of a feature gate or of a policy option."""

    ALPHA = "Alpha"  # off by default
    BETA = "Beta"  # on by default
    BETA_OFF = "BetaOff"  # beta, but off by default
    UNLOCKED = "Unlocked"  # past beta and on by default, but it can still be turned off
    GA = "GA"  # always on
    REMOVED = "Removed"  # a gate that older guides still name, and at which the kubelet stops


@dataclass(frozen=True)
class Faults:
    """The kubelet's faults that placement repeats. Each comment names the upstream function that has the fault."""

    limits_numa_node_count: bool = False  # topologymanager.NewManager, KEP-4622
    crashes_on_large_numa_id: bool = False  # bitmask.NewBitMask, whose masks have 64 bits
    indexes_distances_by_id: bool = False  # NUMADistances.CalculateAverageFor: a row goes by position
    assumes_average_unit_size: bool = False  # cpuAccumulator.isCoreFree and isSocketFree
    spread_hangs_on_half_cores: bool = False  # takeByTopologyNUMADistributed
    spread_overwrites_best_nodes: bool = False  # cpuAccumulator.iterateCombinations reuses its slices
    returns_reserved_cpus_to_pool: bool = False  # staticPolicy.RemoveContainer in cpumanager
    refusal_is_undone_inexactly: bool = False  # staticPolicy.RemoveContainer in cpumanager and memorymanager
    reserved_memory_wraps: bool = False  # staticPolicy.getDefaultMachineState subtracts unsigned numbers
    crashes_on_missing_page_size: bool = False  # staticPolicy.calculateHints


@dataclass(frozen=True)
class KubeletRelease:
    version: str  # such as 1.34
    gates: Mapping[str, Stage]  # only those that bear on placement
    gate_needs: Mapping[str, str]  # a gate that is on stops the kubelet if the one that it needs is off
    cpu_options: Mapping[str, Stage]
    topology_options: Mapping[str, Stage]
    guards_memory_groups: bool  # memory may not span nodes of which one serves another set of nodes
    rounds_cache_cores_up: bool  # the rest of a request can take part of a core from one uncore cache
    passes_over_pod_level: bool  # the CPU and memory managers leave out a pod with pod-level resources
    refuses_gated_pod_level: bool  # such a pod is refused while its gate is off, and not merely misread
    merges_evictions: bool  # it knows mergeDefaultEvictionSettings
    hints_only_device_nodes: bool  # a device's hints range only over the NUMA nodes that have such devices
    fails_cgroup_v1: bool | None  # the default of failCgroupV1; None where there is no such setting
    faults: Faults
    caveats: tuple[Gap, ...] = ()  # why the real kubelet may differ; every answer repeats them


_OLDEST, _NEWEST_RECORDED, _NEWEST = 30, 34, 37

# Each entry gives a stage from that minor version on. Up to 1.34 they were seen by running the kubelets.
_History = Mapping[str, Mapping[int, Stage]]
_GATES: _History = {
    "CPUManager": {30: Stage.GA, 33: Stage.REMOVED},
    "CPUManagerPolicyOptions": {30: Stage.BETA, 33: Stage.GA},
    "CPUManagerPolicyAlphaOptions": {30: Stage.ALPHA},
    "CPUManagerPolicyBetaOptions": {30: Stage.BETA},
    "DisableCPUQuotaWithExclusiveCPUs": {33: Stage.BETA, 36: Stage.UNLOCKED, 37: Stage.GA},
    "MemoryManager": {30: Stage.BETA, 32: Stage.GA, 36: Stage.REMOVED},
    "TopologyManager": {30: Stage.REMOVED},
    "TopologyManagerPolicyOptions": {30: Stage.BETA, 32: Stage.UNLOCKED, 37: Stage.GA},
    "TopologyManagerPolicyAlphaOptions": {30: Stage.ALPHA},
    "TopologyManagerPolicyBetaOptions": {30: Stage.BETA},
    "DevicePlugins": {30: Stage.REMOVED},
    "DevicePluginCDIDevices": {30: Stage.BETA, 31: Stage.GA, 34: Stage.REMOVED},
    "DynamicResourceAllocation": {30: Stage.ALPHA, 32: Stage.BETA_OFF, 34: Stage.UNLOCKED, 35: Stage.GA},
    "KubeletPodResources": {30: Stage.REMOVED},
    "KubeletPodResourcesGetAllocatable": {30: Stage.REMOVED},
    "SidecarContainers": {30: Stage.BETA, 33: Stage.GA, 37: Stage.REMOVED},
    "InPlacePodVerticalScaling": {30: Stage.ALPHA, 33: Stage.BETA, 35: Stage.GA},
    "InPlacePodVerticalScalingExclusiveCPUs": {32: Stage.ALPHA},
    "InPlacePodVerticalScalingExclusiveMemory": {34: Stage.ALPHA},
    "InPlacePodLevelResourcesVerticalScaling": {35: Stage.ALPHA, 36: Stage.BETA},
    "PodLevelResources": {32: Stage.ALPHA, 34: Stage.BETA},
    "PodLevelResourceManagers": {36: Stage.ALPHA, 37: Stage.BETA_OFF},
    "PodLevelResourcesFixDefaulting": {37: Stage.BETA},
    "PodLevelResourcesFixKubeletQOSClass": {37: Stage.BETA},
}
_NEED_POD_LEVEL = (
    "InPlacePodLevelResourcesVerticalScaling",
    "PodLevelResourceManagers",
    "PodLevelResourcesFixDefaulting",
    "PodLevelResourcesFixKubeletQOSClass",
)
_CPU_OPTIONS: _History = {
    "full-pcpus-only": {30: Stage.BETA, 33: Stage.GA},
    "distribute-cpus-across-numa": {30: Stage.ALPHA, 33: Stage.BETA},
    "distribute-cpus-across-cores": {31: Stage.ALPHA},
    "align-by-socket": {30: Stage.ALPHA},
    "prefer-align-cpus-by-uncorecache": {32: Stage.ALPHA, 34: Stage.BETA, 36: Stage.GA},
    "strict-cpu-reservation": {32: Stage.ALPHA, 33: Stage.BETA, 35: Stage.GA},
}
_TOPOLOGY_OPTIONS: _History = {
    "prefer-closest-numa-nodes": {30: Stage.BETA, 32: Stage.GA},
    "max-allowable-numa-nodes": {31: Stage.BETA, 35: Stage.GA},
}


def _release(minor: int) -> KubeletRelease:
    def stages(history: _History) -> dict[str, Stage]:
        reached = {name: [since for since in steps if since <= minor] for name, steps in history.items()}
        return {name: history[name][max(versions)] for name, versions in reached.items() if versions}

    version, gates = f"1.{minor}", stages(_GATES)
    return KubeletRelease(
        version=version,
        gates=gates,
        gate_needs={gate: "PodLevelResources" for gate in _NEED_POD_LEVEL if gate in gates},
        cpu_options=stages(_CPU_OPTIONS),
        topology_options=stages(_TOPOLOGY_OPTIONS),
        guards_memory_groups=minor >= 32,
        rounds_cache_cores_up=minor >= 34,
        passes_over_pod_level=minor >= 34,
        refuses_gated_pod_level=minor >= 34,
        merges_evictions=minor >= 33,
        hints_only_device_nodes=minor >= 36,
        fails_cgroup_v1=minor >= 35 if minor >= 31 else None,
        faults=Faults(**{fault.name: True for fault in fields(Faults)}),
        caveats=(Gap("version_not_recorded", version),) if minor > _NEWEST_RECORDED else (),
    )


RELEASES = {release.version: release for release in map(_release, range(_OLDEST, _NEWEST + 1))}
V1_34 = RELEASES["1.34"]
DEFAULT_RELEASE = V1_34
AGENT_RELEASE = replace(V1_34, faults=Faults())  # the rules by which the agent itself places pods


def release_of(version: str | None) -> KubeletRelease:
    """The release of a version such as v1.31.4. Where another stands in for it, a caveat says so. Raises InputError."""
    if not version:
        return replace(DEFAULT_RELEASE, caveats=(Gap("version_unknown", DEFAULT_RELEASE.version),))
    major, minor = map(int, minor_version(version).split("."))
    _, nearest = min(max((major, minor), (1, _OLDEST)), (1, _NEWEST))
    release = RELEASES[f"1.{nearest}"]
    if (major, minor) == (1, nearest):
        return release
    return replace(release, caveats=(Gap("version_not_modelled", version, release.version), *release.caveats))


def introduced_in(name: str) -> str | None:
    """The first modelled version that has this gate or option. None for a name that is not in the tables."""
    steps = {**_GATES, **_CPU_OPTIONS, **_TOPOLOGY_OPTIONS}.get(name)
    return f"1.{min(steps)}" if steps else None
