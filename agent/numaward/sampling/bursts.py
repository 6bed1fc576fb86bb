"""Reads a few throttled cgroups once per CFS period, since bursts vanish in any slower sample."""

from __future__ import annotations

import os
import re
import threading
import time
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from numaward.diagnosis.limit_advice import Reading, advise_limit
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.observation import LimitAdvice
from numaward.model.samples import CgroupSample, CpuQuota, NodeSample

MOST_FOLLOWED = 16
KEPT_READINGS = 600
_TICK_SECONDS = 0.1  # the usual period. A longer one skips ticks, and a shorter one is not worth the cost
_READ_BYTES = 1024
_BATCH = 50
_FIELDS = len(Reading._fields)
_LAST_USED, _LAST_PERIODS = (Reading._fields.index(name) - _FIELDS for name in ("used_ns", "periods"))
_THROTTLING = re.compile(rb"nr_periods (-?\d+)\nnr_throttled (-?\d+)\nthrottled_(?:time|usec) (\d+)")
_USAGE = re.compile(rb"(?:usage_usec )?(\d+)")


@dataclass(frozen=True)
class _Target:
    """When any of this changes, earlier readings no longer apply."""

    path: str
    quota: CpuQuota
    cpus: int
    stat_files: tuple[str, ...]  # its own, and that of its pod's equal quota
    usage_file: str
    unit_ns: int


class BurstSampler:
    """Safe to call from any thread. It follows nothing unless the root is live."""

    def __init__(self, root: Root) -> None:
        self._folder = root.path if root.live else None
        self._followed: dict[_Target, _Follower] = {}
        self._changed = threading.Condition()
        self._stopped = False
        self._thread = threading.Thread(target=self._run, name="bursts", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """`advice` still answers afterwards."""
        with self._changed:
            self._stopped = True
            for follower in self._followed.values():
                follower.close()
            self._changed.notify()
        if self._thread.is_alive():
            self._thread.join()

    def follow(self, before: NodeSample | None, after: NodeSample) -> None:
        """Choose the most throttled. Places left over go to those throttled lately, or without `before` to any."""
        if self._folder is None:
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
            lately = {target for target, follower in old.items() if follower.saw_throttling()}
            wanted = [target for target, score in scores.items() if score or target in lately or before is None]
            # A place changes hands only for a clear lead, or equals would keep wiping each other's readings.
            wanted.sort(key=lambda target: -scores[target] * (2 if target in old else 1))
            self._followed = {t: old.get(t) or _Follower(t, self._folder) for t in wanted[:MOST_FOLLOWED]}
            for target in old.keys() - self._followed.keys():
                old[target].close()
            self._changed.notify()

    def advice(self) -> Mapping[str, LimitAdvice]:
        """By cgroup path, for those that were throttled in the kept readings."""
        advised = {}
        for target, follower in self._followed.items():  # `follow` replaces it whole
            with self._changed:
                readings = follower.readings()
            if advice := advise_limit(readings, target.quota, target.cpus):
                advised[target.path] = advice
        return advised

    def _run(self) -> None:
        tick, due = 0, time.monotonic()
        with self._changed:
            while not self._stopped:
                wait = due - time.monotonic()
                if wait > 0 or not self._followed:
                    self._changed.wait(wait if self._followed else None)
                    continue
                for follower in self._followed.values():
                    if tick % follower.stride == 0:
                        follower.read()
                tick += 1
                due += _TICK_SECONDS if wait > -_TICK_SECONDS / 2 else _TICK_SECONDS - wait


class _Follower:
    """One cgroup's open files and recent readings. A kept descriptor is read in a third of the time."""

    def __init__(self, target: _Target, root: os.PathLike[str]) -> None:
        self.stride = max(1, round(target.quota.period_us / 1e6 / _TICK_SECONDS))
        self._unit_ns = target.unit_ns
        self._unparsed: list[tuple[int, list[bytes]]] = []
        self._numbers = array("Q")  # the readings' fields in a row, in a sixth of the memory
        self._descriptors: list[int] = []  # usage comes first; on v2, its own cpu.stat tells that too
        try:
            for file in dict.fromkeys((target.usage_file, *target.stat_files)):
                self._descriptors.append(os.open(os.path.join(root, file), os.O_RDONLY | os.O_NONBLOCK))
        except OSError:
            self.close()

    def read(self) -> None:
        """Just after a sleep the caches are cold, and parsing costs several times what it does in a batch."""
        try:
            if texts := [os.pread(descriptor, _READ_BYTES, 0) for descriptor in self._descriptors]:
                self._unparsed.append((time.monotonic_ns(), texts))
        except OSError:  # the cgroup is gone
            self.close()
        if len(self._unparsed) >= _BATCH:
            self._parse()

    def saw_throttling(self) -> bool:
        self._parse()
        first, last = self._numbers[:_FIELDS], self._numbers[-_FIELDS:]
        return bool(first) and Reading(*last).throttled_periods > Reading(*first).throttled_periods

    def readings(self) -> list[Reading]:
        self._parse()
        return list(map(Reading, *(self._numbers[field::_FIELDS] for field in range(_FIELDS))))

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())

    def _parse(self) -> None:
        numbers, unit = self._numbers, self._unit_ns
        for at_ns, texts in self._unparsed:
            periods = throttled = stalled = 0
            for text in texts:
                if counters := _THROTTLING.search(text):
                    # The counts are printed as signed 32-bit numbers.
                    periods += int(counters[1]) % 2**32
                    throttled += int(counters[2]) % 2**32
                    stalled += int(counters[3])
            if usage := _USAGE.match(texts[0]):
                used = int(usage[1]) * unit
                if numbers and (used < numbers[_LAST_USED] or periods < numbers[_LAST_PERIODS]):
                    del numbers[:]
                numbers.extend((at_ns, used, periods, throttled, stalled * unit))
        self._unparsed.clear()
        del numbers[: -KEPT_READINGS * _FIELDS]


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
    group, v2 = levels[0], mounts.version == 2
    assert group.quota
    stats = tuple(f"{mounts.cpu}{level.quota_path}/cpu.stat" for level in levels)
    usage = stats[0] if v2 else f"{mounts.cpuacct or mounts.cpu}{group.path}/cpuacct.usage"
    return _Target(group.path, group.quota, len(group.cpus or ()) or online_cpus, stats, usage, 1000 if v2 else 1)
