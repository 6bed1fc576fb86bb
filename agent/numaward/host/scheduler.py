"""Where the kernel's usual scheduling does not apply: on isolated CPUs, and under a BPF scheduler.

https://docs.kernel.org/admin-guide/cgroup-v2.html#cpuset
https://docs.kernel.org/scheduler/sched-ext.html
"""

import re
from collections.abc import Iterable

from numaward.host.parse import read_list
from numaward.host.root import Root
from numaward.model.cgroups import CgroupMounts
from numaward.model.idset import EMPTY, IdSet
from numaward.model.samples import CgroupSample

_SCHED_EXT = "sys/kernel/sched_ext"
_FIRST_WITH_SCHED_EXT = (6, 12)


def read_partitioned_cpus(root: Root, mounts: CgroupMounts | None, groups: Iterable[CgroupSample]) -> IdSet:
    """The CPUs of isolated cpuset partitions. Before Linux 6.8 only the cgroups themselves tell, hence `groups`."""
    if not (mounts and mounts.version == 2):
        return EMPTY
    isolated = [
        group.cpus
        for group in groups
        if group.cpus
        and (root.read(f"{mounts.cpu}{group.cpuset_path}/cpuset.cpus.partition") or "").strip() == "isolated"
    ]
    return IdSet.union(isolated) | (read_list(root, f"{mounts.cpu}/cpuset.cpus.isolated") or EMPTY)


def read_bpf_scheduler(root: Root, release: str | None) -> str | None:
    """The name of the BPF scheduler that is loaded. It is empty without one, and None where that cannot be seen."""
    if (state := root.read(f"{_SCHED_EXT}/state")) is not None:
        return (root.read(f"{_SCHED_EXT}/root/ops") or "").strip() or "unnamed" if state.strip() == "enabled" else ""
    version = re.match(r"([0-9]{1,4})\.([0-9]{1,4})", release or "")
    too_old = version and (int(version[1]), int(version[2])) < _FIRST_WITH_SCHED_EXT
    # The image links this folder to the pod's own sysfs, since a hostPath volume would have to exist on every node.
    in_sight = root.exists("sys/kernel/uevent_seqnum") or root.link_target(_SCHED_EXT)
    return "" if too_old or in_sight else None
