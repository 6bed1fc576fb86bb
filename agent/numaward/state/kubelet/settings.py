"""The settings that the running kubelet has in force: its configuration, corrected by what it tells. Pure."""

from collections import Counter
from dataclasses import replace

from numaward.model.gaps import Gap, Unknown
from numaward.model.idset import IdSet
from numaward.model.kubelet import KubeletFacts, SettingsSource
from numaward.model.pod import CPU, Amounts, is_memory
from numaward.model.quantity import Quantity
from numaward.model.settings import DEFAULT_POLICY, KubeletSettings, MemoryReservation
from numaward.placement.capacity import node_memory
from numaward.placement.memory_pools import ByNode, checkpointed_pools
from numaward.placement.policy import CpuOption
from numaward.placement.releases import KubeletRelease
from numaward.placement.startup import start_viewed_node
from numaward.placement.state import NodeState
from numaward.placement.view import KubeletView

_ASSUMED = KubeletSettings(cpu_policy="static", kube_reserved=DEFAULT_POLICY.kube_reserved)
_RESERVATIONS = frozenset([Unknown.RESERVATIONS])


def settings_in_force(
    view: KubeletView, kubelet: KubeletFacts, release: KubeletRelease
) -> tuple[KubeletSettings, tuple[Gap, ...]]:
    """The settings, and what is not known of them. Where the node contradicts its configuration, the node counts."""
    settings, gaps = _by_policy(view, kubelet, release)
    node = start_viewed_node(view, settings, (), release)
    if not isinstance(node, NodeState):
        if not (kubelet.settings and kubelet.settings_source is SettingsSource.FILES and _is_running(kubelet)):
            return settings, gaps
        # No kubelet starts with these files, so the one that runs has other settings.
        settings = _inferred(view, kubelet, _ASSUMED)
        gaps = (Gap("settings_outdated", _witness(kubelet), unknowns=_unobserved(kubelet)),)
        node = start_viewed_node(view, settings, (), release)
    if isinstance(node, NodeState) and (fitted := _reserving_no_pins(node, kubelet, settings)):
        return fitted, gaps or (Gap("settings_outdated", _witness(kubelet), unknowns=_RESERVATIONS),)
    return settings, gaps


def _is_running(kubelet: KubeletFacts) -> bool:
    pinned = kubelet.cpu_checkpoint.entries if kubelet.cpu_checkpoint else {}
    pods = kubelet.census.pods if kubelet.census else ()
    return bool(kubelet.resources) or any(pod.alive and pod.ref.uid in pinned for pod in pods)


def _witness(kubelet: KubeletFacts) -> str:
    return "its PodResources service" if kubelet.resources else "its checkpoints"


def _reserving_no_pins(node: NodeState, kubelet: KubeletFacts, settings: KubeletSettings) -> KubeletSettings | None:
    """Settings that reserve only CPUs of the shared pool, if the checkpoint has given reserved ones to pods."""
    checkpoint, reserved = kubelet.cpu_checkpoint, node.setup.reserved_cpus
    if kubelet.resources or not (checkpoint and node.setup.policy.static_cpus and reserved & checkpoint.pinned_cpus):
        return None
    shared = checkpoint.shared_cpus
    moved = (reserved & shared) or IdSet(list(shared)[:1])
    return _reserving(settings, moved) if moved else None


def _reserving(settings: KubeletSettings, cpus: IdSet) -> KubeletSettings:
    return replace(
        settings,
        reserved_cpus=cpus,
        kube_reserved={name: size for name, size in settings.kube_reserved.items() if name != CPU},
        kube_reserved_cgroup="",  # the kubelet allows neither beside a list of reserved CPUs
        system_reserved_cgroup="",
    )


def _by_policy(
    view: KubeletView, kubelet: KubeletFacts, release: KubeletRelease
) -> tuple[KubeletSettings, tuple[Gap, ...]]:
    """The settings, corrected by the policies and the offers that the kubelet shows."""
    if not (written := kubelet.settings):
        subject = "limit of pods" if kubelet.resources else "reservations"
        gap = Gap("settings_unknown", subject, kubelet.settings_problem, unknowns=_unobserved(kubelet))
        return _inferred(view, kubelet, _ASSUMED), (gap,)
    if kubelet.assumed_fields:
        return _patch_in_force(view, kubelet, written, release)
    if _agrees(start_viewed_node(view, written, (), release), kubelet):
        return written, ()
    settings = _inferred(view, kubelet, written)
    # A file that has the wrong CPU policy says nothing of the topology policy either.
    unknowns = _unobserved(kubelet) if settings.cpu_policy != written.cpu_policy else frozenset()
    return settings, (Gap("settings_outdated", _witness(kubelet), unknowns=unknowns - {Unknown.MEMORY_POLICY}),)


def _patch_in_force(
    view: KubeletView, kubelet: KubeletFacts, patched: KubeletSettings, release: KubeletRelease
) -> tuple[KubeletSettings, tuple[Gap, ...]]:
    """The same for a patch over unknown settings. With no kubelet here, only the reservations can lie beneath it."""
    assumed = set(kubelet.assumed_fields)
    left_out = {
        Unknown.RESERVATIONS: "reservedSystemCPUs" in assumed and bool(assumed & {"kubeReserved", "systemReserved"}),
        Unknown.CPU_POLICY: "cpuManagerPolicy" in assumed and not kubelet.supposed,
        Unknown.TOPOLOGY_POLICY: "topologyManagerPolicy" in assumed and not kubelet.supposed,
        Unknown.MEMORY_POLICY: "memoryManagerPolicy" in assumed and not kubelet.supposed,
    }
    gaps = [Gap("patch_base_unknown", unknowns=frozenset(each for each in _unobserved(kubelet) if left_out[each]))]
    if left_out[Unknown.CPU_POLICY]:  # as where nothing is known
        patched = replace(
            patched, cpu_policy=_ASSUMED.cpu_policy, kube_reserved={**_ASSUMED.kube_reserved, **patched.kube_reserved}
        )
    agrees = _agrees(start_viewed_node(view, patched, (), release), kubelet)
    settings = patched if agrees else _inferred(view, kubelet, patched)
    if "cpuManagerPolicy" not in assumed and settings.cpu_policy != patched.cpu_policy:
        gaps.append(Gap("settings_outdated", _witness(kubelet)))
    return settings, tuple(gaps)


def _unobserved(kubelet: KubeletFacts) -> frozenset[Unknown]:
    """The settings that neither the socket nor the checkpoints show."""
    told, cpus, memory = kubelet.resources, kubelet.cpu_checkpoint, kubelet.memory_checkpoint
    hidden = {
        Unknown.TOPOLOGY_POLICY: True,
        Unknown.CPU_POLICY: not (told or cpus),
        Unknown.MEMORY_POLICY: not (told or memory),
        Unknown.RESERVATIONS: not told,
    }
    return frozenset(unknown for unknown, is_hidden in hidden.items() if is_hidden)


def offered_memory(kubelet: KubeletFacts) -> ByNode:
    """The memory that the Static policy may hand out. Empty under the other policy, and where it is not known."""
    pools: dict[str, dict[int, int]] = {}
    if kubelet.resources:
        for block in kubelet.resources.allocatable.memory:
            for node in block.numa_nodes:
                pools.setdefault(block.resource, {})[node] = block.size
    elif kubelet.memory_checkpoint:
        return checkpointed_pools(kubelet.memory_checkpoint).allocatable
    return pools


def _agrees(node: object, kubelet: KubeletFacts) -> bool:
    if not isinstance(node, NodeState):
        return not kubelet.resources
    cpus, memory = kubelet.cpu_checkpoint, kubelet.memory_checkpoint
    if (kubelet.resources or memory) and _sizes(offered_memory(kubelet)) != _sizes(node.memory.allocatable):
        return False
    if kubelet.resources:
        return node.free_cpus == kubelet.resources.allocatable.cpus
    return not cpus or cpus.policy == node.setup.settings.cpu_policy


def _sizes(pools: ByNode) -> set[tuple[str, int, int]]:
    return {(resource, node, size) for resource, pool in pools.items() for node, size in pool.items() if size}


def _inferred(view: KubeletView, kubelet: KubeletFacts, settings: KubeletSettings) -> KubeletSettings:
    settings = _with_cpus(view, kubelet, settings)
    memory_is_shown = kubelet.resources or kubelet.memory_checkpoint
    return _with_memory(view, offered_memory(kubelet), settings) if memory_is_shown else settings


def _with_cpus(view: KubeletView, kubelet: KubeletFacts, settings: KubeletSettings) -> KubeletSettings:
    everything, checkpoint = IdSet.union(view.cores.values()), kubelet.cpu_checkpoint
    offered = kubelet.resources.allocatable.cpus if kubelet.resources else None
    if not offered and (kubelet.resources or (checkpoint and checkpoint.policy == "none")):
        kept = {} if settings is _ASSUMED else settings.kube_reserved
        return replace(settings, cpu_policy="none", cpu_options={}, kube_reserved=kept)
    options = dict(settings.cpu_options)
    if checkpoint and checkpoint.shared_cpus:
        pool = checkpoint.shared_cpus | checkpoint.pinned_cpus
        if pool < everything and (not offered or offered == pool):
            options[CpuOption.STRICT_RESERVATION], offered = "true", pool
    if not offered:
        if checkpoint and settings.cpu_policy != checkpoint.policy == "static":
            reserves = settings.reserved_cpus or CPU in {*settings.kube_reserved, *settings.system_reserved}
            kept = {**settings.kube_reserved, **({} if reserves else _ASSUMED.kube_reserved)}
            return replace(settings, cpu_policy="static", kube_reserved=kept)
        return settings
    return _reserving(replace(settings, cpu_policy="static", cpu_options=options), everything - offered)


def _with_memory(view: KubeletView, offered: ByNode, settings: KubeletSettings) -> KubeletSettings:
    """The settings with the memory reservations that explain the offer. Those of the nodes sum to the machine's."""
    if not offered:
        return replace(settings, memory_policy="None")
    reservations, totals = [], Counter[str]()
    for node_id, node in view.nodes.items():
        sizes = node_memory(node)
        kept = +Counter({name: size - offered.get(name, {}).get(node_id, 0) for name, size in sizes.items()})
        reservations += [MemoryReservation(node_id, _amounts(kept))] if kept else []
        totals += kept
    return replace(
        settings,
        memory_policy="Static",
        reserved_memory=tuple(reservations),
        kube_reserved=_without_memory(settings.kube_reserved),
        system_reserved=_without_memory(settings.system_reserved) | _amounts(totals),
        eviction_hard={},
    )


def _amounts(sizes: Counter[str]) -> dict[str, Quantity]:
    return {name: Quantity.of(size) for name, size in sizes.items()}


def _without_memory(amounts: Amounts) -> dict[str, Quantity]:
    return {name: size for name, size in amounts.items() if not is_memory(name)}
