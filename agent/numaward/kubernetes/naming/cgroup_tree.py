"""Walks the CPU controller's tree, and sorts its cgroups into pods, their containers and the rest."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from numaward.host.root import Root, from_listings
from numaward.kubernetes.naming.cgroup_paths import parse_container_id, parse_pod_path
from numaward.model.cgroups import CGROUP_TOP, CgroupMounts
from numaward.model.pod import Qos


@dataclass(frozen=True, slots=True)
class PodCgroups:
    uid: str
    qos: Qos
    path: str | None  # None where only its containers were found
    containers: Mapping[str, str]  # id -> path, the pause container included


@dataclass(frozen=True, slots=True)
class CgroupTree:
    mounts: CgroupMounts
    pods: tuple[PodCgroups, ...]
    others: tuple[str, ...]  # the top, whose path is empty, and every cgroup that is not in a pod
    unlisted: tuple[str, ...]  # cgroups that could not be looked into, and so may hide pods


def read_cgroup_tree(root: Root) -> CgroupTree | None:
    """The cgroups down to the containers, or None where the root has no CPU controller."""
    return from_listings(root, _walk)


def _walk(root: Root) -> CgroupTree | None:
    mounts = _find_mounts(root)
    if mounts is None:
        return None
    classes: dict[str, Qos] = {}
    pod_paths: dict[str, str] = {}
    containers: defaultdict[str, dict[str, str]] = defaultdict(dict)
    others, unlisted, pending = [], [], [""]
    while pending:
        path = pending.pop()
        pod = parse_pod_path(path)
        if pod is None:
            others.append(path)
            children = root.folders(mounts.cpu + path)
            pending += (f"{path}/{name}" for name in children)
            if not children and _cannot_list(root, mounts.cpu + path):
                unlisted.append(path)
            continue
        classes[pod.uid] = pod.qos
        if pod.container_id:
            containers[pod.uid][pod.container_id] = path
            continue
        found = _containers_in(root, mounts, path)
        # After a change of cgroup driver, the old driver's empty tree lingers beside the new one.
        if found or pod.uid not in pod_paths:
            pod_paths[pod.uid] = path
        containers[pod.uid] |= found
    pods = (PodCgroups(uid, qos, pod_paths.get(uid), containers[uid]) for uid, qos in sorted(classes.items()))
    return CgroupTree(mounts, tuple(pods), tuple(sorted(others)), tuple(unlisted))


def _find_mounts(root: Root) -> CgroupMounts | None:
    """The controllers' mounts. A partial copy counts as v2 if a cgroup lies directly in the top folder."""
    names = root.names(CGROUP_TOP)
    if not root.live and any(name.startswith("kube") or name.endswith(".slice") for name in names):
        names = [*names, "cgroup.controllers"]
    return CgroupMounts.among(names)


def _containers_in(root: Root, mounts: CgroupMounts, pod_path: str) -> dict[str, str]:
    # Sorted, so that CRI-O's `crio-<id>.scope` replaces the empty `crio-<id>` beside it.
    names = sorted(root.folders(mounts.cpu + pod_path))
    return {found: f"{pod_path}/{name}" for name in names if (found := parse_container_id(name))}


def _cannot_list(root: Root, folder: str) -> bool:
    """Whether listing the folder is denied. The kernel never shows a cgroup without files."""
    return root.live and not root.names(folder) and root.exists(folder)
