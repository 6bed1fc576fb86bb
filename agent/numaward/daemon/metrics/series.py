"""Turns samples into the catalogue's series. What is unknown gets no series."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter

from numaward.daemon.metrics import catalogue as families
from numaward.daemon.metrics.catalogue import Family, Row, Series
from numaward.model.idset import IdSet
from numaward.model.samples import CgroupSample, CpuPools, CpuTimes, NodeSample

_Labels = tuple[str, ...]
_Levels = dict[str, dict[_Labels, CgroupSample]]
_NANO, _MICRO = 1e9, 1e6

# Each counter's field in a CgroupSample, and how many of its units make one of the family's.
_COUNTERS = (
    (families.USAGE, attrgetter("usage_ns"), _NANO),
    (families.PERIODS, attrgetter("throttling.periods"), 1),
    (families.THROTTLED_PERIODS, attrgetter("throttling.throttled_periods"), 1),
    (families.THROTTLED, attrgetter("throttling.throttled_ns"), _NANO),
    (families.LOCAL_THROTTLED, attrgetter("local_throttled_ns"), _NANO),
    (families.BURST_PERIODS, attrgetter("throttling.burst_periods"), 1),
    (families.BURST, attrgetter("throttling.burst_ns"), _NANO),
    (families.CPU_WAITING, attrgetter("cpu_pressure.waiting_us"), _MICRO),
    (families.CPU_STALLED, attrgetter("cpu_pressure.stalled_us"), _MICRO),
    (families.MEMORY_WAITING, attrgetter("memory_pressure.waiting_us"), _MICRO),
    (families.MEMORY_STALLED, attrgetter("memory_pressure.stalled_us"), _MICRO),
)
_last_labelled: tuple[NodeSample, _Levels] | None = None


def label_text(name: str) -> str:
    """A file's name may hold any bytes, but a label must be UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def labelled_groups(sample: NodeSample) -> _Levels:
    """By each field of `CgroupFamilies`, and then by labels. Every source of a scrape asks, so the last is kept."""
    global _last_labelled
    last = _last_labelled
    if last is None or last[0] is not sample:
        last = _last_labelled = sample, _label_groups(sample)
    return last[1]


def _label_groups(sample: NodeSample) -> _Levels:
    containers: dict[_Labels, CgroupSample] = {}
    pods: dict[_Labels, CgroupSample] = {}
    for pod in sample.pods:
        labels = label_text(pod.ref.namespace), label_text(pod.ref.name)
        if pod.cgroup and pod.measurable:
            pods[labels] = pod.cgroup
        containers |= {(*labels, label_text(each.name)): each.cgroup for each in pod.containers if each.measurable}
    others: dict[_Labels, CgroupSample] = {(label_text(group.path or "/"),): group for group in sample.limited_groups}
    return {"container": containers, "pod": pods, "cgroup": others}


def cgroup_series(sample: NodeSample) -> Iterator[Series]:
    for level, groups in labelled_groups(sample).items():
        yield from _measures(level, groups)
    sandboxed = (pod.ref for pod in sample.pods if pod.sandboxed)
    yield Series(families.SANDBOXED, [((label_text(ref.namespace), label_text(ref.name)), 1) for ref in sandboxed])
    yield _single(families.UNNAMED_PODS, sample.unnamed_pods if sample.mounts else None)


def _measures(level: str, by_labels: dict[_Labels, CgroupSample]) -> Iterator[Series]:
    family, groups = attrgetter(level), by_labels.items()
    for measure, field, unit in _COUNTERS:
        rows = [(labels, value / unit) for labels, group in groups if (value := field(group)) is not None]
        yield Series(family(measure), rows)

    quotas = [(labels, group.quota) for labels, group in groups if group.quota]
    yield Series(family(families.LIMIT), [(labels, quota.cores) for labels, quota in quotas])
    yield Series(family(families.PERIOD), [(labels, quota.period_us / _MICRO) for labels, quota in quotas])

    cpusets = [(labels, group.cpus, group.mems) for labels, group in groups if group.cpus]
    yield Series(family(families.CPUSET_SIZE), [(labels, len(cpus)) for labels, cpus, _ in cpusets])
    lists: Sequence[Row] = [((*labels, _as_list(cpus), _as_list(mems)), 1) for labels, cpus, mems in cpusets]
    yield Series(family(families.CPUSET), lists)

    memory: Sequence[Row] = [
        ((*labels, str(node), kind), size)
        for labels, group in groups
        for kind, by_node in (("anon", group.memory.anon), ("file", group.memory.file))
        for node, size in by_node.items()
    ]
    yield Series(family(families.MEMORY), memory)


def numa_series(sample: NodeSample) -> Iterator[Series]:
    nodes = [((str(node),), figures) for node, figures in sample.numa_nodes.items()]
    for key, family in families.NUMASTAT.items():
        yield _known(family, ((labels, node.allocations.get(key)) for labels, node in nodes))
    yield _known(families.NODE_MEMORY, ((labels, node.total_bytes) for labels, node in nodes))
    yield _known(families.NODE_FREE_MEMORY, ((labels, node.free_bytes) for labels, node in nodes))
    yield Series(families.NODE_CPUS, [((str(node.id),), len(node.cpus)) for node in sample.machine.numa_nodes.values()])
    times = [
        ((*labels, mode), seconds)
        for labels, node in nodes
        if node.cpu_times
        for mode, seconds in zip(CpuTimes._fields, node.cpu_times, strict=True)
    ]
    yield Series(families.NODE_CPU_TIME, times)

    yield _single(families.NUMA_STAT_ENABLED, sample.numa_stat_enabled)
    yield _single(families.BALANCING_MODE, sample.balancing.mode)
    for key, family in families.BALANCING.items():
        yield _single(family, sample.balancing.counters.get(key))


def device_series(sample: NodeSample) -> Iterator[Series]:
    rows = []
    for device in sample.machine.devices:
        node = "" if device.numa_node is None else str(device.numa_node)
        rows.append(((label_text(device.address), device.kind.value, node, device.uuid or ""), 1))
    yield Series(families.DEVICE, rows)


def pool_series(pools: CpuPools | None) -> Iterator[Series]:
    if pools is None:
        return
    yield Series(families.OWNER, [((str(pools.owner),), 1)])
    yield Series(families.FREE_EXCLUSIVE, [((str(node),), free) for node, free in (pools.free_exclusive or {}).items()])
    yield _single(families.SHARED_CPUS, pools.shared_cpus)
    yield _single(families.ALLOCATIONS, pools.allocations)
    yield _single(families.LEDGER_USABLE, pools.ledger_usable)
    yield _single(families.LARGEST_POD_CPUS, pools.largest_pod_cpus)
    yield _known(families.LARGEST_POD_DEVICES, (((name,), most) for name, most in pools.largest_pod_devices.items()))

    stocks = [((_as_list(stock.numa_nodes), stock.resource), stock) for stock in pools.devices]
    yield Series(families.NODE_DEVICES, [(labels, stock.total) for labels, stock in stocks])
    yield Series(families.NODE_FREE_DEVICES, [(labels, stock.free) for labels, stock in stocks])

    pinned = [(tuple(map(label_text, key)), by_node) for key, by_node in pools.exclusive_cpus.items()]
    cpus = (((*labels, str(node)), count) for labels, by_node in pinned for node, count in by_node.items())
    yield _known(families.EXCLUSIVE_CPUS, cpus)
    held = [
        ((*map(label_text, key), resource), devices)
        for key, by_resource in pools.held_devices.items()
        for resource, devices in by_resource.items()
    ]
    counts = (((*labels, _as_list(nodes)), count) for labels, each in held for nodes, count in each.by_nodes.items())
    yield _known(families.HELD_DEVICES, counts)
    yield _known(families.DEVICES_ALIGNED, ((labels, each.aligned) for labels, each in held))


def _known(family: Family, rows: Iterable[tuple[_Labels, float | None]]) -> Series:
    return Series(family, [(labels, value) for labels, value in rows if value is not None])


def _single(family: Family, value: float | None) -> Series:
    return _known(family, [((), value)])


@functools.lru_cache(maxsize=1024)
def _as_list(ids: IdSet | None) -> str:
    return str(ids or "")
