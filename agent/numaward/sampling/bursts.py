"""Reads a few throttled cgroups once per CFS period, since bursts vanish in any slower sample."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from numaward.diagnosis.limit_advice import Reading, advise_limit
from numaward.host.cgroup.cpu import parse_cpu_stat
from numaward.host.parse import parse_number
from numaward.host.root import Root
from numaward.host.root_open import OpenFilesRoot
from numaward.model.cgroups import CgroupMounts
from numaward.model.observation import LimitAdvice
from numaward.model.samples import CgroupSample, CpuQuota, NodeSample

MOST_FOLLOWED = 16
KEPT_READINGS = 600
_TICK_SECONDS = 0.1  # the usual period. A longer one skips ticks, and a shorter one is not worth the cost


@dataclass(frozen=True)
class _Target:
    """A followed cgroup and its files. When any of this changes, earlier readings no longer apply."""

    path: str
    quota: CpuQuota
    cpus: int
    stat_files: tuple[str, ...]  # its own, and that of its pod's equal quota
    usage_file: str | None  # only on v1; on v2 its own cpu.stat has the usage


class BurstSampler:
    """Follows throttled cgroups on a live root, to advise limits. Any thread may call it."""

    def __init__(self, root: Root) -> None:
        self._root = OpenFilesRoot(root.path, reserved=3 * MOST_FOLLOWED) if root.live and root.path else None
        self._followed: dict[_Target, deque[Reading]] = {}
        self._changed = threading.Condition()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="bursts", daemon=True)

    def start(self) -> None:
        if self._root:
            self._thread.start()

    def stop(self) -> None:
        """Stop reading and close the files. `advice` still answers afterwards."""
        with self._changed:
            self._stopped = True
            if self._root:
                self._root.close()
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()

    def follow(self, before: NodeSample | None, after: NodeSample) -> None:
        """Choose the most throttled. Places left over go to those throttled lately, or without `before` to any."""
        if self._root is None:
            return
        earlier = {group.path: group for levels in _quotas(before) for group in levels} if before else {}
        followed, scores = {target.path for target in self._followed}, {}
        for levels in _quotas(after):
            score = max(_throttled_since(earlier.get(level.path), level) for level in levels)
            if after.mounts and (score or before is None or levels[0].path in followed):
                scores[_target(levels, after.mounts, len(after.machine.online_cpus))] = score
        with self._changed:
            if self._stopped:
                return
            old = self._followed
            lately = {target for target, readings in old.items() if _saw_throttling(readings)}
            wanted = [target for target, score in scores.items() if score or target in lately or before is None]
            # A place changes hands only for a clear lead, or equals would keep wiping each other's readings.
            wanted.sort(key=lambda target: -scores[target] * (2 if target in old else 1))
            self._followed = {target: old.get(target, deque(maxlen=KEPT_READINGS)) for target in wanted[:MOST_FOLLOWED]}
            if not self._followed:
                self._root.close()
            self._changed.notify()

    def advice(self) -> Mapping[str, LimitAdvice]:
        """Advised limits by cgroup path, for the cgroups that were throttled in the kept readings."""
        advised = {}
        for target, kept in self._followed.items():  # `follow` replaces it whole
            with self._changed:
                readings = list(kept)
            if advice := advise_limit(readings, target.quota, target.cpus):
                advised[target.path] = advice
        return advised

    def _run(self) -> None:
        assert self._root
        tick, due = 0, time.monotonic()
        with self._changed:
            while not self._stopped:
                wait = due - time.monotonic()
                if wait > 0 or not self._followed:
                    self._changed.wait(wait if self._followed else None)
                    continue
                for target, readings in self._followed.items():
                    if tick % max(1, round(target.quota.period_us / 1e6 / _TICK_SECONDS)) == 0:
                        _add_reading(self._root, target, readings)
                self._root.end_round()
                tick += 1
                due += _TICK_SECONDS if wait > -_TICK_SECONDS / 2 else _TICK_SECONDS - wait


def _add_reading(root: Root, target: _Target, readings: deque[Reading]) -> None:
    """Append the target's counters, unless it is gone. Counters that went back start the readings afresh."""
    used_ns = None
    periods = throttled = throttled_ns = 0
    for file in reversed(target.stat_files):  # its own comes last, and gives the usage
        used_ns, counters = parse_cpu_stat(root.read(file))
        periods += counters.periods or 0
        throttled += counters.throttled_periods or 0
        throttled_ns += counters.throttled_ns or 0
    if target.usage_file:
        used_ns = parse_number(root.read(target.usage_file))
    if used_ns is None:
        return
    if readings and (used_ns < readings[-1].used_ns or periods < readings[-1].periods):
        readings.clear()
    readings.append(Reading(time.monotonic_ns(), used_ns, periods, throttled, throttled_ns))


def _saw_throttling(readings: deque[Reading]) -> bool:
    return bool(readings) and readings[-1].throttled_periods > readings[0].throttled_periods


def _quotas(sample: NodeSample) -> Iterator[tuple[CgroupSample, ...]]:
    """Each cgroup with a quota. A lone container comes with its pod's equal quota, which may get the blame instead."""
    yield from ((group,) for group in sample.limited_groups if group.quota)
    for pod in sample.pods:
        limited = [each.cgroup for each in pod.containers if each.measurable and each.cgroup.quota]
        above = pod.cgroup if pod.cgroup and pod.cgroup.quota else None
        if above and len(pod.containers) == len(limited) == 1 and _cores(limited[0]) == _cores(above):
            yield limited[0], above
        else:
            yield from ((group,) for group in (*limited, above) if group)


def _cores(group: CgroupSample) -> float | None:
    return group.quota.cores if group.quota else None


def _throttled_since(earlier: CgroupSample | None, group: CgroupSample) -> int:
    start = earlier.throttling.throttled_periods if earlier else None
    return max(0, (group.throttling.throttled_periods or 0) - (start or 0))


def _target(levels: tuple[CgroupSample, ...], mounts: CgroupMounts, online_cpus: int) -> _Target:
    group = levels[0]
    assert group.quota
    stats = tuple(f"{mounts.cpu}{level.quota_path}/cpu.stat" for level in levels)
    usage = None if mounts.version == 2 else f"{mounts.cpuacct or mounts.cpu}{group.path}/cpuacct.usage"
    return _Target(group.path, group.quota, len(group.cpus or ()) or online_cpus, stats, usage)
