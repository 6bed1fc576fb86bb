"""Reads one cgroup across its controllers."""

from __future__ import annotations

import functools
from dataclasses import replace

from numaward.host.cgroup_cpu import parse_cpu_stat, parse_local_throttling, read_quota
from numaward.host.cgroup_memory import parse_numa_stat
from numaward.host.keyed import parse_number
from numaward.host.pressure import parse_pressure
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.idset import IdSet
from numaward.model.samples import CgroupSample, CpuQuota, Throttling

CRUN_CHILD = "/container"
CPUSET_FILES = {
    1: ("cpuset.effective_cpus", "cpuset.effective_mems"),
    2: ("cpuset.cpus.effective", "cpuset.mems.effective"),
}


class CgroupReader:
    """A path starts with a slash, except that the top of the tree is the empty path."""

    def __init__(self, root: Root, mounts: CgroupMounts, page_size: int) -> None:
        self._root = root
        self._mounts = mounts
        self._page_size = page_size

    def read(self, path: str) -> CgroupSample:
        return self._sample(path, path, path, *self._quota(path))

    def read_if_limited(self, path: str) -> CgroupSample | None:
        quota, unlimited = self._quota(path)
        return self._sample(path, path, path, quota, unlimited) if quota else None

    def read_container(self, path: str) -> CgroupSample:
        """crun runs the processes in a child, and sets the quota on either level or both. The tighter one binds."""
        quota, unlimited = self._quota(path)
        child = path + CRUN_CHILD
        if not self._root.exists(self._mounts.cpu + child):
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
        return replace(group, usage_ns=usage, memory=group.memory if group.memory.anon else below.memory)

    def never_ran(self, group: CgroupSample) -> bool:
        """No processes would not prove it alone: v1 hides those of other PID namespaces."""
        if group.usage_ns != 0:
            return False
        processes = self._file(self._mounts.cpu, group.path, "cgroup.procs")
        return processes is not None and not processes.strip()

    def is_unreadable(self, group: CgroupSample) -> bool:
        """Whether it yielded no CPU counter although it is still there."""
        silent = group.usage_ns is None or self._mounts.version == 1
        return silent and group.throttling == _UNKNOWN and self._root.exists(self._mounts.cpu + group.path)

    def _sample(self, path: str, quota_path: str, leaf: str, quota: CpuQuota | None, unlimited: bool) -> CgroupSample:
        mounts, file = self._mounts, self._file
        usage, throttling = parse_cpu_stat(file(mounts.cpu, quota_path, "cpu.stat"))
        if mounts.version == 1:
            usage = parse_number(file(mounts.cpuacct or mounts.cpu, path, "cpuacct.usage"))
        elif quota_path != path:
            usage, _ = parse_cpu_stat(file(mounts.cpu, path, "cpu.stat"))
        cpuset_path, cpus, mems = self._cpuset(leaf)
        if cpus is None and leaf != path:
            cpuset_path, cpus, mems = self._cpuset(path)
        return CgroupSample(
            path=path,
            quota_path=quota_path,
            cpuset_path=cpuset_path,
            usage_ns=usage,
            quota=quota,
            unlimited=unlimited,
            throttling=throttling,
            local_throttled_ns=parse_local_throttling(file(mounts.cpu, quota_path, "cpu.stat.local")),
            cpu_pressure=parse_pressure(file(mounts.pressure, path, "cpu.pressure")),
            memory_pressure=parse_pressure(file(mounts.pressure, path, "memory.pressure")),
            cpus=cpus,
            mems=mems,
            memory=parse_numa_stat(file(mounts.memory, path, "memory.numa_stat"), mounts.version, self._page_size),
        )

    def _cpuset(self, path: str) -> tuple[str, IdSet | None, IdSet | None]:
        """On v2, a group without the controller runs on the cpuset of the nearest ancestor that has it."""
        mount = self._mounts.cpuset
        cpus_file, mems_file = CPUSET_FILES[self._mounts.version]
        while (cpus := self._file(mount, path, cpus_file)) is None and path:
            controllers = self._file(mount, path, "cgroup.controllers")
            if controllers is None or "cpuset" in controllers.split():
                break
            path = path.rpartition("/")[0]
        return path, _parse_ids(cpus), _parse_ids(self._file(mount, path, mems_file))

    def _quota(self, path: str) -> tuple[CpuQuota | None, bool]:
        return read_quota(self._root, self._mounts.version, self._mounts.cpu + path)

    def _file(self, mount: str | None, path: str, name: str) -> str | None:
        return self._root.read(f"{mount}{path}/{name}") if mount else None


_UNKNOWN = Throttling()


@functools.lru_cache(maxsize=1024)  # most groups share a few sets
def _parse_ids(text: str | None) -> IdSet | None:
    try:
        return IdSet.parse(text or "") or None
    except ValueError:
        return None
