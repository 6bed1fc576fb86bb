"""Every setting on which the kubelet would refuse to start, where the kubelet itself stops at the first.

The settings are added one at a time to a set that starts. One that is refused is left out or replaced, so that
those after it are still judged.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numaward.model.idset import IdSet
from numaward.model.pod import CPU, MEMORY
from numaward.model.preflight import Concern
from numaward.model.settings import KubeletSettings
from numaward.placement.policy import MAX_NUMA_NODES, StartupRefusal
from numaward.placement.releases import KubeletRelease
from numaward.placement.startup import start_viewed_node
from numaward.placement.view import KubeletView


def settings_faults(
    view: KubeletView, release: KubeletRelease, wanted: KubeletSettings
) -> tuple[tuple[Concern, ...], KubeletSettings]:
    """The blockers, and the settings without what was refused."""
    builder = _SettingsBuilder(view, release)
    if builder.add():
        # A gate may be turned off only with those that need it, so those go first.
        gates = sorted(wanted.feature_gates.items(), key=lambda gate: gate[1] or gate[0] not in release.gate_needs)
        builder.add_entries("feature_gates", dict(gates))
        memory_is_sound = _add_reservations(builder, wanted)
        _add_topology(builder, wanted)
        _add_cpus(builder, wanted)
        # The sum of reservedMemory means nothing against a reservation that was itself refused.
        if memory_is_sound or wanted.memory_policy != "Static":
            builder.add(memory_policy=wanted.memory_policy, reserved_memory=wanted.reserved_memory)
    if not builder.blockers:
        builder.add(**vars(wanted))
    return tuple(dict.fromkeys(builder.blockers)), builder.settings


def as_concern(refusal: StartupRefusal) -> Concern:
    return Concern(refusal.code, refusal.problem, refusal.way_out)


class _SettingsBuilder:
    def __init__(self, view: KubeletView, release: KubeletRelease) -> None:
        self.view, self.release = view, release
        self.settings = KubeletSettings(eviction_hard={})
        self.blockers: list[Concern] = []

    def add(self, **changes: Any) -> bool:
        """Keeps the changes if the kubelet starts with them, and else notes the blocker."""
        if refusal := self.substitute(**changes):
            self.blockers.append(as_concern(refusal))
        return refusal is None

    def substitute(self, **changes: Any) -> StartupRefusal | None:
        """Keeps the changes if the kubelet starts with them. They are not the user's, so a refusal is no blocker."""
        changed = replace(self.settings, **changes)
        outcome = start_viewed_node(self.view, changed, (), self.release)
        if isinstance(outcome, StartupRefusal):
            return outcome
        self.settings = changed
        return None

    def add_entries(self, setting: str, entries: Mapping[str, object]) -> bool:
        accepted = [self.add(**{setting: {**getattr(self.settings, setting), key: entries[key]}}) for key in entries]
        return all(accepted)

    def reserve_any_cpu(self) -> None:
        self.substitute(reserved_cpus=IdSet([min(self.view.cores)]))


def _add_reservations(builder: _SettingsBuilder, wanted: KubeletSettings) -> bool:
    """Adds the reservations, and returns whether all those of memory were accepted."""
    builder.add(merged_evictions=wanted.merged_evictions)
    memory_is_sound = builder.add_entries("eviction_hard", wanted.eviction_hard)
    if not builder.add(reserved_cpus=wanted.reserved_cpus):
        builder.reserve_any_cpu()
    builder.add(kube_reserved_cgroup=wanted.kube_reserved_cgroup, system_reserved_cgroup=wanted.system_reserved_cgroup)
    for resource in dict.fromkeys((*wanted.kube_reserved, *wanted.system_reserved)):
        sides = {
            side: {**getattr(builder.settings, side), resource: amounts[resource]}
            for side, amounts in (("kube_reserved", wanted.kube_reserved), ("system_reserved", wanted.system_reserved))
            if resource in amounts
        }
        if not builder.add(**sides):
            memory_is_sound &= resource != MEMORY
            if resource == CPU:
                builder.reserve_any_cpu()
    return memory_is_sound


def _add_topology(builder: _SettingsBuilder, wanted: KubeletSettings) -> None:
    builder.add(topology_scope=wanted.topology_scope)
    options = dict(wanted.topology_options)
    limit = {MAX_NUMA_NODES: options.pop(MAX_NUMA_NODES)} if MAX_NUMA_NODES in options else {}
    if not builder.add(topology_policy=wanted.topology_policy, topology_options=limit):
        any_size = {MAX_NUMA_NODES: str(1 << 10)} if MAX_NUMA_NODES in builder.release.topology_options else {}
        if builder.substitute(topology_policy=wanted.topology_policy, topology_options=any_size):
            builder.substitute(topology_policy="best-effort", topology_options=any_size)
    builder.add_entries("topology_options", options)


def _add_cpus(builder: _SettingsBuilder, wanted: KubeletSettings) -> None:
    builder.add(cpu_policy=wanted.cpu_policy)
    # Whoever names a policy other than none means static, however they spell it.
    if wanted.cpu_policy.lower() != "none" and not builder.add(cpu_policy="static"):
        builder.substitute(kube_reserved_cgroup="", system_reserved_cgroup="")
        builder.reserve_any_cpu()
        builder.substitute(cpu_policy="static")
    builder.add_entries("cpu_options", wanted.cpu_options)
