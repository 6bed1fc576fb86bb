"""Reads the cpuset and the quota that are really in force on each container."""

from __future__ import annotations

import math
import time

from numaward.daemon.enforcement.targets import InForce
from numaward.host.cgroup_cpu import read_quota
from numaward.host.cgroups import CPUSET_FILES, CRUN_CHILD
from numaward.host.root import Root
from numaward.kubernetes.cgroup_tree import CgroupTree
from numaward.model.cgroups import CgroupMounts
from numaward.model.idset import IdSet


def read_in_force(root: Root, tree: CgroupTree | None, seconds: float = math.inf) -> dict[str, InForce]:
    """By container id, for those that can be read in the time."""
    found: dict[str, InForce] = {}
    if tree is None or not tree.mounts.cpuset:
        return found
    mounts, until = tree.mounts, time.monotonic() + seconds
    for pod in tree.pods:
        if time.monotonic() > until:
            break
        pod_cpus = _cpus(root, mounts, pod.path) if pod.path else None
        for container_id, path in pod.containers.items():
            inner = _cpus(root, mounts, path + CRUN_CHILD)
            if cpus := inner or _cpus(root, mounts, path):
                levels = (path, path + CRUN_CHILD) if inner else (path,)
                quotas, lifted = zip(*(read_quota(root, mounts.version, mounts.cpu + at) for at in levels), strict=True)
                found[container_id] = InForce(cpus, pod_cpus, False if any(quotas) else all(lifted) or None)
    return found


def _cpus(root: Root, mounts: CgroupMounts, path: str) -> IdSet | None:
    return IdSet.parse(root.read(f"{mounts.cpuset}{path}/{CPUSET_FILES[mounts.version][0]}") or "") or None
