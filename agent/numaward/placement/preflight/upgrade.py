"""What a change of the kubelet's version does to a node on which the new version starts."""

from collections.abc import Iterator, Sequence

from numaward.model.pod import Pod
from numaward.model.preflight import Concern, PresentNode
from numaward.model.wording import some
from numaward.placement.admission import Admitted, admit
from numaward.placement.gates import QUOTA_GATE, gate_is_on
from numaward.placement.policy import CpuOption, PodLevel, TopologyPolicy
from numaward.placement.releases import release_of
from numaward.placement.startup import start_viewed_node
from numaward.placement.state import NodeSetup, NodeState

_POD_LEVEL_EFFECTS = {
    PodLevel.IGNORED: "are judged by their containers alone",
    PodLevel.REFUSED: "are refused",
    PodLevel.SETS_QOS: "take their QoS class from those, and can still be pinned",
    PodLevel.UNPINS: "get neither exclusive CPUs nor bound memory",
}


def upgrade_warnings(present: PresentNode, after: NodeState, pods: Sequence[Pod]) -> Iterator[Concern]:
    """The warnings for the empty node `after`. They compare the two versions under the same settings where they can."""
    new, release = after.setup, release_of(present.kubelet_version)
    attempts = (
        start_viewed_node(new.view, settings, present.devices, release)
        for settings in (new.settings, present.settings)
        if settings
    )
    before = next((each for each in attempts if isinstance(each, NodeState)), None)
    if before is None:
        return
    if losers := [pod.ref for pod in pods if _pins(before, pod) and _pins(after, pod) is False]:
        problem = f"kubelet {release.version} can pin {some(losers)}, and {new.release.version} would not"
        yield Concern("upgrade_unpins_pods", problem, "see each pod's pin_faults, and change it first")
    for change, way_out in _changes(before.setup, new):
        yield Concern("upgrade_changes_placement", f"with kubelet {new.release.version}, {change}", way_out)


def _pins(node: NodeState, pod: Pod) -> bool | None:
    """Whether the pod gets exclusive CPUs on the empty node. None if it is refused."""
    outcome = admit(node, pod)
    return bool(outcome.pod.cpus) if isinstance(outcome, Admitted) else None


def _changes(old: NodeSetup, new: NodeSetup) -> Iterator[tuple[str, str]]:
    """The differences between the releases that the new settings meet, each with what to do about it."""
    was, now, policy = old.release, new.release, new.policy
    pins = policy.static_cpus or policy.static_memory
    if old.policy.pod_level is not policy.pod_level and (pins or policy.pod_level is PodLevel.REFUSED):
        yield f"pods with spec.resources {_POD_LEVEL_EFFECTS[policy.pod_level]}", "look for such pods with --pods"
    if policy.static_memory and len(new.view.nodes) > 1 and was.guards_memory_groups != now.guards_memory_groups:
        fate = "refused" if now.guards_memory_groups else "admitted"
        change = f"a container is {fate} if its memory would span NUMA nodes that serve other sets of nodes"
        yield change, "keep each container's memory within one NUMA node"
    if CpuOption.BY_UNCORE_CACHE in policy.cpu_options and was.rounds_cache_cores_up != now.rounds_cache_cores_up:
        yield "a request for part of a core can get CPUs of other uncore caches than now", "ask for whole cores"
    loose = policy.topology is TopologyPolicy.BEST_EFFORT
    if loose and new.devices and was.hints_only_device_nodes != now.hints_only_device_nodes:
        yield "a pod with devices that cannot be aligned may land on other NUMA nodes", "try it with numaward simulate"
    lifted = gate_is_on(QUOTA_GATE, new.settings, now)
    if policy.static_cpus and new.settings.cpu_cfs_quota and lifted != gate_is_on(QUOTA_GATE, old.settings, was):
        if lifted:
            yield "containers with exclusive CPUs have no CFS quota", "expect no throttling counts from them"
        else:
            yield "containers with exclusive CPUs have a CFS quota", "watch them for throttling"
