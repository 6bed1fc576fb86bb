"""The kubelet's live state, rebuilt from what it tells. What it does not tell goes into `unchecked`. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from numaward.model.decision import ContainerPlacement, PlacedPod, PluginDevice
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap, Unknown
from numaward.model.idset import EMPTY, IdSet
from numaward.model.kubelet import ClaimedDevice, KubeletFacts, SettingsSource
from numaward.model.machine import Machine
from numaward.model.settings import KubeletSettings, MemoryCheckpoint
from numaward.placement.memory_pools import checkpointed_pools
from numaward.placement.policy import CpuOption, StartupRefusal, with_inferred_option
from numaward.placement.releases import release_of
from numaward.placement.startup import check_cpu_checkpoint, start_viewed_node
from numaward.placement.state import NodeState
from numaward.placement.view import kubelet_view
from numaward.state.agent import gpus_of, without_absent_gpus
from numaward.state.claims import inferred_node
from numaward.state.decisions import DeviceOffer
from numaward.state.kubelet.pods import ActivePods, active_pods, without_outdated
from numaward.state.kubelet.settings import settings_in_force

_RESOURCE_NAMES = {Unknown.HELD_CPUS: "CPUs", Unknown.HELD_MEMORY: "memory", Unknown.HELD_DEVICES: "devices"}


@dataclass(frozen=True)
class KubeletState:
    settings: KubeletSettings  # those taken to be in force
    node: NodeState | StartupRefusal
    devices: DeviceOffer
    complete: bool = False  # what pods hold of the CPUs could be read
    source: SettingsSource | None = None  # of the settings; None where they are only inferred
    unknowns: frozenset[Unknown] = frozenset()  # the settings among them that are assumed
    name: str = ""  # of its node, where that is known
    claimed: Mapping[ClaimedDevice, IdSet] = field(default_factory=dict)  # with its inferred NUMA node, if any


def kubelet_state(machine: Machine, kubelet: KubeletFacts) -> KubeletState:
    view, release = kubelet_view(machine), release_of(kubelet.version)
    settings, settings_gaps = settings_in_force(view, kubelet, release)
    if settings != kubelet.settings:
        settings = with_inferred_option(settings, CpuOption.STRICT_RESERVATION, release)
    offer = DeviceOffer.KUBELET if kubelet.resources else DeviceOffer.GUESSED
    node = start_viewed_node(view, settings, devices_of(machine, kubelet), release)
    source = None if settings_gaps else kubelet.settings_source
    unknowns = frozenset(unknown for gap in settings_gaps for unknown in gap.unknowns)
    claimed = {each: inferred_node(each, machine) for each in kubelet.resources.claimed} if kubelet.resources else {}
    state = KubeletState(settings, node, offer, False, source, unknowns, kubelet.node_name, claimed)
    if isinstance(node, StartupRefusal):
        return state

    kubelet = _with_usable_checkpoints(kubelet, node)
    active = active_pods(kubelet)
    node = _with_pods(without_absent_gpus(node, machine), active, kubelet.memory_checkpoint)
    if kubelet.resources:
        node, holding_gaps = _with_hidden_holdings(node, kubelet)
    else:
        node, holding_gaps = _with_pins_in_cgroups(node, kubelet)
        holding_gaps += tuple(_unlisted_gaps(node, kubelet))
    unchecked = (
        *settings_gaps,
        *holding_gaps,
        *active.unchecked,
        *([UNKNOWN_REQUESTS] if node.pods or not (kubelet.resources or kubelet.census) else []),
        *node.unchecked,
    )
    complete = bool(kubelet.resources or kubelet.cpu_checkpoint)
    return replace(state, node=replace(node, unchecked=unchecked), complete=complete)


def devices_of(machine: Machine, kubelet: KubeletFacts) -> tuple[PluginDevice, ...]:
    """The advertised devices, or else the machine's GPUs. A held GPU goes by the id that its plugin gave it."""
    if kubelet.resources:
        return kubelet.resources.allocatable.devices
    entries = kubelet.device_checkpoint.entries.values() if kubelet.device_checkpoint else ()
    held = list(dict.fromkeys(device for containers in entries for each in containers.values() for device in each))
    owners = {name: each.address for each in machine.devices for name in (each.address, each.uuid)}
    named = {owners[each.id]: each for each in held if each.id in owners}
    unmatched = [each for each in held if each.id not in owners]
    devices: list[PluginDevice] = []
    for gpu in gpus_of(machine):
        alike = (d for d in unmatched if d.resource == gpu.resource and d.numa_nodes in (gpu.numa_nodes, EMPTY))
        devices.append(named.get(gpu.id) or next((device for device in alike if device not in devices), gpu))
    return tuple(devices)


def version_gaps(kubelet: KubeletFacts) -> tuple[Gap, ...]:
    return release_of(kubelet.version).caveats if kubelet.version else ()


def _with_usable_checkpoints(kubelet: KubeletFacts, empty: NodeState) -> KubeletFacts:
    """The facts without any checkpoint that contradicts the settings, since no kubelet could be running on it."""
    kubelet = without_outdated(kubelet)
    cpus, memory = kubelet.cpu_checkpoint, kubelet.memory_checkpoint
    return replace(
        kubelet,
        cpu_checkpoint=cpus if cpus and not check_cpu_checkpoint(empty.setup, cpus, running=True) else None,
        memory_checkpoint=memory if memory and memory.nodes and empty.setup.policy.static_memory else None,
    )


def _with_pods(node: NodeState, active: ActivePods, checkpoint: MemoryCheckpoint | None) -> NodeState:
    for pod in active.pods:
        node = node.with_pod(pod)
    return replace(node, memory=checkpointed_pools(checkpoint).returning(active.stale_memory)) if checkpoint else node


def _with_pins_in_cgroups(node: NodeState, kubelet: KubeletFacts) -> tuple[NodeState, tuple[Gap, ...]]:
    """The node with the pins that cgroups show and no checkpoint does, for when the socket gave no answer."""
    census, setup, before = kubelet.census, node.setup, node
    if not census:
        return node, ()
    if not setup.policy.static_cpus:
        cpusets = [cpus for pod in census.pods for cpus in pod.cpusets.values()]
        apart = IdSet.union(cpus for cpus in cpusets if census.shared_cpus and not cpus & census.shared_cpus)
        return node, (Gap("pins_unexplained", str(apart)),) if apart and not kubelet.cpu_checkpoint else ()
    # A Guaranteed container in the shared pool has what the other shared ones have, and the reserved CPUs.
    never_pinned = census.shared_cpus or (setup.reserved_cpus & setup.pool_cpus)
    shown = IdSet.union(cpus for pod in census.pods for cpus in pod.cpusets.values())
    if not (kubelet.settings or kubelet.cpu_checkpoint or census.shared_cpus) and shown != setup.pool_cpus:
        never_pinned = EMPTY  # the reserved CPUs are only assumed, and lie among those that no such container has
    for seen in census.pods:
        pins = {name: cpus for name, cpus in seen.cpusets.items() if cpus < setup.pool_cpus and not cpus & never_pinned}
        placed = next((pod for ref, pod in node.pods.items() if ref.uid == seen.ref.uid), None)
        if placed and not IdSet.union(pins.values()) <= placed.cpus:
            containers = {each.name: each for each in placed.containers}
            for name, cpus in pins.items():
                containers[name] = replace(containers.get(name, ContainerPlacement(name)), cpus=cpus)
            node = node.with_pod(replace(placed, containers=tuple(containers.values())))
    if node is not before:  # a pod that moved may have freed CPUs that another has since taken
        node = replace(node, shared_cpus=node.shared_cpus - IdSet.union(pod.cpus for pod in node.pods.values()))
    if not kubelet.cpu_checkpoint:
        if census.shared_cpus and any(pod.guaranteed for pod in census.pods):  # init containers' CPUs show only here
            node = replace(node, shared_cpus=node.shared_cpus - (node.free_cpus - census.shared_cpus))
        held = node.shared_cpus != before.shared_cpus
        return node, (Gap("holdings_from_cgroups", detail=kubelet.resources_problem),) if held else ()
    in_force = census.shared_cpus or node.shared_cpus
    if node is before and in_force == node.shared_cpus:
        return node, ()
    return node, (Gap("checkpoint_stale", str(before.shared_cpus), str(in_force)),)


def _unlisted_gaps(node: NodeState, kubelet: KubeletFacts) -> Iterator[Gap]:
    """What pods may hold unseen on a node whose PodResources socket gave no answer."""
    census = kubelet.census
    guaranteed = [pod for pod in census.pods if pod.guaranteed] if census else []
    unread = _unread(
        node,
        kubelet,
        cpus=not census or not (census.shared_cpus or all(pod.cpusets or not pod.alive for pod in guaranteed)),
        memory=not census or bool(guaranteed),
        # Where the kubelet's folder can be read and has no device checkpoint, no device was ever given out.
        devices=(not census or bool(census.pods)) and not kubelet.cpu_checkpoint,
    )
    if unread and kubelet.supposed and not census:
        yield Gap("taken_as_empty")
    elif unread:
        yield Gap("holdings_unknown", _listed(unread), kubelet.resources_problem, unknowns=frozenset(unread))


def _with_hidden_holdings(node: NodeState, kubelet: KubeletFacts) -> tuple[NodeState, tuple[Gap, ...]]:
    """The node without the CPUs that init containers may hold, and the gaps that PodResources leaves.

    Without the CPU checkpoint, a shared container's cpuset shows the pool, up to 10 s late.
    """
    gaps = []
    with_init = _may_have_init_containers(list(node.pods.values()), kubelet)
    guaranteed = any(with_init.values())
    in_force = kubelet.census and kubelet.census.shared_cpus
    missing = node.free_cpus - in_force if in_force and not kubelet.cpu_checkpoint else EMPTY
    if missing and guaranteed:
        node = replace(node, shared_cpus=node.shared_cpus - missing)
    if missing:
        taken = "held by init containers" if guaranteed else "just freed"
        gaps.append(Gap("cpus_unaccounted", str(missing), taken))
    unread = _unread(node, kubelet, cpus=guaranteed and not missing, memory=guaranteed, devices=bool(with_init))
    if unread:
        gaps.append(Gap("init_holdings_unknown", _listed(unread)))
    spans = {block.numa_nodes for pod in node.pods.values() for each in pod.containers for block in each.memory}
    if not kubelet.memory_checkpoint and any(one & other for one in spans for other in spans - {one}):
        gaps.append(Gap("memory_split_unknown"))
    return node, tuple(gaps)


def _may_have_init_containers(pods: Sequence[PlacedPod], kubelet: KubeletFacts) -> dict[str, bool]:
    """The pods with logs of unlisted containers, or not seen at all, and whether each may be Guaranteed."""
    seen = {pod.ref.uid: pod for pod in kubelet.census.pods} if kubelet.census else {}
    return {
        str(pod.ref): not found or found.guaranteed
        for pod in pods
        if not (found := seen.get(pod.ref.uid)) or found.started != {each.name for each in pod.containers}
    }


def _unread(node: NodeState, kubelet: KubeletFacts, *, cpus: bool, memory: bool, devices: bool) -> list[Unknown]:
    """The resources, among those asked about, that the kubelet hands out and no checkpoint accounts for."""
    policy = node.setup.policy
    kinds = {
        Unknown.HELD_CPUS: cpus and policy.static_cpus and not kubelet.cpu_checkpoint,
        Unknown.HELD_MEMORY: memory and policy.static_memory and not kubelet.memory_checkpoint,
        Unknown.HELD_DEVICES: devices and bool(node.setup.devices) and not kubelet.device_checkpoint,
    }
    return [kind for kind, unread in kinds.items() if unread]


def _listed(unread: Sequence[Unknown]) -> str:
    names = [_RESOURCE_NAMES[kind] for kind in unread]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
