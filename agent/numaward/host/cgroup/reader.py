"""Reads one cgroup across its controllers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from numaward.host.cgroup.cpu import parse_cpu_stat, parse_local_throttling, read_quota
from numaward.host.cgroup.memory import parse_numa_stat
from numaward.host.cgroup.pressure import parse_pressure
from numaward.host.parse import parse_number
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.idset import IdSet
from numaward.model.samples import CgroupSample, CpuQuota, NumaMemory, Pressure, Throttling

CRUN_CHILD = "/container"
CPUSET_FILES = {
    1: ("cpuset.effective_cpus", "cpuset.effective_mems"),
    2: ("cpuset.cpus.effective", "cpuset.mems.effective"),
}

_Fields = dict[str, Any]  # of a CgroupSample
Parser = Callable[[str | None], _Fields]
Counters = Mapping[str, Parser]  # each file that moves by itself

_UNKNOWN = Throttling()
_NOT_MOUNTED: _Fields = {"cpu_pressure": Pressure(), "memory_pressure": Pressure(), "memory": NumaMemory({}, {})}


class CgroupReader:
    """A path starts with a slash, except that the top of the tree is the empty path."""

    def __init__(self, root: Root, mounts: CgroupMounts, page_size: int) -> None:
        self._root = root
        self.mounts = mounts
        self._memory = functools.partial(_memory, mounts.version, page_size)

    def read(self, path: str) -> CgroupSample:
        return self._sample(path, path, path, *self._quota(path))

    def read_if_limited(self, path: str) -> CgroupSample | None:
        quota, unlimited = self._quota(path)
        return self._sample(path, path, path, quota, unlimited) if quota else None

    def read_container(self, path: str) -> CgroupSample:
        """crun runs the processes in a child, and sets the quota on either level or both. The tighter one binds."""
        quota, unlimited = self._quota(path)
        child = path + CRUN_CHILD
        if not self._root.exists(self.mounts.cpu + child):
            return self._sample(path, path, path, quota, unlimited)
        inner, _ = self._quota(child)
        if inner and (not quota or inner.cores <= quota.cores):
            group = self._sample(path, child, child, inner, False)
        else:
            group = self._sample(path, path, child, quota, unlimited)
        if group.usage_ns and group.memory.anon:
            return group
        # The container's own totals include the child's, so they are preferred; but a copy may lack them.
        below = self.read(child)
        usage = group.usage_ns if below.usage_ns is None else group.usage_ns or below.usage_ns
        return group._replace(usage_ns=usage, memory=group.memory if group.memory.anon else below.memory)

    def never_ran(self, group: CgroupSample) -> bool:
        """No processes would not prove it alone: v1 hides those of other PID namespaces."""
        if group.usage_ns != 0:
            return False
        processes = self._file(self.mounts.cpu, group.path, "cgroup.procs")
        return processes is not None and not processes.strip()

    def is_unreadable(self, group: CgroupSample) -> bool:
        """Whether it yielded no CPU counter although it is still there."""
        silent = group.usage_ns is None or self.mounts.version == 1
        return silent and group.throttling == _UNKNOWN and self._root.exists(self.mounts.cpu + group.path)

    def counters(self, path: str, quota_path: str) -> Counters:
        mounts, v1 = self.mounts, self.mounts.version == 1
        usage_beside_throttling = not v1 and quota_path == path
        files = (
            (mounts.cpuacct or mounts.cpu, path, "cpuacct.usage" if v1 else "cpu.stat", _usage if v1 else _stat_usage),
            (mounts.cpu, quota_path, "cpu.stat", _usage_and_throttling if usage_beside_throttling else _throttling),
            (mounts.cpu, quota_path, "cpu.stat.local", _local_throttling),
            (mounts.pressure, path, "cpu.pressure", _cpu_pressure),
            (mounts.pressure, path, "memory.pressure", _memory_pressure),
            (mounts.memory, path, "memory.numa_stat", self._memory),
        )
        return {f"{mount}{group}/{name}": parse for mount, group, name, parse in files if mount}

    def _sample(self, path: str, quota_path: str, leaf: str, quota: CpuQuota | None, unlimited: bool) -> CgroupSample:
        counted = dict(_NOT_MOUNTED)
        for file, parse in self.counters(path, quota_path).items():
            counted |= parse(self._root.read(file))
        cpuset_path, cpus, mems = self._cpuset(leaf)
        if cpus is None and leaf != path:
            cpuset_path, cpus, mems = self._cpuset(path)
        return CgroupSample(
            path, quota_path, cpuset_path, quota=quota, unlimited=unlimited, cpus=cpus, mems=mems, **counted
        )

    def _cpuset(self, path: str) -> tuple[str, IdSet | None, IdSet | None]:
        """On v2, a group without the controller runs on the cpuset of the nearest ancestor that has it."""
        mount = self.mounts.cpuset
        cpus_file, mems_file = CPUSET_FILES[self.mounts.version]
        while (cpus := self._file(mount, path, cpus_file)) is None and path:
            controllers = self._file(mount, path, "cgroup.controllers")
            if controllers is None or "cpuset" in controllers.split():
                break
            path = path.rpartition("/")[0]
        return path, _parse_ids(cpus), _parse_ids(self._file(mount, path, mems_file))

    def _quota(self, path: str) -> tuple[CpuQuota | None, bool]:
        return read_quota(self._root, self.mounts.version, self.mounts.cpu + path)

    def _file(self, mount: str | None, path: str, name: str) -> str | None:
        return self._root.read(f"{mount}{path}/{name}") if mount else None


def _usage(text: str | None) -> _Fields:
    return {"usage_ns": parse_number(text)}


def _stat_usage(text: str | None) -> _Fields:
    return {"usage_ns": parse_cpu_stat(text)[0]}


def _throttling(text: str | None) -> _Fields:
    return {"throttling": parse_cpu_stat(text)[1]}


def _usage_and_throttling(text: str | None) -> _Fields:
    usage, throttling = parse_cpu_stat(text)
    return {"usage_ns": usage, "throttling": throttling}


def _local_throttling(text: str | None) -> _Fields:
    return {"local_throttled_ns": parse_local_throttling(text)}


def _cpu_pressure(text: str | None) -> _Fields:
    return {"cpu_pressure": parse_pressure(text)}


def _memory_pressure(text: str | None) -> _Fields:
    return {"memory_pressure": parse_pressure(text)}


def _memory(version: int, page_size: int, text: str | None) -> _Fields:
    return {"memory": parse_numa_stat(text, version, page_size)}


@functools.lru_cache(maxsize=1024)  # most groups share a few sets
def _parse_ids(text: str | None) -> IdSet | None:
    try:
        return IdSet.parse(text or "") or None
    except ValueError:
        return None
