"""The threads that belong to no pod: the node's daemons, and the kernel's own.

https://man7.org/linux/man-pages/man7/cgroups.7.html
"""

import re

from numaward.host.cgroup.threads import read_membership
from numaward.host.proc.threads import read_schedstat, read_stat
from numaward.host.root import Root
from numaward.model.observation import HostThread

# From inside a cgroup namespace the path may have lost its `kubepods`, but never its last names.
_OF_A_POD = re.compile(r"kubepods|pod[0-9a-f]{8}[-_0-9a-f]{24}")


def read_host_threads(root: Root) -> dict[str, HostThread]:
    """By thread id, those that have run. This reads every process, so it is done only when a culprit is sought."""
    threads = {}
    for pid in filter(str.isdecimal, root.names("proc")):
        membership = read_membership(root, pid)
        if not membership or _OF_A_POD.search(cgroup := "/" + "/".join(membership.names)):
            continue
        for tid in root.names(f"proc/{pid}/task"):
            folder = f"proc/{pid}/task/{tid}"
            if (times := read_schedstat(root, folder)) and times[0]:
                threads[tid] = HostThread(cgroup, times[0], read_stat(root, folder).last_cpu)
    return threads
