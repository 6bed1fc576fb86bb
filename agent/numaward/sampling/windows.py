"""Makes the window that diagnosis judges, for commands: from a live node, a snapshot, or two copies of a node."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from numaward.host import snapshot
from numaward.host.cgroup.memory import read_memory_use
from numaward.host.nvml.client import Nvml
from numaward.host.nvml.facts import with_gpus
from numaward.host.proc import kernel
from numaward.host.proc.interrupts import read_interrupts
from numaward.host.root import Root
from numaward.model.errors import InputError
from numaward.model.idset import IdSet
from numaward.model.observation import MemoryUse, Observation, PlacementFacts, ThreadActivity, Window
from numaward.model.samples import NodeSample
from numaward.sampling.bursts import BurstSampler
from numaward.sampling.node import read_node
from numaward.sampling.sampler import Sampler
from numaward.sampling.threads import ThreadCounters, workloads
from numaward.state.kubelet.node import kubelet_state
from numaward.state.pins import placement_facts
from numaward.store.snapshot_parts import stored_limit_advice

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


def observation_of(
    root: Root, sample: NodeSample, placement: PlacementFacts, *, interrupts: bool = True
) -> Observation:
    return Observation(
        sample,
        boot_id=kernel.read_boot_id(root),
        kernel_release=kernel.read_release(root),
        bandwidth_slice_us=kernel.read_bandwidth_slice(root),
        placement=placement,
        memory=_bound_memory(root, sample),
        interrupts=read_interrupts(root) if interrupts else {},
    )


def _bound_memory(root: Root, sample: NodeSample) -> dict[str, MemoryUse]:
    if sample.mounts is None:
        return {}
    everywhere = IdSet(node for node, figures in sample.numa_nodes.items() if figures.total_bytes != 0)
    bound = (group for group in workloads(sample) if group.mems and not everywhere <= group.mems)
    return {group.path: read_memory_use(root, sample.mounts, group.path) for group in bound}


_LEAST_SECONDS = 5

_Activities = Mapping[str, ThreadActivity]


def sliding_windows(root: Root) -> Iterator[Window]:
    """Takes one sample for each window, which reaches back to the latest that is old enough."""
    threads = ThreadCounters()
    recent: deque[tuple[Observation, _Activities]] = deque()
    while True:
        now = observe(root, threads)
        recent.append((now, threads.activity))
        while len(recent) > 2 and _is_old_enough(recent[1][0], now):
            recent.popleft()
        spans = [activities for _, activities in recent][1:]
        yield Window(recent[0][0] if spans else None, now, _joined(spans))


def _is_old_enough(earlier: Observation, now: Observation) -> bool:
    start, end = earlier.sample.uptime_seconds, now.sample.uptime_seconds
    return start is None or end is None or end - start >= _LEAST_SECONDS


def _joined(spans: Iterable[_Activities]) -> _Activities:
    by_cgroup: defaultdict[str, list[ThreadActivity]] = defaultdict(list)
    for activities in spans:
        for path, activity in activities.items():
            by_cgroup[path].append(activity)
    return {path: _end_to_end(activities) for path, activities in by_cgroup.items()}


def _end_to_end(spans: Sequence[ThreadActivity]) -> ThreadActivity:
    run_by_cpu: Counter[int] = Counter()
    for span in spans:
        run_by_cpu.update(span.run_by_cpu)
    return replace(
        spans[-1],
        seconds=sum(span.seconds for span in spans),
        busy_threads=max(span.busy_threads for span in spans),
        run_ns=_total([span.run_ns for span in spans]),
        wait_ns=_total([span.wait_ns for span in spans]),
        migrations=_total([span.migrations for span in spans]),
        run_by_cpu=run_by_cpu,
    )


def _total(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))
