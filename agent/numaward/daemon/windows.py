"""Makes the window that diagnosis judges, for commands: from a live node, a snapshot, or two copies of a node."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from numaward.daemon.bursts import BurstSampler
from numaward.daemon.kubelet_state import kubelet_state
from numaward.daemon.node_reading import read_node
from numaward.daemon.observer import observation_of
from numaward.daemon.placement_facts import placement_facts
from numaward.daemon.sampler import Sampler
from numaward.daemon.snapshot_parts import stored_limit_advice
from numaward.daemon.thread_counters import ThreadCounters
from numaward.host import kernel, snapshot
from numaward.host.nvml import Nvml
from numaward.host.nvml_facts import with_gpus
from numaward.host.root import Root
from numaward.model.errors import InputError
from numaward.model.observation import Observation, PlacementFacts, Window

_NVML_DEADLINE_SECONDS = 5
_CLOCK_DRIFT_SECONDS = 60  # by which the time of one boot may seem to move


def window_of(
    root: Root, seconds: float, wait: Callable[[float], None] = time.sleep, *, kubelet_config: Sequence[Path] = ()
) -> Window:
    """A live node over `seconds`, a snapshot's own two samples, or any other root's only one. Raises InputError."""
    if earlier := snapshot.earlier_root(root):
        return window_between(earlier, root, kubelet_config=kubelet_config)
    if not root.live:
        return Window(None, observe(root, kubelet_config=kubelet_config))
    threads, bursts = ThreadCounters(thorough=True), BurstSampler(root)
    before = observe(root, threads, kubelet_config=kubelet_config)
    bursts.follow(None, before.sample)
    bursts.start()
    try:
        wait(seconds)
    finally:
        bursts.stop()
    after = observe(root, threads, kubelet_config=kubelet_config)
    return Window(before, after, threads.activity, limit_advice=bursts.advice())


def window_between(earlier: Root, later: Root, *, kubelet_config: Sequence[Path] = ()) -> Window:
    """Raises InputError, also for roots from different boots or in the wrong order."""
    _check_order(earlier, later)
    threads = ThreadCounters(thorough=True)
    before, after = (observe(root, threads, kubelet_config=kubelet_config) for root in (earlier, later))
    return Window(before, after, threads.activity, limit_advice=stored_limit_advice(later))


def observe(root: Root, threads: ThreadCounters | None = None, *, kubelet_config: Sequence[Path] = ()) -> Observation:
    """One moment, at which `threads` is read too. Raises InputError."""
    node = read_node(root, kubelet_config=kubelet_config)
    kubelet = kubelet_state(node.machine, node.kubelet) if node.kubelet.present else None
    placement = placement_facts(node.machine, kubelet, node.kubelet.version)
    if _has_unplaced_devices(placement):
        report = Nvml(_NVML_DEADLINE_SECONDS).ask() if root.live else snapshot.stored_gpus(root)
        placement = placement_facts(with_gpus(node.machine, report.gpus), kubelet, node.kubelet.version)
    sample = Sampler(root).sample(node.machine)
    if threads:
        threads.read(root, sample)
    return observation_of(root, sample, placement)


def _has_unplaced_devices(placement: PlacementFacts) -> bool:
    return any(not device.numa_nodes for each in (placement.assignments or {}).values() for device in each.devices)


def _check_order(earlier: Root, later: Root) -> None:
    both = f"{earlier.name} and {later.name}"
    if not _same_boot(earlier, later):
        raise InputError(
            f"{both}: they are from different boots or machines, so their counters cannot be subtracted; "
            "take both from one running node"
        )
    start, end = kernel.read_uptime(earlier), kernel.read_uptime(later)
    if start is not None and end is not None and end < start:
        raise InputError(f"{both}: by proc/uptime, the first is {start - end:.1f} s later than the second; swap them")


def _same_boot(one: Root, other: Root) -> bool:
    """Without both boot ids, only a contradiction counts."""
    ids = {kernel.read_boot_id(one), kernel.read_boot_id(other)}
    if None not in ids:
        return len(ids) == 1
    first, second = kernel.read_boot_time(one), kernel.read_boot_time(other)
    releases = {kernel.read_release(one), kernel.read_release(other)} - {None}
    return len(releases) <= 1 and not (first and second and abs(first - second) > _CLOCK_DRIFT_SECONDS)
