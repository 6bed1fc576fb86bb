"""The kubelet releases that placement models. A difference between two releases is a field here, and nowhere else."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum


class Stage(StrEnum):
    """The maturity of a feature gate or of a policy option."""

    ALPHA = "Alpha"  # off by default
    BETA = "Beta"  # on by default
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
    cpu_options: Mapping[str, Stage]
    topology_options: Mapping[str, Stage]
    faults: Faults


V1_34 = KubeletRelease(
    version="1.34",
    gates={
        "PodLevelResources": Stage.BETA,
        "MemoryManager": Stage.GA,
        "CPUManagerPolicyOptions": Stage.GA,
        "SidecarContainers": Stage.GA,
        "CPUManager": Stage.REMOVED,
        "TopologyManager": Stage.REMOVED,
        "DevicePlugins": Stage.REMOVED,
        "KubeletPodResources": Stage.REMOVED,
        "KubeletPodResourcesGetAllocatable": Stage.REMOVED,
    },
    cpu_options={
        "full-pcpus-only": Stage.GA,
        "distribute-cpus-across-numa": Stage.BETA,
        "distribute-cpus-across-cores": Stage.ALPHA,
        "align-by-socket": Stage.ALPHA,
        "prefer-align-cpus-by-uncorecache": Stage.BETA,
        "strict-cpu-reservation": Stage.BETA,
    },
    topology_options={"prefer-closest-numa-nodes": Stage.GA, "max-allowable-numa-nodes": Stage.BETA},
    faults=Faults(
        limits_numa_node_count=True,
        crashes_on_large_numa_id=True,
        indexes_distances_by_id=True,
        assumes_average_unit_size=True,
        spread_hangs_on_half_cores=True,
        spread_overwrites_best_nodes=True,
        returns_reserved_cpus_to_pool=True,
        refusal_is_undone_inexactly=True,
        reserved_memory_wraps=True,
        crashes_on_missing_page_size=True,
    ),
)

RELEASES = {release.version: release for release in (V1_34,)}
DEFAULT_RELEASE = V1_34
AGENT_RELEASE = replace(V1_34, faults=Faults())  # the rules by which the agent itself places pods


def release_of(version: str | None) -> KubeletRelease:
    """The release of a minor version, or the default one where that version is unknown or not modelled."""
    return RELEASES.get(version or "", DEFAULT_RELEASE)
