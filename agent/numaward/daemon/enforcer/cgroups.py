"""Reads what the cgroups say: the cpuset and quota in force on each container, and which pods have ended."""

import math
import time
from collections.abc import Mapping, Sequence

from numaward.enforcement.targets import InForce
from numaward.host.cgroup.cpu import read_quota
from numaward.host.cgroup.reader import CPUSET_FILES, CRUN_CHILD
from numaward.host.root import Root
from numaward.kubernetes.naming.cgroup_tree import CgroupTree, read_cgroup_tree
from numaward.model.cgroups import CgroupMounts
from numaward.model.idset import IdSet
from numaward.model.pod import Qos


def read_in_force(root: Root, tree: CgroupTree | None, seconds: float = math.inf) -> dict[str, InForce]:
    """The cpusets and quotas by container id, as many as can be read in the time. Guaranteed pods come first."""
    found: dict[str, InForce] = {}
    if tree is None or not tree.mounts.cpuset:
        return found
    mounts, until = tree.mounts, time.monotonic() + seconds
    for pod in sorted(tree.pods, key=lambda pod: pod.qos is not Qos.GUARANTEED):
        if time.monotonic() > until:
            break
        pod_cpus = _cpus(root, mounts, pod.path) if pod.path else None
        pod_limit, _ = _limit(root, mounts, [pod.path] if pod.path else [])
        for container_id, path in pod.containers.items():
            inner = _cpus(root, mounts, path + CRUN_CHILD)
            if cpus := inner or _cpus(root, mounts, path):
                limit, unlimited = _limit(root, mounts, [path, path + CRUN_CHILD] if inner else [path])
                found[container_id] = InForce(cpus, limit, unlimited, pod_cpus, pod_limit)
    return found


def container_folders(tree: CgroupTree | None) -> dict[str, list[str]]:
    """The containers' cgroups by pod UID, for pods that still have one, if only the pause container's."""
    if tree is None:
        return {}
    return {
        pod.uid: [tree.mounts.cpu + path for path in pod.containers.values()] for pod in tree.pods if pod.containers
    }


def ended_pods(root: Root, earlier: Mapping[str, Sequence[str]]) -> set[str]:
    """The UIDs of the pods that have lost all the `container_folders` that they had, and have no others."""
    bare = {uid for uid, folders in earlier.items() if not any(map(root.exists, folders))}
    return bare - container_folders(read_cgroup_tree(root)).keys() if bare else bare


def without_cgroup(root: Root, container_ids: set[str]) -> set[str]:
    tree = read_cgroup_tree(root) if container_ids else None
    return container_ids.difference(*(pod.containers for pod in tree.pods)) if tree else container_ids


def _cpus(root: Root, mounts: CgroupMounts, path: str) -> IdSet | None:
    return IdSet.parse(root.read(f"{mounts.cpuset}{path}/{CPUSET_FILES[mounts.version][0]}") or "") or None


def _limit(root: Root, mounts: CgroupMounts, paths: Sequence[str]) -> tuple[int | None, bool]:
    """The tightest limit of these cgroups in millicores, and whether they are known to have none."""
    quotas = [read_quota(root, mounts.version, mounts.cpu + path) for path in paths]
    limits = [round(1000 * quota.cores) for quota, _ in quotas if quota]
    return min(limits, default=None), all(unlimited for _, unlimited in quotas)
