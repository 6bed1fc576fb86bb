"""The kubelet's live state, rebuilt from what it tells. What it does not tell goes into `unchecked`. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from numaward.model.decision import PlacedPod, PluginDevice
from numaward.model.gaps import UNKNOWN_REQUESTS, Gap
from numaward.model.idset import EMPTY
from numaward.model.kubelet import KubeletFacts, minor_version
from numaward.model.machine import Machine
from numaward.model.settings import KubeletSettings, MemoryCheckpoint
from numaward.placement.memory_pools import checkpointed_pools
from numaward.placement.policy import StartupRefusal
from numaward.placement.releases import DEFAULT_RELEASE, RELEASES, release_of
from numaward.placement.startup import check_cpu_checkpoint, start_viewed_node
from numaward.placement.state import NodeState
from numaward.placement.view import kubelet_view
from numaward.state.agent import gpus_of, without_absent_gpus
from numaward.state.decisions import DeviceOffer
from numaward.state.kubelet.pods import ActivePods, active_pods, without_outdated
from numaward.state.kubelet.settings import settings_in_force


@dataclass(frozen=True)
class KubeletState:
    settings: KubeletSettings  # those taken to be in force
    node: NodeState | StartupRefusal
    devices: DeviceOffer
    complete: bool = False  # what pods hold of the CPUs could be read


def kubelet_state(machine: Machine, kubelet: KubeletFacts) -> KubeletState:
    view, release = kubelet_view(machine), release_of(kubelet.version and minor_version(kubelet.version))
    settings, settings_gaps = settings_in_force(view, kubelet, release)
    offer = DeviceOffer.KUBELET if kubelet.resources else DeviceOffer.GUESSED
    node = start_viewed_node(view, settings, devices_of(machine, kubelet), release)
    if isinstance(node, StartupRefusal):
        return KubeletState(settings, node, offer)

    kubelet = _with_usable_checkpoints(kubelet, node)
    active = active_pods(kubelet)
    node = _with_pods(without_absent_gpus(node, machine), active, kubelet.memory_checkpoint)
    if kubelet.resources:
        node, holding_gaps = _with_hidden_holdings(node, kubelet)
    else:
        holding_gaps = tuple(_unlisted_gaps(node, kubelet))
    unchecked = (
        *version_gaps(kubelet),
        *settings_gaps,
        *holding_gaps,
        *active.unchecked,
        *([UNKNOWN_REQUESTS] if node.pods or not (kubelet.resources or kubelet.census) else []),
        *node.unchecked,
    )
    complete = bool(kubelet.resources or kubelet.cpu_checkpoint)
    return KubeletState(settings, replace(node, unchecked=unchecked), offer, complete)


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
    if not kubelet.version or minor_version(kubelet.version) in RELEASES:
        return ()
    return (Gap("version_not_modelled", kubelet.version, DEFAULT_RELEASE.version),)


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


def _unlisted_gaps(node: NodeState, kubelet: KubeletFacts) -> Iterator[Gap]:
    """The gaps of a node whose PodResources socket gave no answer."""
    policy = node.setup.policy
    if unread := _unread(node, kubelet, devices=False):
        yield Gap("holdings_unknown", unread, kubelet.resources_problem)
    in_force = kubelet.census and kubelet.census.shared_cpus
    if policy.static_cpus and kubelet.cpu_checkpoint and in_force and in_force != node.shared_cpus:
        yield Gap("checkpoint_stale", str(node.shared_cpus), str(in_force))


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
        gaps.append(Gap("init_holdings_unknown", unread))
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


def _unread(node: NodeState, kubelet: KubeletFacts, *, cpus: bool = True, memory: bool = True, devices: bool) -> str:
    """The resources, among those asked about, that the kubelet hands out and no checkpoint accounts for."""
    policy = node.setup.policy
    kinds = {
        "CPUs": cpus and policy.static_cpus and not kubelet.cpu_checkpoint,
        "memory": memory and policy.static_memory and not kubelet.memory_checkpoint,
        "devices": devices and bool(node.setup.devices) and not kubelet.device_checkpoint,
    }
    names = [name for name, unread in kinds.items() if unread]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
