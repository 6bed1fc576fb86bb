"""How the kubelet and the container runtimes name their cgroups."""

import re
from typing import NamedTuple

from numaward.model.pod import Qos

_QOS = {None: Qos.GUARANTEED, "burstable": Qos.BURSTABLE, "besteffort": Qos.BEST_EFFORT}

_CGROUPFS_POD = re.compile(r".*/kubepods(?:/(burstable|besteffort))?/pod([0-9A-Za-z-]+)", re.DOTALL)
# A `cgroupRoot` prefixes the slice's name. A runtime that does not use systemd takes the kubelet's
# `slice:runtime:id` for a plain name, and makes that folder inside its own cgroup.
_SYSTEMD_POD = re.compile(
    r".*[/-]kubepods(?:-(burstable|besteffort))?-pod([0-9A-Za-z_]+)\.slice(?::[a-z-]+:([0-9a-f]{64}))?", re.DOTALL
)
_CONTAINER = re.compile(r"(?!crio-conmon-)(?:[a-z-]+[-_])?([0-9a-f]{64})(?:\.scope)?")
_KATA_PREFIX = "kata_"


class PodPath(NamedTuple):
    uid: str
    qos: Qos
    container_id: str | None  # set where this is no pod's cgroup, but a container's outside the pod tree


def parse_pod_path(path: str) -> PodPath | None:
    if match := _CGROUPFS_POD.fullmatch(path):
        return PodPath(match[2], _QOS[match[1]], None)
    if match := _SYSTEMD_POD.fullmatch(path):
        return PodPath(match[2].replace("_", "-"), _QOS[match[1]], match[3])
    return None


def parse_container_id(name: str) -> str | None:
    """The id in the name of a pod cgroup's child. A pause container has one like any other."""
    match = _CONTAINER.fullmatch(name)
    return match[1] if match else None


def is_virtual_machine(path: str) -> bool:
    return path.rpartition("/")[2].startswith(_KATA_PREFIX)
