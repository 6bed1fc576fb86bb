"""Where a node keeps its cgroup controllers."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

CGROUP_TOP = "sys/fs/cgroup"


@dataclass(frozen=True, slots=True)
class CgroupMounts:
    """Each controller's folder under the root, or None where it is not mounted. A cgroup's path is appended as is."""

    version: int  # of the controllers: a hybrid node is 1
    cpu: str
    cpuacct: str | None
    cpuset: str | None
    memory: str | None
    pressure: str | None  # only a v2 tree has these files

    @classmethod
    def among(cls, names: Collection[str]) -> CgroupMounts | None:
        """Judge by what `CGROUP_TOP` holds. None where there is no CPU controller."""
        if "cgroup.controllers" in names:
            return cls(2, CGROUP_TOP, CGROUP_TOP, CGROUP_TOP, CGROUP_TOP, CGROUP_TOP)

        def mount_of(controller: str) -> str | None:
            # Beside `cpu,cpuacct`, the shorter names are only links to it.
            name = max((name for name in names if controller in name.split(",")), key=len, default=None)
            return name and f"{CGROUP_TOP}/{name}"

        if cpu := mount_of("cpu"):
            return cls(1, cpu, mount_of("cpuacct"), mount_of("cpuset"), mount_of("memory"), mount_of("unified"))
        return None
